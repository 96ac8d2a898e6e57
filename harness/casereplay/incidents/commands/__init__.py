"""What the `incident` commands do."""
