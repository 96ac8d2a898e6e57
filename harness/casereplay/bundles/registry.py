"""A folder of bundles by digest, names for them, keys, and a journal of what was tried. It needs no study."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, ValidationError

from casereplay.bundles.manifest import Sha
from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import quoted
from casereplay.system.output_files import write_if_absent

VARIABLE = "CASEREPLAY_BUNDLES"
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")


class Alias(Frozen):
    name: str
    generation: int
    digest: Sha
    at: AwareDatetime
    back_to: int = 0
    """The generation that moving it back would restore."""


class JournalEntry(Frozen):
    """It holds nothing of a bundle's content."""

    at: AwareDatetime
    action: Literal["create", "replay", "prove"]
    status: str
    bundle: Digest | None = None
    runner: str | None = None
    rebuild_seconds: float | None = None


class RegistryStats(Frozen):
    collections: int
    collection_rate: float | None
    replays: int
    reproduction_rate: float | None
    missing_inputs: int
    redaction_refusals: int
    rebuild_seconds_p95: float | None
    statuses: dict[str, dict[str, int]]
    keys_past_expiry: tuple[str, ...] = ()


class Registry:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        state = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/share"
        given = folder or os.environ.get(VARIABLE) or Path(state, "casereplay", "bundles")
        self.folder = Path(os.path.expanduser(given))  # noqa: PTH111 - this one does not raise for a user with no home
        self.keys = self.folder / "keys"

    def file_of(self, bundle: Digest) -> Path:
        return self.folder / "sha256" / f"{bundle.removeprefix('sha256:')}.zip"

    def names(self) -> list[str]:
        return sorted({file.parent.name for file in self.folder.glob("aliases/*/*.json")})

    def history(self, name: str) -> list[Alias]:
        if not _NAME.fullmatch(name):
            raise InputError(f"{quoted(name)} cannot be an alias.", "Use small letters, digits, dots and hyphens.")
        found: list[Alias] = []
        while (file := self._generation(name, len(found) + 1)).exists():
            try:
                found.append(Alias.model_validate_json(file.read_bytes()))
            except ValidationError:
                raise InputError(f"{file} is damaged.", "Restore it from a copy of the registry.") from None
        return found

    def latest(self, name: str) -> Alias:
        if not (history := self.history(name)):
            raise InputError(f"There is no alias {quoted(name)} in {self.folder}.", nearest(name, self.names()))
        return history[-1]

    def swap(self, name: str, generation: int, bundle: Digest, back_to: int) -> Alias | None:
        """None if the name is no longer at that generation. Each is a file that only one writer can make."""
        new = Alias(name=name, generation=generation + 1, digest=bundle, at=datetime.now(UTC), back_to=back_to)
        is_current = len(self.history(name)) == generation
        return (
            new
            if is_current and write_if_absent(self._generation(name, new.generation), new.canonical().encode(), 0o666)
            else None
        )

    def note(self, note: JournalEntry) -> None:
        """A replay does not fail for want of a place to count it."""
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / "journal.jsonl").open("ab", buffering=0) as journal:
                journal.write(b"\n" + note.canonical().encode())  # a line that was cut short spoils no other

    def stats(self, since: datetime | None) -> RegistryStats:
        notes = [note for note in self._notes() if since is None or note.at >= since]
        by = {
            action: Counter(n.status for n in notes if n.action == action) for action in ("create", "replay", "prove")
        }
        made, replayed = by["create"], by["replay"]
        times = sorted(note.rebuild_seconds for note in notes if note.rebuild_seconds is not None)
        return RegistryStats(
            collections=made.total(),
            collection_rate=made["READY"] / made.total() if made else None,
            replays=replayed.total(),
            reproduction_rate=replayed["REPRODUCED"] / replayed.total() if replayed else None,
            missing_inputs=made["MISSING_INPUT"] + replayed["MISSING_INPUT"],
            redaction_refusals=made["REDACTION_DAMAGE"],
            rebuild_seconds_p95=times[math.ceil(0.95 * len(times)) - 1] if times else None,
            statuses={action: dict(found.most_common()) for action, found in by.items()},
        )

    def _notes(self) -> Iterator[JournalEntry]:
        journal = self.folder / "journal.jsonl"
        for line in journal.read_bytes().splitlines() if journal.is_file() else ():
            with suppress(ValidationError):
                yield JournalEntry.model_validate_json(line)

    def _generation(self, name: str, number: int) -> Path:
        return self.folder / "aliases" / name / f"{number}.json"
