"""A store's URL, made fit to show. It imports nothing slow, so that any message can use it."""

import re

POSTGRES_URL = re.compile(r"postgres(ql)?(\+psycopg)?://")
CONNECTION_STRING = re.compile(
    r"""
      (^|[\s;?&]) (host|hostaddr|port|dbname|user|service|server|database) \s*=   # host=db user=ada
    | (password|passwd|pwd|secret|token|api_?key) \s*=                           # a secret, wherever it stands
    | ^[\w.+-]{2,} : (?!//) .* @                                                 # ada:password@db
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches what is meant for a database server and is no URL. As a folder's name, it would be printed and stored."""


def without_password(address: str) -> str:
    """It errs towards leaving out too much, since a password may hold any character."""
    address = re.sub(r"(?s)(?<=[?&])(ssl)?password=.*", "", address).rstrip("?&") if "://" in address else address
    return re.sub(r"(?s)(://[^:]*):.*@", r"\1@", address)
