"""Redacts a whole bundle by type. A value that is found in one place is replaced in all, so that they still agree."""

import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from pydantic import ValidationError

from casereplay.bundles.bundle import Bundle
from casereplay.bundles.compressed import unpacked_members
from casereplay.bundles.errors import BundleError
from casereplay.bundles.pieces import with_data, with_files, with_settings
from casereplay.bundles.secret_filter import SecretFilter, in_words, is_source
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
_RECORDS = re.compile(r".*\.(csv|tsv|jsonl?|ndjson|xml|eml|log|txt|md|ya?ml|sql)", re.IGNORECASE)
_TABLE = re.compile(r".*\.(csv|tsv|jsonl|ndjson)", re.IGNORECASE)
_PACKAGING = re.compile(
    r"(.*/)?\..*|(.*/)?(package.*|composer|tsconfig.*|requirements.*|constraints.*|readme|changelog|license|.*compose|.*-lock|mkdocs)\.\w+",
    re.I,
)
_TELLING = 8
"""A shorter value may be in a binary file by chance."""
_EMAIL = re.compile(rb"@(?<=[a-z0-9._-]{3}@)[a-z0-9-]{3,63}\.[a-z]{2,}")
_TEXT_FORMS = ((b"\xff\xfe", "utf-16-le"), (b"\xfe\xff", "utf-16-be"), (b"", "utf-8"))


@dataclass(frozen=True)
class Sanitiser:
    folders: Collection[str] = ()
    """Those of the collecting machine."""
    secrets: Collection[str] = ()
    regions: Sequence[str] = ()
    values: Collection[str] = ()
    """More to replace, which the user names."""
    method: Method = "patterns"

    def __call__(self, bundle: Bundle) -> Bundle:
        """Whether the failure survives is not known yet."""
        sweeper, unread = SecretFilter(self.folders, self.secrets), set[str]()

        @cache
        def swept(path: str, data: bytes) -> bytes:
            if (read := _text(data)) is not None:
                return sweeper.file(path, read[0]).encode(read[1], "surrogateescape")
            if sweeper.secrets_in(data):
                raise _unredactable(path, "a key or a password")
            for name, content in unpacked_members(path, data):
                if sweeper.secrets_in(content):
                    raise _unredactable(path, "a key or a password")
                if self._is_personal_table(name, content):
                    raise _unredactable(path, "personal data")
            unread.add(path)
            return data

        try:
            bundle = with_files(with_settings(with_data(bundle, sweeper.json), sweeper.text), swept)
            bundle, kinds = self._without_personal(bundle)
        except (ValidationError, ValueError):
            raise BundleError(
                "REDACTION_DAMAGE", "A value to be redacted is also one of the study's own names."
            ) from None
        counts = dict(sorted((sweeper.counts + kinds).items()))
        version = PRESIDIO_VERSION if self.method == "presidio" else VERSION
        return bundle.edited(
            {"sanitiser.version": version, "sanitiser.counts": counts, "sanitiser.unread": sorted(unread)}
        )

    def _without_personal(self, bundle: Bundle) -> tuple[Bundle, Counter[str]]:
        data: list[Json] = []
        written: list[str] = []
        binaries: list[tuple[str, bytes]] = []

        def note(value: Json) -> Json:
            data.append(value)
            return value

        def note_words(text: str, _name: str = "") -> str:
            written.append(text)
            return text

        def note_file(path: str, content: bytes) -> bytes:
            if (read := _text(content)) is None:
                binaries.append((path, content))
                binaries.extend((path, inner) for _, inner in unpacked_members(path, content))
            text = read[0] if read else ""
            if is_source(path):
                in_words(text, note_words)
            else:
                (note if _RECORDS.fullmatch(path) and not _PACKAGING.fullmatch(path) else note_words)(text)
            return content

        with_files(with_settings(with_data(bundle, note), note_words), note_file)
        finder = Finder(self.regions, method=self.method)
        for value in data:
            finder.read(value)
        kinds: dict[str, str] = {value: kind for found in finder.found().values() for value, kind in found.items()}
        # What programmers wrote is full of `name = …`, so there only a value's own form gives it away.
        kinds |= {value: kind for text in set(written) for kind, value in self._by_form(text)}
        texts = [*(value if isinstance(value, str) else compact(value) for value in data), *written]
        telling = [*self.values, *(value for value in kinds if len(value) >= _TELLING)]
        for path, content in binaries:
            if any(value.encode(form) in content for value in telling for form in ("utf-8", "utf-16-le")):
                raise _unredactable(path, "a value that is to be redacted")
            if _EMAIL.search(content):
                raise _unredactable(path, "an e-mail address")
        named = [value for value in self.values if any(value in text for text in texts)]
        if not (kinds := kinds | dict.fromkeys(named, "named values")):
            return bundle, Counter()
        replacer = Replacer(list(kinds), texts, secrets.token_bytes(32), named)  # the key is kept nowhere

        def replaced(path: str, content: bytes) -> bytes:
            if (read := _text(content)) is None:
                return content
            text = in_words(read[0], replacer.text) if is_source(path) else replacer.text(read[0])
            return text.encode(read[1], "surrogateescape")

        bundle = with_data(bundle, lambda value: changed_json(value, replacer.text))
        return with_files(with_settings(bundle, replacer.text), cache(replaced)), Counter(kinds.values())

    def _is_personal_table(self, name: str, content: bytes) -> bool:
        read = _text(content) if _TABLE.fullmatch(name) else None
        if read is None:
            return False
        finder = Finder(self.regions, method="patterns")
        finder.read(read[0])
        return bool(finder.found())

    def _by_form(self, text: str) -> Iterator[tuple[str, str]]:
        for kind in BY_FORM if re.search(patterns.MAY_HOLD_ONE, text) else ():
            for start, end in patterns.find(kind, text, self.regions):
                # A size, a time or part of a digest is a bare number too.
                is_alone = not re.search(r"[\w=/.]", text[max(start - 1, 0) : start] + text[end : end + 1].strip("."))
                if kind == "emails" or (
                    is_alone and (kind == "cards" or not re.fullmatch(r"[1-9][\d.]*", text[start:end]))
                ):
                    yield kind, text[start:end]


def _unredactable(path: str, what: str) -> InputError:
    return InputError(f"{path} holds {what}, and is binary, so it cannot be redacted.", "Leave it out with --omit.")


def _text(data: bytes) -> tuple[str, str] | None:
    """And its encoding. Bytes that are not UTF-8, as in a Windows export, come back as they were."""
    encoding = next(encoding for mark, encoding in _TEXT_FORMS if data.startswith(mark))
    try:
        text = data.decode(encoding, "surrogateescape")
    except UnicodeError:
        return None
    return None if "\0" in text else (text, encoding)
