"""Puts a recorded session through the study's `protect`, before it is stored."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

import polars as pl

from casereplay.incidents.personal_fields import changed_recording, personal_values, texts_of
from casereplay.model.recording import Recording
from casereplay.model.run import Progress
from casereplay.privacy.escapes import unescaped
from casereplay.privacy.headings import kind_of, plain_kind, words_of
from casereplay.privacy.people import ProtectedValue
from casereplay.privacy.spellings import name_words
from casereplay.privacy.walk import Change, changed_json
from casereplay.records.history import rebuild
from casereplay.records.owners import unpacked
from casereplay.records.protector import Protector
from casereplay.records.source import Role
from casereplay.study.links import CASE
from casereplay.study.load import StudyFile

_VAGUE_KEYS = (("name",), ("id",))
"""A product has these too, so such a key is not personal merely because a protected column is called so."""


def protected_recording(study: StudyFile, recording: Recording, case: str | None, progress: Progress) -> Recording:
    """Returns the recording with the stand-ins that a scene would have, so that the two still agree."""
    past = rebuild(study, progress)
    shield = past.shield
    if shield is None:
        return recording
    texts = texts_of(recording)
    keyed = _keyed_values(shield, recording)
    scrubber = replace(shield.scrubber, people=shield.people(keyed))
    case_rows = past.cases.rows.filter(pl.col("id").is_in([case]))["arrives"]
    own = [*keyed, *_values_of_rows(shield, CASE, case_rows), *_values_of_people_named(shield, recording)]
    scrubber.read_ahead(texts)
    under_keys = _under_protected_keys(shield, {value.text for value in keyed})

    @cache
    def change(text: str, key: str) -> str | None:
        changed = under_keys(text, key)
        if changed != text:
            return changed
        if text.lstrip().startswith(("{", "[")):
            return _in_json(text, change) or scrubber.scrub(text, own)
        return scrubber.scrub(text, own)

    # The keys of a tool's schema, such as `title` and `type`, are no columns.
    tools = changed_recording(recording, lambda text, _key: change(text, "")).tools
    return changed_recording(recording, change).model_copy(update={"tools": tools})


def _in_json(text: str, change: Change) -> str | None:
    """Returns a text that holds JSON with its values changed. It is None if the text is not JSON."""
    try:
        value = json.loads(text)
        changed = changed_json(value, change)
    except (ValueError, RecursionError):
        return None
    return text if changed == value else json.dumps(changed, ensure_ascii=text.isascii())


def _under_protected_keys(shield: Protector, personal: Collection[str]) -> Change:
    """Returns the change that treats a key as the protected column of the same name is treated."""
    columns = {words_of(shield.sources[owner][name].name): (owner, name) for owner, name in shield.columns}

    def change(text: str, key: str) -> str | None:
        words = words_of(key)
        if not words or words not in columns:
            return text
        owner, name = columns[words]
        if words in _VAGUE_KEYS and text not in personal and text not in shield.sources[owner][name].distinct:
            return text
        if shield.columns[owner, name] == "drop":
            return None
        return shield.scrubber.stand_ins.of(text)

    return change


def _keyed_values(shield: Protector, recording: Recording) -> list[ProtectedValue]:
    """Returns the personal values under keys that protected columns have. The exports may lack a new customer."""
    headings = {words_of(shield.sources[owner][name].name) for owner, name in shield.columns}
    values = []
    for key, texts in personal_values(recording, regions=()).items():
        if words_of(key) in headings:
            values += [
                ProtectedValue(plain_kind(key) or kind_of((key,), text) or "names", text) for text in sorted(texts)
            ]
    return values


def _values_of_people_named(shield: Protector, recording: Recording) -> Iterator[ProtectedValue]:
    """Yields the values of each person whose id, contact detail or full name the recording has."""
    mentions = {text.strip().lower() for text in texts_of(recording) if len(text) > 2}
    words = set()
    for text in texts_of(recording):
        plain = unescaped(text).text
        for start, end in shield.scrubber.people.find(plain):
            mentions.add(plain[start:end].lower())
            words.update(name_words(plain[start:end]))
        mentions.update(part.lower() for part in plain.split('"')[1::2])
    for owner, source in shield.sources.items():
        for name in source.names:
            if source.has(name, Role.KEY) or plain_kind(name) in ("emails", "phones", "cards", "accounts", "ids"):
                rows = source[name].trimmed.str.to_lowercase().is_in(list(mentions)).arg_true()
                yield from _values_of_rows(shield, owner, rows)
        yield from _values_of_rows(shield, owner, shield.owners.rows_named(owner, words))


def _values_of_rows(shield: Protector, owner: str, rows: pl.Series) -> Iterator[ProtectedValue]:
    for packed in shield.owners.packed(owner, rows).unique(maintain_order=True):
        yield from unpacked(packed)
