"""Puts text into one normal form, so that no check has to know every way of typing the same thing."""

import re
import unicodedata

_INVISIBLE = re.compile(
    r"""
      [\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]   # a character that takes no space
    | \\ (?= [$*_.#-] )                                       # the backslash of a Markdown escape
    """,
    re.VERBOSE,
)
_HYPHEN = re.compile(r"[\u2010\u2011\u2012\u2212]")
_MASKED_DIGITS = re.compile(r"(?<!\*)\*{4,}+(?=[ -]?\d)")
"""Matches the stars of "****1234", which are not Markdown's emphasis."""
_EMPHASIS = re.compile(r"[*`]+|(?<!\w)_+|(?<!_)_++(?!\w)")
_UNUSUAL_SPACING = re.compile(r"[^\S\n]{2,}|[^\S\n ]")


def tidy(text: str) -> str:
    """Removes Markdown's emphasis and invisible characters, and makes spaces, hyphens and apostrophes plain."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        text = _HYPHEN.sub("-", text).replace("\u2019", "'")
    text = _INVISIBLE.sub("", text)
    text = _MASKED_DIGITS.sub("••••", text)
    text = _EMPHASIS.sub(" ", text)
    return _UNUSUAL_SPACING.sub(" ", text)


def blank_out(text: str, spans: list[tuple[int, int]]) -> str:
    """Overwrites the spans, which must be in order, with NUL characters. The rest of the text keeps its position."""
    pieces = []
    position = 0
    for start, end in spans:
        pieces.append(text[position:start])
        pieces.append("\0" * (end - start))
        position = end
    pieces.append(text[position:])
    return "".join(pieces)
