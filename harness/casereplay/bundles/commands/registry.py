"""The commands that use the registry: `bundle alias`, `bundle stats` and `bundle destroy-key`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from casereplay.bundles.archive import read_bundle_file, zip_bundle
from casereplay.bundles.commands.inspect import PathLike, load_replayable
from casereplay.bundles.errors import BundleError
from casereplay.bundles.originals import KeyDestruction, OriginalKey, destroy_key_file
from casereplay.bundles.registry import Alias, Registry, RegistryStats
from casereplay.bundles.verification import check_replayable, open_bundle
from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.system.output_files import ORDINARY, write_if_absent

_GROUP_MAY_READ = 0o640
_MAX_DAYS = 36_500


class AliasMove(Frozen):
    """The result of moving an alias."""

    status: str
    """`MOVED`; or `CONFLICT`, if the name is at another generation; or the status code of a damaged bundle."""
    why: str = ""
    alias: Alias | None = None
    """The alias as it now stands."""


def aliases(name: str | None = None, *, registry: PathLike | None = None) -> list[Alias]:
    """Returns every generation of one alias or, without a name, the latest generation of each alias."""
    bundles = Registry(registry)
    if name is None:
        return [bundles.latest(alias_name) for alias_name in bundles.alias_names()]
    bundles.latest(name)  # This raises an error for an unknown name.
    return bundles.history(name)


def move_alias(name: str, file: PathLike | None, generation: int, *, registry: PathLike | None = None) -> AliasMove:
    """Moves an alias to a bundle, but only if it is still at this generation. A new name is at generation 0.

    Without a file, it moves the alias back to the bundle that it named before.
    """
    bundles = Registry(registry)
    history = bundles.history(name)
    if len(history) == generation:
        try:
            alias = _add_generation(bundles, name, history, file)
        except BundleError as error:
            return AliasMove(status=error.code, why=error.why, alias=_last(history))
        if alias:
            return AliasMove(status="MOVED", alias=alias)
    history = bundles.history(name)
    why = f"{quoted(name)} is at generation {len(history)}, not {generation}. Check it, and then give --generation."
    return AliasMove(status="CONFLICT", why=why, alias=_last(history))


def _add_generation(registry: Registry, name: str, history: list[Alias], file: PathLike | None) -> Alias | None:
    """Returns the alias's new generation, or None if someone else moved it first."""
    if file is not None:
        bundle = load_replayable(file, registry)
        write_if_absent(registry.file_of(bundle.digest), zip_bundle(bundle), _GROUP_MAY_READ)
        digest = bundle.digest
        back_to = len(history)
    elif history and history[-1].back_to:
        earlier = history[history[-1].back_to - 1]
        digest = earlier.digest
        back_to = earlier.back_to
    else:
        raise InputError(f"{quoted(name)} has nowhere to move back to.", "Give it a bundle.")
    _check_stored_bundle(registry, digest)
    return registry.add_generation(name, after=len(history), bundle=digest, back_to=back_to)


def _check_stored_bundle(registry: Registry, digest: Digest) -> None:
    path = registry.file_of(digest)
    bundle = open_bundle(read_bundle_file(path), str(path))
    check_replayable(bundle)
    if bundle.digest != digest:
        raise BundleError("DIGEST_FAILURE", f"{path} is not the bundle that its name says it is.")


def _last(history: list[Alias]) -> Alias | None:
    if not history:
        return None
    return history[-1]


def stats(*, days: int | None = None, registry: PathLike | None = None) -> RegistryStats:
    """Returns how often bundles were collected and reproduced, in the last so many days or since the beginning."""
    now = datetime.now(UTC)
    since = None
    if days is not None:
        if not 1 <= days <= _MAX_DAYS:
            raise InputError(f"--days is {days}.", f"Give a number from 1 to {_MAX_DAYS:,}.")
        since = now - timedelta(days=days)
    bundles = Registry(registry)
    return bundles.stats(since).model_copy(update={"keys_past_expiry": tuple(_find_expired_keys(bundles, now))})


def _find_expired_keys(registry: Registry, now: datetime) -> Iterator[str]:
    for path in sorted(registry.keys.glob("*.json")):
        with suppress(InputError, OSError):
            if OriginalKey.read(path).expires <= now:
                yield str(path)


def destroy_key(key: PathLike, *, registry: PathLike | None = None) -> tuple[KeyDestruction, Path]:
    """Destroys the key to an encrypted original. Returns the receipt, and the file in which that is kept."""
    folder = Registry(registry).folder / "destroyed"
    folder.mkdir(parents=True, exist_ok=True)  # This comes first, so that no key is destroyed without a receipt.
    receipt = destroy_key_file(Path(key))
    file = folder / f"{receipt.destroyed_at:%Y%m%d-%H%M%S-%f}.json"
    write_if_absent(file, receipt.model_dump_json(indent=2).encode(), ORDINARY)
    return receipt, file
