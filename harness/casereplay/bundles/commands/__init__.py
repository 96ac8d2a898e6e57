"""The functions behind the `bundle` commands. `casereplay.bundle` exports the public ones."""
