"""The guarded SQLite database that tools, rules and record queries all use."""
