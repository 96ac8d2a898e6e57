"""Gathers the personal values of JSON and of text, by the field that holds them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import get_args

from casereplay.model.base import Json
from casereplay.model.words import folded
from casereplay.privacy.dates import dates_in
from casereplay.privacy.detector import Detector, Method
from casereplay.privacy.escapes import unescaped
from casereplay.privacy.headings import is_quantity, kind_of, words_of
from casereplay.privacy.kinds import Kind
from casereplay.privacy.layouts import records_in_object, records_in_text
from casereplay.privacy.standins import LETTER
from casereplay.privacy.words import FRAME, NOT_NAMES, PLACEHOLDERS, TITLES

_OPENING = re.compile(r'\{\s*"|\[\s*[{"]')
_LABELLED = re.compile(
    r"""(?:(?<![\w'"])["'](\w{1,40})["']: ?|\b(\w{1,40})=|<(\w{1,40})>)"""
    r"""(?:"([^"\n]*)|'([^'\n]*)|([^\s,;&<>(){}\[\]]+(?: [^<\n]{1,80}(?=</))?))"""
    r"|(?m:^)[ \t>*\d.-]{0,10}([^\W\d][\w /'-]{0,30})\**[:\uff1a][* \t]*([^\n]{1,120})(?m:$)"
)
_MOST_OPENINGS = 1000
_MOST_WORDS = 6
_DEEPEST = 200


class Finder:
    """Reads JSON and text, and then lists the personal values that they held."""

    def __init__(self, regions: Sequence[str], fields: Collection[str] = (), method: Method = "patterns") -> None:
        """`fields` are more keys whose values are personal."""
        self._detector = Detector(get_args(Kind), regions, method)
        self._fields = {_bare(field) for field in fields}
        self._texts: dict[str, None] = {}
        self._found: dict[str, dict[str, Kind]] = {}

    def read(self, value: Json, path: tuple[str, ...] = (), beside: Collection[str] = (), *, first: int = 0) -> None:
        """`path` leads to the value. Its steps before `first` name a tool or a table, and are no keys."""
        if isinstance(value, dict) and len(path) < _DEEPEST:
            for key, item in value.items():
                self._texts[key] = None
                self.read(item, (*path, key), value.keys(), first=first)
            for record in records_in_object(value):
                self._record(record, path)
        elif isinstance(value, list | tuple):
            for item in value:
                self.read(item, path, beside, first=first)
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            text = value if isinstance(value, str) else str(value).removesuffix(".0")
            if isinstance(value, str):
                text = self._read_json(text, path, first)
                for row in records_in_text(text):
                    self._record(row, path)
            if len(path) > first:
                self._keyed(text.strip(), path, beside)
            # A bare number may be anything: a time, a sum in pence. Only its key can tell.
            if isinstance(value, str) and not (path and is_quantity(path[-1]) and text.isdigit()):
                self._texts[text] = None

    def found(self) -> dict[str, dict[str, Kind]]:
        """Each field's values, with their kinds. A value that has a key is not also listed as in text."""
        texts = [unescaped(text).text for text in self._texts]
        for match in (match for text in texts for match in _LABELLED.finditer(text)):
            key, *values = (group for group in match.groups() if group is not None)
            self._labelled(key.strip(), values[0].strip(" *\r"))
        keyed = {value for values in self._found.values() for value in values}
        ordinary = {word for text in texts for word in re.findall(r"(?<!\S)[a-z]+(?![^\s.,!?]|\.\w)", text)}
        self._detector.read_ahead(texts)
        for text in texts:
            for kind, start, end in self._detector.find(text, ordinary):
                if text[start:end] not in keyed:
                    self._add(f"{kind} in text", kind, text[start:end])
        known = {value for values in self._found.values() for value in values}
        for name in _spelled_out(known, "\n".join(texts)) - known:
            self._add("names in text", "names", name)
        return self._found

    def _read_json(self, text: str, path: tuple[str, ...], first: int) -> str:
        """Reads the JSON within a text, and gives the rest."""
        rest = []
        done = 0
        for opening in islice(_OPENING.finditer(text), _MOST_OPENINGS):
            if opening.start() >= done:
                try:
                    value, end = json.JSONDecoder().raw_decode(text, opening.start())
                    self.read(value, path, first=first)
                except (ValueError, RecursionError):
                    continue
                rest.append(text[done : opening.start()])
                done = end
        return "\n".join([*rest, text[done:]])

    def _record(self, record: Mapping[str, Json], path: tuple[str, ...]) -> None:
        for key, value in record.items():
            if isinstance(value, str | int) and not isinstance(value, bool):
                self._keyed(str(value).strip(), (*path, key), record.keys())

    def _labelled(self, label: str, value: str) -> None:
        """What follows a label may run on into prose, so only its start is taken."""
        if _bare(label) in self._fields:
            self._keyed(value, (label,), ())
        elif (kind := kind_of((label,), value)) and len(words_of(label)) <= 4:
            value = (
                value if kind in ("addresses", "birth dates") else re.split(r"[,;|]| \(| - |(?<=\w{4})\. ", value)[0]
            )
            is_prose = any(word.islower() and word in NOT_NAMES for word in value.split())
            # A speaker's label in a transcript is followed by what they said.
            is_speech = kind == "names" and len(words_of(label)) == 1 and not label.lower().endswith("name")
            if not is_prose and not (is_speech and (not value.istitle() or re.search(r"[!?.]$", value))):
                for one in _values(kind, value):
                    self._add(f"{kind} in text", kind, one)

    def _keyed(self, text: str, path: tuple[str, ...], beside: Collection[str]) -> None:
        if named := next((key for key in path if _bare(key) in self._fields), None):
            kind = kind_of(path, text, beside)
            for value in (kind and list(_values(kind, text))) or [text]:
                self._add(named, kind or "named values", value)
        elif kind := kind_of(path, text, beside):
            for value in _values(kind, text):
                self._add(path[-1] if not re.search(r"\d{3}|@", path[-1]) else kind, kind, value)

    def _add(self, field: str, kind: Kind, value: str) -> None:
        if any(map(str.isalnum, value)):
            self._found.setdefault(field, {})[value] = kind


def _bare(key: str) -> str:
    return re.sub(r"[\W_]", "", folded(key))


def _values(kind: Kind, text: str) -> Iterator[str]:
    """What to replace, of a text under a personal key. `"phone": "verified"` has nothing."""
    words, has_digit = re.findall(f"{LETTER}+", text), bool(re.search(r"\d", text))
    if folded(text) in PLACEHOLDERS or not text.strip("0"):
        return
    match kind:
        case "birth dates" if has_digit:
            yield next((one.match[0] for one in dates_in(text)), text)
        case "names" if has_digit or re.search("[@_/]", text):
            if len(text.split()) <= _MOST_WORDS:
                yield text
        case "names" if len(words) <= _MOST_WORDS and not all(folded(word) in NOT_NAMES for word in words):
            yield text
            yield from (word for word in words if len(word) > 1 and folded(word) not in TITLES | NOT_NAMES)
        case "names" if text.istitle() and len(words) == 1 and len(text) == 2:  # He, An and Do are names too
            yield text
        case "addresses" if has_digit or not (text.islower() and text in FRAME | NOT_NAMES | {"home", "same"}):
            yield text
            lines = (line.strip() for line in re.split(r"[,\n]", text))
            yield from (line for line in lines if len(line) > 4 and re.search(r"\d", line))
        case "credentials" if has_digit or not (text.islower() and text in NOT_NAMES | {"set", "required", "sent"}):
            yield text
        case "emails" if "@" in text:
            yield text
        case "ids" if words and " " not in text:
            yield text
        case "ids" | "accounts" | "cards" | "phones" | "IP addresses" if has_digit and len(words) <= 2 * _MOST_WORDS:
            yield text


def _spelled_out(values: Iterable[str], text: str) -> set[str]:
    """The names that the text has and that an e-mail address or a user id is made of."""
    pairs = (re.match(r"([^\W\d_]{2,})[._-]([^\W\d_]{2,})[._-]?(?:\d|@)", value) for value in values)
    names = {f"{pair[1]} {pair[2]}".title() for pair in pairs if pair and NOT_NAMES.isdisjoint(pair.groups())}
    return {name for name in names if name in text}
