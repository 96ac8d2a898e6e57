"""Running trials in worker processes."""
