"""Gathers the personal values of JSON and of text, by the field that holds them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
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
from casereplay.privacy.words import GENERIC_WORDS, NOT_NAMES, PLACEHOLDERS, TITLES

_JSON_OPENING = re.compile(r'\{\s*"|\[\s*[{"]')
_LABELLED_VALUE = re.compile(
    r"""
    (?: (?<![\w'"]) ["'] (\w{1,40}) ["'] :\ ?                # A label: "name":
      | \b (\w{1,40}) =                                      # or name=
      | < (\w{1,40}) >                                       # or <name>,
    )
    (?: " ([^"\n]*) | ' ([^'\n]*)                            # then its value, in quotes
      | ([^\s,;&<>(){}\[\]]+ (?:\ [^<\n]{1,80}(?=</))?)      # or bare.
    )
    | (?m:^) [ \t>*\d.-]{0,10}                               # Or a whole line, such as: - **Name:** Anne Okoro
      ([^\W\d][\w /'-]{0,30}) \** [:\uff1a] [* \t]* ([^\n]{1,120}) (?m:$)
    """,
    re.VERBOSE,
)
"""Matches a label and its value. Exactly two groups take part in a match: the label, and then the value."""
_END_OF_VALUE = re.compile(r"[,;|]| \(| - |(?<=\w{4})\. ")
_LOWER_CASE_WORD = re.compile(r"(?<!\S)[a-z]+(?![^\s.,!?]|\.\w)")
_NAME_IN_ID = re.compile(r"([^\W\d_]{2,})[._-]([^\W\d_]{2,})[._-]?(?:\d|@)")
"""Matches the two names in anne.okoro@example.com or in anne_okoro_42."""
_NOT_ADDRESSES = GENERIC_WORDS | NOT_NAMES | {"home", "same"}
_NOT_CREDENTIALS = NOT_NAMES | {"set", "required", "sent"}
_MOST_OPENINGS = 1000
_MOST_NAME_WORDS = 6
_MOST_WORDS_WITH_A_NUMBER = 12
_MOST_LABEL_WORDS = 4
_SHORTEST_ADDRESS_LINE = 5
_DEEPEST = 200


class Finder:
    """Reads JSON and text, and then lists the personal values that they held."""

    def __init__(self, regions: Sequence[str], fields: Collection[str] = (), method: Method = "patterns") -> None:
        """`fields` are further keys whose values the user says are personal."""
        self._detector = Detector(get_args(Kind), regions, method)
        self._named_fields = {_normalise_key(field) for field in fields}
        self._texts: dict[str, None] = {}  # This is a set that keeps its order.
        self._values_by_field: dict[str, dict[str, Kind]] = {}

    def read(self, value: Json, path: tuple[str, ...] = (), beside: Collection[str] = (), *, first: int = 0) -> None:
        """Notes the values that have a personal key, and keeps the texts for `found` to search.

        `path` leads to the value. Its steps before index `first` name a tool or a table, and are not keys.
        `beside` are the keys of the object that holds the value.
        """
        if isinstance(value, dict) and len(path) < _DEEPEST:
            for key, item in value.items():
                self._texts[key] = None
                self.read(item, (*path, key), value.keys(), first=first)
            for record in records_in_object(value):
                self._read_record(record, path)
        elif isinstance(value, list | tuple):
            for item in value:
                self.read(item, path, beside, first=first)
        elif isinstance(value, str):
            self._read_text(value, path, beside, first)
        elif isinstance(value, int | float) and not isinstance(value, bool) and len(path) > first:
            # A bare number may be anything, such as a time or a sum in pence. Only its key can tell.
            self._add_by_key(str(value).removesuffix(".0"), path, beside)

    def found(self) -> dict[str, dict[str, Kind]]:
        """Searches the texts, and returns each field's personal values with their kinds.

        A value without a key is listed under a field such as "names in text".
        """
        texts = [unescaped(text).text for text in self._texts]
        for text in texts:
            for match in _LABELLED_VALUE.finditer(text):
                label, value = (group for group in match.groups() if group is not None)
                self._add_by_label(label.strip(), value.strip(" *\r"))
        self._add_detected(texts)
        known = self._known_values()
        for name in _names_behind_ids(known, "\n".join(texts)) - known:
            self._add("names in text", "names", name)
        return self._values_by_field

    def _read_text(self, text: str, path: tuple[str, ...], beside: Collection[str], first: int) -> None:
        text = self._read_embedded_json(text, path, first)
        for row in records_in_text(text):
            self._read_record(row, path)
        if len(path) > first:
            self._add_by_key(text.strip(), path, beside)
        is_amount = bool(path) and is_quantity(path[-1]) and text.isdigit()
        if not is_amount:
            self._texts[text] = None

    def _read_embedded_json(self, text: str, path: tuple[str, ...], first: int) -> str:
        """Reads the JSON within a text, and returns the rest of the text."""
        rest = []
        read_up_to = 0
        for opening in islice(_JSON_OPENING.finditer(text), _MOST_OPENINGS):
            if opening.start() < read_up_to:
                continue
            try:
                value, end = json.JSONDecoder().raw_decode(text, opening.start())
                self.read(value, path, first=first)
            except (ValueError, RecursionError):
                continue
            rest.append(text[read_up_to : opening.start()])
            read_up_to = end
        rest.append(text[read_up_to:])
        return "\n".join(rest)

    def _read_record(self, record: Mapping[str, Json], path: tuple[str, ...]) -> None:
        for key, value in record.items():
            if isinstance(value, str | int) and not isinstance(value, bool):
                self._add_by_key(str(value).strip(), (*path, key), record.keys())

    def _add_detected(self, texts: Sequence[str]) -> None:
        """Adds what the detector finds in the texts, unless a key or a label has already given that value."""
        known = self._known_values()
        ordinary_words: set[str] = set()
        for text in texts:
            ordinary_words.update(_LOWER_CASE_WORD.findall(text))
        self._detector.read_ahead(texts)
        for text in texts:
            for kind, start, end in self._detector.find(text, ordinary_words):
                if text[start:end] not in known:
                    self._add(f"{kind} in text", kind, text[start:end])

    def _add_by_label(self, label: str, text: str) -> None:
        """Adds the value after a personal label. It may run on into prose, so only its start is taken."""
        if _normalise_key(label) in self._named_fields:
            self._add_by_key(text, (label,), ())
            return
        kind = kind_of((label,), text)
        if kind is None or len(words_of(label)) > _MOST_LABEL_WORDS:
            return
        if kind not in ("addresses", "birth dates"):
            text = _END_OF_VALUE.split(text)[0]
        is_prose = any(word.islower() and word in NOT_NAMES for word in text.split())
        if is_prose or (kind == "names" and _is_speech(label, text)):
            return
        for value in _values_to_replace(kind, text):
            self._add(f"{kind} in text", kind, value)

    def _add_by_key(self, text: str, path: tuple[str, ...], beside: Collection[str]) -> None:
        """Adds a value if its key is personal, or if the user named any key on its path."""
        kind = kind_of(path, text, beside)
        values = []
        if kind:
            values = _values_to_replace(kind, text)
        named_field = next((key for key in path if _normalise_key(key) in self._named_fields), None)
        if named_field:
            for value in values or [text]:
                self._add(named_field, kind or "named values", value)
        elif kind:
            field = path[-1]
            if re.search(r"\d{3}|@", field):  # The key may be personal itself, and fields are shown to the user.
                field = kind
            for value in values:
                self._add(field, kind, value)

    def _add(self, field: str, kind: Kind, value: str) -> None:
        if any(map(str.isalnum, value)):
            self._values_by_field.setdefault(field, {})[value] = kind

    def _known_values(self) -> set[str]:
        return set().union(*self._values_by_field.values())


def _normalise_key(key: str) -> str:
    return re.sub(r"[\W_]", "", folded(key))


def _is_speech(label: str, text: str) -> bool:
    """Says whether a label such as "Customer:" is followed by what the customer said, and not by a name."""
    if len(words_of(label)) != 1 or label.lower().endswith("name"):
        return False
    return not text.istitle() or re.search(r"[!?.]$", text) is not None


def _values_to_replace(kind: Kind, text: str) -> list[str]:
    """Returns the personal values in a text that has a personal key. `"phone": "verified"` has none."""
    if folded(text) in PLACEHOLDERS or not text.strip("0"):
        return []
    words = re.findall(f"{LETTER}+", text)
    has_digit = re.search(r"\d", text) is not None
    match kind:
        case "names":
            return _name_values(text, words)
        case "birth dates" if has_digit:
            first_date = next((written.match[0] for written in dates_in(text)), text)
            return [first_date]
        case "addresses" if text not in _NOT_ADDRESSES:
            lines = [line.strip() for line in re.split(r"[,\n]", text)]
            numbered_lines = [line for line in lines if len(line) >= _SHORTEST_ADDRESS_LINE and re.search(r"\d", line)]
            return [text, *numbered_lines]
        case "credentials" if text not in _NOT_CREDENTIALS:
            return [text]
        case "emails" if "@" in text:
            return [text]
        case "ids" if words and " " not in text:
            return [text]
        case "ids" | "accounts" | "cards" | "phones" | "IP addresses":
            if has_digit and len(words) <= _MOST_WORDS_WITH_A_NUMBER:
                return [text]
    return []


def _name_values(text: str, words: Sequence[str]) -> list[str]:
    """Returns a name and each of its words. A user name, such as anne_42, is one value."""
    if re.search(r"[\d@_/]", text):
        if len(text.split()) > _MOST_NAME_WORDS:
            return []
        return [text]
    name_words = [word for word in words if folded(word) not in NOT_NAMES]
    if name_words and len(words) <= _MOST_NAME_WORDS:
        return [text, *(word for word in name_words if len(word) > 1 and folded(word) not in TITLES)]
    if text.istitle() and len(words) == 1 and len(text) == 2:  # He, An and Do are names too.
        return [text]
    return []


def _names_behind_ids(values: Iterable[str], text: str) -> set[str]:
    """Returns the full names that the text has, and that an e-mail address or a user id is made of."""
    names = set()
    for value in values:
        match = _NAME_IN_ID.match(value)
        if match and NOT_NAMES.isdisjoint(match.groups()):
            names.add(f"{match[1]} {match[2]}".title())
    return {name for name in names if name in text}
