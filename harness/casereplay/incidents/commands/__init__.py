"""Each module holds the logic of an `incident` command, and the type of its result."""
