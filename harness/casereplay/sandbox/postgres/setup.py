"""Makes the database that a run's trials share, with SQLite's functions in it."""

from importlib.resources import files

from casereplay.sandbox.postgres.blank import evaluated
from casereplay.sandbox.postgres.connections import DATABASE, connect, outages

# Where versions of SQLite differ, the functions follow the one on this machine.
_HABITS = {
    "nudges_halves": "round(2.675, 2) = 2.68",
    "compensates_sums": "sum(column1) = 1 from (values (1e100), (1.0), (-1e100))",
    "caps_milliseconds": "unixepoch('1970-01-01 00:00:00.9999') = 0",
    "recounts_late_days": "date('2025-01-31 23:59:59.9999') = '2025-02-01'",
    "prints_17_digits": "(0.1 + 0.2) || '' <> '0.3'",
    "drops_empty_joins": "group_concat('') is null",
}


def prepare(url: str) -> None:
    """Makes the trials' database afresh. It has the C locale, whatever the cluster's, as SQLite has."""
    with connect(url) as admin, outages():
        admin.execute(f"drop database if exists {DATABASE} with (force)")
        for (role,) in admin.execute("select rolname from pg_roles where rolname ~ '^(trial|rows)_[0-9a-f]{24,}$'"):
            admin.execute(f"drop role {role}")
        admin.execute(f"create database {DATABASE} template template0 encoding 'UTF8' locale_provider libc locale 'C'")
        admin.execute(f"revoke temporary on database {DATABASE} from public")
    with connect(url, dbname=DATABASE) as admin, outages():
        admin.execute("drop schema public; create schema sqlite; create schema shared")
        admin.execute("grant usage on schema sqlite, shared to public")
        for name, test in _HABITS.items():
            admin.execute(f"create function {name}() returns boolean immutable return {bool(evaluated(test))}")
        provider = "icu, locale = 'und'" if evaluated("upper('é') <> 'é'") else "libc, locale = 'C'"
        admin.execute(f"create collation cased (provider = {provider})")
        for name in ("numbers", "texts", "times"):
            admin.execute(files(__package__).joinpath(f"{name}.sql").read_bytes())
