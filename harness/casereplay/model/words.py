"""Small pieces of the sentences that users read."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping

_ACCENTS = re.compile(r"[\u0300-\u036f]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Writes each control character, bidirectional override and lone surrogate as its escape, such as `\\x1b`.

    Every text passes through this on its way to a terminal or a report. Tabs and line breaks stay.
    """
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 10) -> str:
    items = list(names)
    if len(items) > most:
        items[most:] = [f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(value: object, most: int = 80) -> str:
    text = str(value)
    return json.dumps(text if len(text) <= most else text[:most] + "…", ensure_ascii=False)


def plain(value: object) -> str:
    """A JSON value as a person reads it."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pairs(values: Mapping[str, object], between: str = ", ") -> str:
    return between.join(f"{name}: {plain(value) or '(empty)'}" for name, value in values.items())


def percent(share: float) -> str:
    """Rounded down, so that what falls short of a threshold never reads as reaching it."""
    return f"{int(share * 10_000 + 1e-7) / 100:g}%"


def money(amount: float, currency: str) -> str:
    """A try-out can cost less than a cent, which must not read as nothing."""
    return f"{amount:,.{4 if 0 < amount < 0.1 else 2}f} {currency}"


def yaml_text(text: str) -> str:
    """The text as it can be typed into a study file."""
    bare = re.fullmatch(r"[^\W\d][\w./-]*( [\w./-]+)*", text) and text.lower() not in ("true", "false", "null")
    return text if bare else json.dumps(text, ensure_ascii=not text.isprintable())


def folded(text: str) -> str:
    """Without letter case or accents."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
