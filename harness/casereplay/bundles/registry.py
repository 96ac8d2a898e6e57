"""The registry: a folder with bundles by digest, aliases for them, keys and a journal. It needs no study."""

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
from casereplay.system.output_files import ORDINARY, write_if_absent

_FOLDER_VARIABLE = "CASEREPLAY_BUNDLES"
_ALIAS_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")


class Alias(Frozen):
    """One generation of a name for a bundle. Each move of the name adds a generation."""

    name: str
    generation: int
    digest: Sha
    at: AwareDatetime
    back_to: int = 0
    """The generation that moving the name back would restore, or 0 if there is none."""


class JournalEntry(Frozen):
    """The status of one command. It holds none of a bundle's content."""

    at: AwareDatetime
    action: Literal["create", "replay", "prove"]
    status: str
    bundle: Digest | None = None
    runner: str | None = None
    rebuild_seconds: float | None = None


class RegistryStats(Frozen):
    """The result of `bundle stats`. A rate is None if nothing has been tried yet."""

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
    """The registry in the given folder, or else in CASEREPLAY_BUNDLES, or else in the user's data folder."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        data_folder = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/share"
        folder = folder or os.environ.get(_FOLDER_VARIABLE) or Path(data_folder, "casereplay", "bundles")
        self.folder = Path(os.path.expanduser(folder))  # noqa: PTH111 - Path's version raises for a user with no home
        self.keys = self.folder / "keys"
        self._journal = self.folder / "journal.jsonl"

    def file_of(self, bundle: Digest) -> Path:
        return self.folder / "sha256" / f"{bundle.removeprefix('sha256:')}.zip"

    def alias_names(self) -> list[str]:
        return sorted({file.parent.name for file in self.folder.glob("aliases/*/*.json")})

    def history(self, name: str) -> list[Alias]:
        """Returns every generation of an alias, oldest first."""
        if not _ALIAS_NAME.fullmatch(name):
            raise InputError(f"{quoted(name)} cannot be an alias.", "Use small letters, digits, dots and hyphens.")
        generations: list[Alias] = []
        while True:
            file = self._generation_file(name, len(generations) + 1)
            if not file.exists():
                return generations
            try:
                generations.append(Alias.model_validate_json(file.read_bytes()))
            except ValidationError:
                raise InputError(f"{file} is damaged.", "Restore it from a copy of the registry.") from None

    def latest(self, name: str) -> Alias:
        history = self.history(name)
        if not history:
            raise InputError(f"There is no alias {quoted(name)} in {self.folder}.", nearest(name, self.alias_names()))
        return history[-1]

    def add_generation(self, name: str, *, after: int, bundle: Digest, back_to: int) -> Alias | None:
        """Moves an alias, or returns None if it is no longer at the generation `after`.

        Each generation is a new file, so only one of several racing writers can succeed.
        """
        if len(self.history(name)) != after:
            return None
        alias = Alias(name=name, generation=after + 1, digest=bundle, at=datetime.now(UTC), back_to=back_to)
        if not write_if_absent(self._generation_file(name, alias.generation), alias.canonical().encode(), ORDINARY):
            return None
        return alias

    def record(self, entry: JournalEntry) -> None:
        """Adds an entry to the journal if it can. A command must not fail only because it cannot be counted."""
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._journal.open("ab", buffering=0) as journal:
                # The newline comes first, so that an earlier line that was cut short does not spoil this one.
                journal.write(b"\n" + entry.canonical().encode())

    def stats(self, since: datetime | None) -> RegistryStats:
        statuses: dict[str, Counter[str]] = {"create": Counter(), "replay": Counter(), "prove": Counter()}
        rebuild_times = []
        for entry in self._read_journal():
            if since is not None and entry.at < since:
                continue
            statuses[entry.action][entry.status] += 1
            if entry.rebuild_seconds is not None:
                rebuild_times.append(entry.rebuild_seconds)
        collections = statuses["create"]
        replays = statuses["replay"]
        return RegistryStats(
            collections=collections.total(),
            collection_rate=_share_of("READY", collections),
            replays=replays.total(),
            reproduction_rate=_share_of("REPRODUCED", replays),
            missing_inputs=collections["MISSING_INPUT"] + replays["MISSING_INPUT"],
            redaction_refusals=collections["REDACTION_DAMAGE"],
            rebuild_seconds_p95=_percentile_95(rebuild_times),
            statuses={action: dict(counts.most_common()) for action, counts in statuses.items()},
        )

    def _read_journal(self) -> Iterator[JournalEntry]:
        if not self._journal.is_file():
            return
        for line in self._journal.read_bytes().splitlines():
            with suppress(ValidationError):
                yield JournalEntry.model_validate_json(line)

    def _generation_file(self, name: str, generation: int) -> Path:
        return self.folder / "aliases" / name / f"{generation}.json"


def _share_of(status: str, counts: Counter[str]) -> float | None:
    if not counts:
        return None
    return counts[status] / counts.total()


def _percentile_95(values: list[float]) -> float | None:
    if not values:
        return None
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]
