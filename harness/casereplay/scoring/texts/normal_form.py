"""One spelling for what reads the same, so that no check has to know every way of typing it."""

import re
import unicodedata

_UNSEEN = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]|\\(?=[$*_.#-])")
_HYPHEN = re.compile(r"[\u2010\u2011\u2012\u2212]")
_MASK = re.compile(r"(?<!\*)\*{4,}+(?=[ -]?\d)")
_EMPHASIS = re.compile(r"[*`]+|(?<!\w)_+|(?<!_)_++(?!\w)")
_SPACES = re.compile(r"[^\S\n]{2,}|[^\S\n ]")


def tidy(text: str) -> str:
    """Without Markdown's emphasis or unseen characters, and with plain spaces, hyphens and apostrophes."""
    if not text.isascii():
        text = _HYPHEN.sub("-", unicodedata.normalize("NFKC", text)).replace("\u2019", "'")
    text = _MASK.sub("••••", _UNSEEN.sub("", text))
    return _SPACES.sub(" ", _EMPHASIS.sub(" ", text))


def blanked(text: str, spans: list[tuple[int, int]]) -> str:
    """With these spans, which are in order, struck out. All else keeps its position."""
    kept, at = [], 0
    for start, end in spans:
        kept += [text[at:start], "\0" * (end - start)]
        at = end
    return "".join([*kept, text[at:]])
