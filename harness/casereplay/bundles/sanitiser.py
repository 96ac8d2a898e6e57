"""Redacts a whole bundle: first its secrets, addresses and paths, and then its personal data.

A value that is found in one place is replaced in all places, so that the data and the code still agree.
"""

import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pydantic import ValidationError

from casereplay.bundles.bundle import Bundle
from casereplay.bundles.compressed import unpack_members
from casereplay.bundles.errors import BundleError
from casereplay.bundles.secret_filter import SecretFilter, is_source_file, map_strings_and_comments
from casereplay.bundles.transforms import map_data, map_files, map_settings
from casereplay.model.base import Json, compact
from casereplay.model.errors import InputError
from casereplay.privacy import patterns
from casereplay.privacy.detector import Method
from casereplay.privacy.finder import Finder
from casereplay.privacy.kinds import BY_FORM
from casereplay.privacy.replacer import Replacer
from casereplay.privacy.walk import changed_json

VERSION = "1"
PRESIDIO_VERSION = f"{VERSION}+presidio"
_RECORDS_FILE = re.compile(r".*\.(csv|tsv|jsonl?|ndjson|xml|eml|log|txt|md|ya?ml|sql)", re.IGNORECASE)
_TABLE_FILE = re.compile(r".*\.(csv|tsv|jsonl|ndjson)", re.IGNORECASE)
_PROJECT_FILE = re.compile(
    r"""
    (.*/)?\..*                  # A hidden file, or anything in a hidden folder;
    | (.*/)?(                   # or a file that describes a project, and so holds no records.
        package.* | composer | tsconfig.* | requirements.* | constraints.*
        | readme | changelog | license | .*compose | .*-lock | mkdocs
    )\.\w+
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MIN_LENGTH_IN_BINARY = 8
"""A shorter value may be in a binary file by chance."""
_EMAIL_IN_BINARY = re.compile(rb"@(?<=[a-z0-9._-]{3}@)[a-z0-9-]{3,63}\.[a-z]{2,}")
_ENCODING_BY_BYTE_ORDER_MARK = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_STAND_IN_KEY_BYTES = 32


class _TextFile(NamedTuple):
    """A file's text, and the encoding in which to write it back."""

    text: str
    encoding: str

    def encode(self, new_text: str) -> bytes:
        return new_text.encode(self.encoding, "surrogateescape")


class _Inventory:
    """Everything in a bundle that could hold personal data, sorted by how it must be searched."""

    def __init__(self, bundle: Bundle) -> None:
        self.records: list[Json] = []
        self.authored_texts: list[str] = []
        """What programmers and the study's author wrote."""
        self.binaries: list[tuple[str, bytes]] = []
        # These functions visit every value. Each callback returns its value unchanged.
        map_data(bundle, self._add_record)
        map_settings(bundle, self._add_authored_text)
        map_files(bundle, self._add_file)

    def all_texts(self) -> list[str]:
        texts = [record if isinstance(record, str) else compact(record) for record in self.records]
        return texts + self.authored_texts

    def _add_record(self, value: Json) -> Json:
        self.records.append(value)
        return value

    def _add_authored_text(self, text: str, _name: str = "") -> str:
        self.authored_texts.append(text)
        return text

    def _add_file(self, path: str, content: bytes) -> bytes:
        file = _decode(content)
        if file is None:
            self.binaries.append((path, content))
            self.binaries.extend((path, member) for _, member in unpack_members(path, content))
        elif is_source_file(path):
            map_strings_and_comments(file.text, self._add_authored_text)
        elif _RECORDS_FILE.fullmatch(path) and not _PROJECT_FILE.fullmatch(path):
            self._add_record(file.text)
        else:
            self._add_authored_text(file.text)
        return content


@dataclass(frozen=True, kw_only=True)
class Sanitiser:
    """The settings for redacting a bundle."""

    folders: Collection[str] = ()
    """The folders of the machine that collects the bundle."""
    secrets: Collection[str] = ()
    phone_regions: Sequence[str] = ()
    named_values: Collection[str] = ()
    """Further values to replace, which the user names."""
    method: Method = "patterns"

    def redact(self, bundle: Bundle) -> Bundle:
        """Returns the redacted bundle. It does not check whether the failure still shows."""
        secret_filter = SecretFilter(self.folders, self.secrets)
        try:
            bundle, binary_paths = self._remove_secrets(bundle, secret_filter)
            bundle, personal_counts = self._replace_personal_data(bundle)
        except (ValidationError, ValueError):
            why = "A value to be redacted is also one of the study's own names."
            raise BundleError("REDACTION_DAMAGE", why) from None
        counts = secret_filter.counts + personal_counts
        return bundle.with_changes(
            {
                "sanitiser.version": PRESIDIO_VERSION if self.method == "presidio" else VERSION,
                "sanitiser.counts": dict(sorted(counts.items())),
                "sanitiser.unread": sorted(binary_paths),
            }
        )

    def _remove_secrets(self, bundle: Bundle, secret_filter: SecretFilter) -> tuple[Bundle, set[str]]:
        """Returns the cleaned bundle, and the paths of its binary files, which can be searched but not changed."""
        binary_paths = set()

        @cache  # A file may be in the bundle several times, and its secrets are counted once.
        def clean_file(path: str, content: bytes) -> bytes:
            file = _decode(content)
            if file is not None:
                return file.encode(secret_filter.clean_file(path, file.text))
            self._refuse_private_binary(path, content, secret_filter)
            binary_paths.add(path)
            return content

        bundle = map_data(bundle, secret_filter.clean_json)
        bundle = map_settings(bundle, secret_filter.clean_text)
        bundle = map_files(bundle, clean_file)
        return bundle, binary_paths

    def _refuse_private_binary(self, path: str, content: bytes, secret_filter: SecretFilter) -> None:
        if secret_filter.has_secret(content):
            raise _cannot_redact(path, "a key or a password")
        for name, member in unpack_members(path, content):
            if secret_filter.has_secret(member):
                raise _cannot_redact(path, "a key or a password")
            if self._is_personal_table(name, member):
                raise _cannot_redact(path, "personal data")

    def _is_personal_table(self, name: str, content: bytes) -> bool:
        if not _TABLE_FILE.fullmatch(name):
            return False
        file = _decode(content)
        if file is None:
            return False
        finder = Finder(self.phone_regions, method="patterns")
        finder.read(file.text)
        return bool(finder.found())

    def _replace_personal_data(self, bundle: Bundle) -> tuple[Bundle, Counter[str]]:
        """Returns the bundle with a stand-in for each personal value, and the number of values of each kind."""
        inventory = _Inventory(bundle)
        kind_by_value = self._find_personal_values(inventory)
        self._refuse_binaries_with_values(inventory, kind_by_value)
        texts = inventory.all_texts()
        named_values = [value for value in self.named_values if any(value in text for text in texts)]
        kind_by_value.update(dict.fromkeys(named_values, "named values"))
        if not kind_by_value:
            return bundle, Counter()
        # The key is thrown away, so nobody can test a guess against a stand-in.
        replacer = Replacer(list(kind_by_value), texts, secrets.token_bytes(_STAND_IN_KEY_BYTES), named_values)

        @cache
        def replace_in_file(path: str, content: bytes) -> bytes:
            file = _decode(content)
            if file is None:
                return content
            if is_source_file(path):
                return file.encode(map_strings_and_comments(file.text, replacer.text))
            return file.encode(replacer.text(file.text))

        bundle = map_data(bundle, lambda value: changed_json(value, replacer.text))
        bundle = map_settings(bundle, replacer.text)
        bundle = map_files(bundle, replace_in_file)
        return bundle, Counter(kind_by_value.values())

    def _find_personal_values(self, inventory: _Inventory) -> dict[str, str]:
        """Returns each personal value, with its kind."""
        finder = Finder(self.phone_regions, method=self.method)
        for record in inventory.records:
            finder.read(record)
        kind_by_value: dict[str, str] = {}
        for kinds in finder.found().values():
            kind_by_value.update(kinds)
        # What programmers write is full of `name = ...`, so there a value is recognised only by its own format.
        for text in set(inventory.authored_texts):
            kind_by_value.update(self._find_by_format(text))
        return kind_by_value

    def _find_by_format(self, text: str) -> Iterator[tuple[str, str]]:
        """Yields each value that looks personal whatever it is called, such as a card's number, with its kind."""
        if not re.search(patterns.MAY_HOLD_ONE, text):
            return
        for kind in BY_FORM:
            for start, end in patterns.find(kind, text, self.phone_regions):
                if kind == "emails" or _is_distinctive(kind, text, start, end):
                    yield text[start:end], kind

    def _refuse_binaries_with_values(self, inventory: _Inventory, personal_values: Collection[str]) -> None:
        values = [*self.named_values, *(value for value in personal_values if len(value) >= _MIN_LENGTH_IN_BINARY)]
        for path, content in inventory.binaries:
            if any(value.encode() in content or value.encode("utf-16-le") in content for value in values):
                raise _cannot_redact(path, "a value that is to be redacted")
            if _EMAIL_IN_BINARY.search(content):
                raise _cannot_redact(path, "an e-mail address")


def _is_distinctive(kind: str, text: str, start: int, end: int) -> bool:
    """Returns False for a number that could as well be a size, a time or a part of a digest."""
    neighbours = text[max(start - 1, 0) : start] + text[end : end + 1].strip(".")
    if re.search(r"[\w=/.]", neighbours):
        return False
    return kind == "cards" or not re.fullmatch(r"[1-9][\d.]*", text[start:end])


def _cannot_redact(path: str, what: str) -> InputError:
    return InputError(f"{path} holds {what}, and is binary, so it cannot be redacted.", "Leave it out with --omit.")


def _decode(content: bytes) -> _TextFile | None:
    """Returns None for a binary file. Bytes that are not UTF-8, as in a Windows export, are written back unchanged."""
    encoding = _ENCODING_BY_BYTE_ORDER_MARK.get(content[:2], "utf-8")
    try:
        text = content.decode(encoding, "surrogateescape")
    except UnicodeError:
        return None
    if "\0" in text:
        return None
    return _TextFile(text, encoding)
