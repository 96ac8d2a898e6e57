"""A study file in the making, in which each key can carry its evidence."""

import json
import textwrap
from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.model.words import yaml_text

_WIDTH = 110


class DraftSection:
    """A mapping in the study file, with comments for its keys."""

    def __init__(self, **values: object) -> None:
        self.values: dict[str, Json] = dict(values)
        self.notes: dict[str, list[str]] = {}

    def put(self, key: str, value: object, *notes: str) -> None:
        """Sets a key, and adds the notes to any that it has."""
        self.values[key] = value
        self.notes.setdefault(key, []).extend(" ".join(note.split()) for note in notes)

    def add_entry(self, key: str, name: str, value: object, *notes: str) -> None:
        """Adds one column's setting to a key such as `formats`."""
        entries = {**self.values.get(key, {}), name: value}
        self.put(key, entries, *(f"{name}: {note}" for note in notes))

    def copy(self) -> "DraftSection":
        other = DraftSection(**self.values)
        other.notes = {key: list(notes) for key, notes in self.notes.items()}
        return other

    def plain(self) -> dict[str, Json]:
        """Returns the values without their comments."""
        return {key: value.plain() if isinstance(value, DraftSection) else value for key, value in self.values.items()}

    def lines(self, indent: str = "") -> Iterator[str]:
        """Yields the YAML. One short comment goes beside its key, and any others go above it."""
        for key, value in self.values.items():
            is_nested = isinstance(value, DraftSection) and bool(value.values)
            start = f"{indent}{yaml_text(key)}:"
            line = start if is_nested else f"{start} {_flow(value)}"
            if isinstance(value, list) and len(line) > _WIDTH:
                line = start + "".join(f"\n{indent}  - {_flow(item)}" for item in value)
            notes = ["".join(filter(str.isprintable, note)) for note in self.notes.get(key, [])]
            if isinstance(value, DraftSection) and not indent:
                yield ""
            if len(notes) == 1 and len(line) + len(notes[0]) < _WIDTH:
                yield f"{line}  # {notes[0]}"
            else:
                for note in notes:
                    yield from _comment(note, indent)
                yield line
            if is_nested:
                yield from value.lines(indent + "  ")


def _comment(note: str, indent: str) -> list[str]:
    start = f"{indent}# "
    return textwrap.wrap(
        note, 120, initial_indent=start, subsequent_indent=f"{start}  ", break_on_hyphens=False, break_long_words=False
    )


def _flow(value: Json) -> str:
    value = value.plain() if isinstance(value, DraftSection) else value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_text(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return yaml_text(value) if isinstance(value, str) else json.dumps(value)
