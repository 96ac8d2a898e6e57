"""The store keeps case sets, rulings, runs and the log, in one SQLite file or on PostgreSQL."""
