"""What the `bundle` commands do."""
