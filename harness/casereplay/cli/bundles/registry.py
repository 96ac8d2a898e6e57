"""`bundle alias`, `bundle stats` and `bundle destroy-key`."""

from pathlib import Path
from typing import Annotated

import typer

import casereplay
from casereplay.cli.bundles.output import RegistryAt, finish
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command, emit, say, table
from casereplay.model.words import percent


def alias(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="With none, every name is listed.")] = None,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="With none, the name's history is shown.")
    ] = None,
    generation: Annotated[
        int, typer.Option(metavar="N", help="The one that the name is at now; 0 for a new name.")
    ] = 0,
    back: Annotated[bool, typer.Option("--back", help="Move it back to the bundle that it had before.")] = False,
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Move a name to a verified bundle, unless someone else has moved it meanwhile."""
    from casereplay.bundles.commands import registry as keeping

    if back and (file is not None or name is None):
        raise casereplay.InputError("--back takes a name and no file.", "Leave out one or the other.")
    if name is not None and (back or file is not None):
        moved = keeping.move_alias(name, file, generation, registry=registry)
        now = moved.alias and f"@{name} is {moved.alias.digest}, at generation {moved.alias.generation}."
        return finish(moved, "MOVED", as_json, why=moved.why or now or "")
    found = keeping.aliases(name, registry=registry)
    if as_json:
        return emit({"aliases": [one.model_dump(mode="json") for one in found]})
    rows = [[one.name, str(one.generation), f"{one.at:%Y-%m-%d %H:%M}", one.digest] for one in found]
    return table(["name", "generation", "moved (UTC)", "bundle"], rows) if rows else say("There is no alias yet.")


def stats(
    days: Annotated[int | None, typer.Option(metavar="N", help="Count the last N days alone.")] = None,
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Show how often bundles were collected and reproduced, and how long they took to rebuild."""
    from casereplay.bundles.commands import registry as keeping

    found = keeping.stats(days=days, registry=registry)
    if as_json:
        return emit(found.model_dump(mode="json"))

    def rate(share: float | None, total: int) -> str:
        return "none yet" if share is None else f"{percent(share)} of {total:,}"

    p95 = found.rebuild_seconds_p95
    rows = {
        "collected": rate(found.collection_rate, found.collections),
        "reproduced": rate(found.reproduction_rate, found.replays),
        "missing inputs": f"{found.missing_inputs:,}",
        "redaction refusals": f"{found.redaction_refusals:,}",
        "rebuild time, 95th percentile": "none yet" if p95 is None else f"{p95:.2f} s",
    }
    table(["measure", "value"], rows.items())
    for key in found.keys_past_expiry:
        say(f"A key is past its expiry: {command('bundle', 'destroy-key', key)}.")
    return None


def destroy_key(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The key file that `bundle create` named.")],
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Destroy the key to an encrypted original, and keep a receipt."""
    from casereplay.bundles.commands import registry as keeping

    receipt, file = keeping.destroy_key(key, registry=registry)
    if as_json:
        return emit(receipt.model_dump(mode="json") | {"receipt": str(file)})
    say(f"Destroyed key {receipt.key_id}, of the bundle {receipt.bundle}. Any copy of it must be destroyed too.")
    return say(f"The receipt is {file}.")
