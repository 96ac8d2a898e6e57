"""A trial's tables in PostgreSQL, and a compiler that carries SQLite's dialect there or refuses to."""
