"""The `bundle` commands."""
