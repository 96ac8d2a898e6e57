"""A store's URL, made fit to show. It imports nothing slow, so that any message can use it."""

import re

POSTGRES_URL = re.compile(r"postgres(ql)?(\+psycopg)?://")


def without_password(address: str) -> str:
    """It errs towards leaving out too much, since a password may hold any character."""
    address = re.sub(r"(?s)(?<=[?&])(ssl)?password=.*", "", address).rstrip("?&") if "://" in address else address
    return re.sub(r"(?s)(://[^:]*):.*@", r"\1@", address)
