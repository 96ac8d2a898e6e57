"""The usual spellings of a name, an address and a phone number, each reduced to a key that text is searched for."""

import re
from collections.abc import Iterator
from functools import lru_cache

from casereplay.model.words import folded
from casereplay.privacy.known import tokens_of
from casereplay.privacy.standins import LETTER, country_code
from casereplay.privacy.words import NO_PART_OF_A_NAME, STREET_WORDS

WORD = re.compile(rf"{LETTER}+(?:['\u2019](?![sS]\b){LETTER}{{2,}})?")
"""Matches a word of a name. O'Neill is one word, and the s of Neill's is no part of it."""
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th", "'": "", "\u2019": ""}
)
_WRITTEN_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_POSTCODE = re.compile(r"(?i)\b([A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{5}(?:-\d{4})?)\b")
_HOUSE_NUMBER = re.compile(r"^\d+[A-Za-z]?\b[ ,]*|[ ,]+\d+[A-Za-z]?$")
_PHONE_DIGITS = 9


@lru_cache(maxsize=200_000)
def word_key(word: str) -> str:
    """Returns a word without its letter case, accents and apostrophe."""
    return folded(word).translate(_PLAIN_LETTERS)


def name_words(name: str) -> list[str]:
    """Returns the keys of a name's words. Müller also gives mueller, and Al-Farsi also gives alfarsi."""
    words = WORD.findall(name)
    if not name.isascii():
        words += WORD.findall(name.lower().translate(_WRITTEN_OUT))
    if "-" in name:
        words += [part.replace("-", "") for part in name.split() if "-" in part]
    if "'" in name or "\u2019" in name:
        words += re.findall(r"['\u2019](\w{3,})", name)
    return [key for key in dict.fromkeys(map(word_key, words)) if key not in NO_PART_OF_A_NAME]


def address_parts(address: str) -> Iterator[str]:
    """Yields an address's postcode, each of its lines, and its street without the house's number."""
    address = re.sub(r"\b(\d+[A-Za-z]?),(?= [^\W\d])(?<![A-Za-z] \d,)(?<![A-Za-z] \d\d,)", r"\1", address)
    yield from _POSTCODE.findall(address)
    for line in re.split(r"[,;\n]", _POSTCODE.sub(",", address)):
        words = line.split()
        # With no comma, the town follows the street on the same line.
        ends = [n + 1 for n, word in enumerate(words) if n and word.lower().rstrip(".") in STREET_WORDS]
        for end in dict.fromkeys([*ends, len(words)]):
            part = " ".join(words[:end])
            yield part
            yield _HOUSE_NUMBER.sub("", part)


def phrase_keys(phrase: str) -> list[str]:
    """Returns the keys of a phrase, with a word such as Road both in full and shortened."""
    tokens = tokens_of(phrase)
    keys = [" ".join(tokens)]
    for n, token in enumerate(tokens):
        if n and token in STREET_WORDS:
            keys.append(" ".join([*tokens[:n], STREET_WORDS[token], *tokens[n + 1 :]]))
    return keys


def phone_key(phone: str) -> str:
    """Returns the last digits of a phone number, which its national and international forms share."""
    digits = re.sub(r"\D", "", phone)
    if phone.lstrip("( ").startswith(("+", "00")):
        digits = digits.lstrip("0")
        digits = digits.removeprefix(country_code(digits))
    return digits.lstrip("0")[-_PHONE_DIGITS:]
