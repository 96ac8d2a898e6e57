"""The usual spellings of a name, an address and a phone number, each reduced to a key that text is searched for."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product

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
_COMMA_AFTER_HOUSE_NUMBER = re.compile(r"\b(\d+[A-Za-z]?),(?= [^\W\d])(?<![A-Za-z] \d,)(?<![A-Za-z] \d\d,)")
"""Matches the start of "14, Cardigan Road", and not the comma of "Flat 2, Cardigan Road"."""
_PHONE_DIGITS = 9
_WITH_PARTICLE = re.compile(rf"(?i)\b(?:(?:al|da|de|del|della|den|der|di|dos|du|el|la|le|ten|ter|van|von) )+{LETTER}+")
"""Matches a surname such as van der Berg."""
_SAINT = ("st", "saint")
_MOST_KEYS = 32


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


def joined_surnames(name: str) -> list[str]:
    """Returns the keys of a name's surnames that have a particle, as one word: van der Berg gives vanderberg."""
    return [word_key(surname.replace(" ", "")) for surname in _WITH_PARTICLE.findall(name)]


def word_spellings(value: str) -> Iterator[tuple[str, str]]:
    """Yields the key of each word that a text may have for a piece of this value, with that piece."""
    words = WORD.findall(value)
    joined = [*value.replace(",", " ").split(), *_WITH_PARTICLE.findall(value), " ".join(words[:1] + words[-1:])]
    for piece in dict.fromkeys([*words, *joined]):
        letters = piece.lower().replace(" ", "").replace("-", "")
        yield word_key(letters), piece
        if not letters.isascii():
            yield word_key(letters.translate(_WRITTEN_OUT)), piece


def address_spellings(address: str) -> dict[str, list[str]]:
    """Returns the words of an address by the key of each spelling, such as rd for Road."""
    spellings: dict[str, list[str]] = {}
    for key, piece in word_spellings(address):
        for other in _other_words(key):
            spellings.setdefault(other, []).append(piece)
    return spellings


def _other_words(word: str) -> list[str]:
    """Returns a word of an address, and then those that may be written for it."""
    words = [word, STREET_WORDS.get(word, word)]
    if word in _SAINT:
        words += _SAINT
    return list(dict.fromkeys(words))


def address_parts(address: str) -> Iterator[str]:
    """Yields an address's postcode, each of its lines, its street without the house's number, and the whole."""
    yield address
    address = _COMMA_AFTER_HOUSE_NUMBER.sub(r"\1", address)
    yield from _POSTCODE.findall(address)
    for line in re.split(r"[,;\n]", _POSTCODE.sub(",", address)):
        words = line.split()
        # With no comma, the town follows the street on the same line.
        ends = [index + 1 for index, word in enumerate(words) if index and word.lower().rstrip(".") in STREET_WORDS]
        for end in dict.fromkeys([*ends, len(words)]):
            part = " ".join(words[:end])
            yield part
            yield _HOUSE_NUMBER.sub("", part)


def phrase_keys(phrase: str) -> list[str]:
    """Returns the keys of a phrase, with Road or Saint in full and shortened, and John's also as Johns."""
    words = re.split(r" (?!s\b)", " ".join(tokens_of(phrase)))
    choices = []
    for index, word in enumerate(words):
        is_saints_name = index > 0 and words[index - 1] in _SAINT and word.endswith("s")
        if word.endswith(" s") or is_saints_name:
            stem = word[:-1].rstrip()
            if " " in word:
                choices.append([word, f"{stem}s"])
            else:
                choices.append([word, f"{stem} s"])
        elif index > 0 or (word in _SAINT and len(words) > 1):
            choices.append(_other_words(word))
        else:
            choices.append([word])
    return [" ".join(choice) for choice in islice(product(*choices), _MOST_KEYS)]


def phone_key(phone: str) -> str:
    """Returns the last digits of a phone number, which its national and international forms share."""
    digits = re.sub(r"\D", "", phone)
    if phone.lstrip("( ").startswith(("+", "00")):
        digits = digits.lstrip("0")
        digits = digits.removeprefix(country_code(digits))
    return digits.lstrip("0")[-_PHONE_DIGITS:]
