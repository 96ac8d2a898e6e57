"""`bundle alias`, `stats` and `destroy-key`: the commands of the registry."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from casereplay.bundles.archive import packed, read_file
from casereplay.bundles.commands.inspect import PathLike, load
from casereplay.bundles.errors import BundleError
from casereplay.bundles.originals import KeyDestruction, OriginalKey, destroy
from casereplay.bundles.registry import Alias, Registry, RegistryStats
from casereplay.bundles.verification import opened, ready
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.system.output_files import write_if_absent


class AliasMove(Frozen):
    status: str
    """`MOVED`; `CONFLICT`, if the name is at another generation; or the bundle's fault."""
    why: str = ""
    alias: Alias | None = None
    """As it now stands."""


def aliases(name: str | None = None, *, registry: PathLike | None = None) -> list[Alias]:
    """Every generation of one name, or the latest of each."""
    kept = Registry(registry)
    return kept.history(kept.latest(name).name) if name is not None else [*map(kept.latest, kept.names())]


def move_alias(name: str, file: PathLike | None, generation: int, *, registry: PathLike | None = None) -> AliasMove:
    """From that generation alone, 0 being none. With no file it moves back, to where it was before."""
    kept = Registry(registry)
    history = kept.history(name)
    new = None
    try:
        if len(history) == generation:
            if file is None and not (history and history[-1].back_to):
                raise InputError(f"{quoted(name)} has nowhere to move back to.", "Give it a bundle.")
            earlier = None if file is not None else history[history[-1].back_to - 1]
            if earlier is None:
                bundle = ready(load(file or "", kept))
                write_if_absent(kept.file_of(bundle.digest), packed(bundle), 0o640)
            digest = earlier.digest if earlier else bundle.digest
            if ready(opened(read_file(kept.file_of(digest)), str(kept.file_of(digest)))).digest != digest:
                raise BundleError("DIGEST_FAILURE", f"{kept.file_of(digest)} is another bundle than its name says.")
            new = kept.swap(name, generation, digest, earlier.back_to if earlier else generation)
    except BundleError as fault:
        return AliasMove(status=fault.code, why=fault.why, alias=history[-1] if history else None)
    if new:
        return AliasMove(status="MOVED", alias=new)
    history = kept.history(name)
    why = f"{quoted(name)} is at generation {len(history)}, not {generation}. Look at it, and give --generation."
    return AliasMove(status="CONFLICT", why=why, alias=history[-1] if history else None)


def stats(*, days: int | None = None, registry: PathLike | None = None) -> RegistryStats:
    if days is not None and not 1 <= days <= 36_500:
        raise InputError(f"--days is {days}.", "Give a number from 1 to 36,500.")
    kept, now = Registry(registry), datetime.now(UTC)
    found = kept.stats(now - timedelta(days) if days else None)
    return found.model_copy(update={"keys_past_expiry": tuple(_overdue(kept, now))})


def destroy_key(key: PathLike, *, registry: PathLike | None = None) -> tuple[KeyDestruction, Path]:
    """The receipt, and where it is kept."""
    folder = Registry(registry).folder / "destroyed"
    folder.mkdir(parents=True, exist_ok=True)  # first, so that no key goes without its receipt
    receipt = destroy(Path(key))
    file = folder / f"{receipt.destroyed_at:%Y%m%d-%H%M%S-%f}.json"
    write_if_absent(file, receipt.model_dump_json(indent=2).encode(), 0o666)
    return receipt, file


def _overdue(registry: Registry, now: datetime) -> Iterator[str]:
    for path in sorted(registry.keys.glob("*.json")):
        with suppress(InputError, OSError):
            yield from [str(path)] * (OriginalKey.read(path).expires <= now)
