"""Recognises a store's address, and makes it safe to show. It imports nothing slow, so any message can use it."""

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


_PASSWORD_PARAMETER = re.compile(r"(?<=[?&])(ssl)?password=.*", re.DOTALL)
_PASSWORD_AFTER_USER = re.compile(r"(://[^:]*):.*@", re.DOTALL)


def without_password(address: str) -> str:
    """Removes the password from a URL. It may remove too much, since a password can hold any character."""
    if "://" not in address:
        return address
    address = _PASSWORD_PARAMETER.sub("", address).rstrip("?&")
    return _PASSWORD_AFTER_USER.sub(r"\1@", address)
