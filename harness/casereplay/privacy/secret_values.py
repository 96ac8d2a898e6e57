"""The secrets that this process knows by value: those in its environment, and those that a study has given it."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from casereplay.privacy.secrets import name_rule

_SHORTEST_KEY_LINE = 16
_SHORTEST_POSSIBLE_SECRET = 8
_WEAK_NAME = re.compile(r"(^|[_.-])(key|token|pass|pat|auth|credentials?|sig|code)$", re.IGNORECASE)
_STRONG_NAME = re.compile(r"(^|[_.-])secret$", re.IGNORECASE)
_FILLER = re.compile(
    r"""
      .{0,5} | \$?\{\w+\}                                  # too short to find, or a slot that is filled in later
    | (?i: not[ _-]?(needed|required|used|set) | (no|dummy|fake|test|unused)[ _-]?(key|token)? | placeholder
         | password | secret | change[ _-]?me | example | ollama | lm-studio | postgres | casereplay )
    | (~|\.{0,2}) (/[\w.-]+)* /[a-z\d_.-]+ /?              # a key file's path
    """,
    re.DOTALL | re.VERBOSE,
)
_PLAIN_WORD = re.compile(r"[A-Za-z]{6,7}|[a-z_-]{6,13}")
_EVERYDAY_NAME = re.compile(r"(key|code)$", re.IGNORECASE)
_WORDS = re.compile(
    r"""
      [A-Z]?[a-z]{1,19} ( [ _.,-]*[A-Z][a-z]{1,19} | [ _.,-]+[a-z]{1,19} )*   # waive_late_fee, waiveLateFee
    | [A-Z]{1,19} ( [ _.,-]+[A-Z]{1,19} )*                                    # REFER_TO_HUMAN
    """,
    re.VERBOSE,
)
_REFERENCE = re.compile(
    r"""
      (?=.*\d) [A-Z\d ./:_-]{1,31}                                    # an account number or a date
    | [A-Za-z]{1,12} [_-]? [\d-]{1,15}                                # acc-0091234
    | [a-z]{1,19}\d{0,4} ( [_.-] ([a-z]{1,19}\d{0,4}|\d{1,6}) )+      # fixed_rate_v2
    """,
    re.VERBOSE,
)
_URL_PASSWORDS = (
    re.compile(r"://[^/@:\s]*:(\S+)@"),
    re.compile(r"(?i)(?:^|[?&; ])(?:ssl)?(?:password|pwd)=([^&;\s]+)"),
)


class Secret(NamedTuple):
    """One spelling of a key or a password."""

    value: str
    is_certain: bool
    """If it is false, the value could be an account number or an id. Text that is scored then keeps it."""


_remembered: set[Secret] = set()


def remember(secrets: Iterable[Secret]) -> None:
    """From now on, this process masks these secrets too."""
    _remembered.update(secrets)


def known_secrets() -> frozenset[Secret]:
    """Returns all known secrets. The environment is read each time, since an agent may set a variable at any time."""
    # This runs for every call of a tool. Decoding all variables is slow, so their raw form shows if any has changed.
    raw_variables = getattr(os.environ, "_data", os.environ)
    return _secrets_in_environment(tuple(raw_variables.items())).union(_remembered)


@lru_cache(maxsize=1)
def _secrets_in_environment(cache_key: object) -> frozenset[Secret]:
    secrets: set[Secret] = set()
    for name, value in tuple(os.environ.items()):
        if name not in ("PWD", "OLDPWD"):  # These are folders, not passwords.
            secrets.update(secrets_of(name, value))
    return frozenset(secrets)


def is_credential_name(name: str) -> bool:
    """Says whether the name can only mean a secret, as `API_KEY` does and `SORT_KEY` does not."""
    rule = name_rule(name)
    if rule and rule.is_certain:
        return True
    return _STRONG_NAME.search(name) is not None


def secrets_of(name: str, value: str) -> Iterator[Secret]:
    """Gives the secrets in the value of a variable, an option or a setting."""
    yield from secrets_in_url(value)
    if is_credential_name(name):
        yield from credential(value)
    elif name_rule(name) or _WEAK_NAME.search(name):
        yield from possible_credential(value, may_be_words=not _EVERYDAY_NAME.search(name))


def credential(value: str) -> Iterator[Secret]:
    """Gives the spellings of a value that is known to be a key or a password, unless it is only a filler."""
    value = value.strip()
    if _FILLER.fullmatch(value):
        return
    lines = [line for line in value.splitlines() if len(line) >= _SHORTEST_KEY_LINE and not line.startswith("-----")]
    for spelling in {value, *lines, quote(value, safe="", errors="replace"), repr(value)[1:-1]}:
        yield Secret(spelling, is_certain=not (value.isdigit() or _PLAIN_WORD.fullmatch(value)))


def possible_credential(value: str, *, may_be_words: bool = False) -> Iterator[Secret]:
    """Gives the spellings of a value whose name has ordinary uses too, but only if the value looks like a secret."""
    value = value.strip()
    is_words = _WORDS.fullmatch(value)
    if (
        len(value) < _SHORTEST_POSSIBLE_SECRET
        or value.isdigit()
        or _PLAIN_WORD.fullmatch(value)
        or (is_words and not may_be_words)
    ):
        return
    for secret in credential(value):
        yield secret._replace(is_certain=not (is_words or _REFERENCE.fullmatch(value)))


def passwords_in_url(url: str) -> set[str]:
    """Gives the passwords in a URL or a connection string, both as written and decoded."""
    written = []
    for pattern in _URL_PASSWORDS:
        written.extend(pattern.findall(url))
    return {*written, *map(unquote, written)}


def secrets_in_url(url: str) -> Iterator[Secret]:
    """Gives the secrets in a URL: its password, and the query parameters whose names mean a secret."""
    for password in passwords_in_url(url):
        yield from credential(password)
    if "://" in url:
        for name, value in parse_qsl(url.partition("?")[2]):
            yield from secrets_of(name, value)
