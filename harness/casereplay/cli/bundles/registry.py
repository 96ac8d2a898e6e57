"""The commands that use the registry: `bundle alias`, `bundle stats` and `bundle destroy-key`."""

from pathlib import Path
from typing import Annotated

import typer

import casereplay
from casereplay.cli.bundles.options import RegistryOption
from casereplay.cli.bundles.output import finish
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command, emit, say, table
from casereplay.model.words import percent

_NO_DATA = "none yet"


def alias(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The alias. Leave it out to list every alias.")
    ] = None,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="The bundle. Leave it out to show the alias's history.")
    ] = None,
    generation: Annotated[
        int, typer.Option(metavar="N", help="The generation that the alias is at now, or 0 for a new alias.")
    ] = 0,
    back: Annotated[bool, typer.Option("--back", help="Move the alias back to its previous bundle.")] = False,
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Point a name at a verified bundle, unless someone else has moved that name in the meantime."""
    from casereplay.bundles.commands.registry import aliases, move_alias

    if back and (file is not None or name is None):
        raise casereplay.InputError("--back takes a name and no file.", "Give only the name, or leave out --back.")
    if name is not None and (back or file is not None):
        move = move_alias(name, file, generation, registry=registry)
        why = move.why
        if move.alias and not why:
            why = f"@{name} now names {move.alias.digest}, at generation {move.alias.generation}."
        finish(move, success="MOVED", as_json=as_json, why=why)

    entries = aliases(name, registry=registry)
    if as_json:
        emit({"aliases": [entry.model_dump(mode="json") for entry in entries]})
    elif entries:
        rows = [[entry.name, str(entry.generation), f"{entry.at:%Y-%m-%d %H:%M}", entry.digest] for entry in entries]
        table(["name", "generation", "moved (UTC)", "bundle"], rows)
    else:
        say("There is no alias yet.")


def stats(
    days: Annotated[int | None, typer.Option(metavar="N", help="Count only the last N days.")] = None,
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Show how often bundles were collected and reproduced, and how long they took to rebuild."""
    from casereplay.bundles.commands.registry import stats

    result = stats(days=days, registry=registry)
    if as_json:
        emit(result.model_dump(mode="json"))
        return
    rebuild_time = _NO_DATA
    if result.rebuild_seconds_p95 is not None:
        rebuild_time = f"{result.rebuild_seconds_p95:.2f} s"
    rows = {
        "collected": _format_rate(result.collection_rate, result.collections),
        "reproduced": _format_rate(result.reproduction_rate, result.replays),
        "missing inputs": f"{result.missing_inputs:,}",
        "redaction refusals": f"{result.redaction_refusals:,}",
        "rebuild time, 95th percentile": rebuild_time,
    }
    table(["measure", "value"], rows.items())
    for key in result.keys_past_expiry:
        say(f"A key has expired. Destroy it with {command('bundle', 'destroy-key', key)}.")


def _format_rate(rate: float | None, total: int) -> str:
    if rate is None:
        return _NO_DATA
    return f"{percent(rate)} of {total:,}"


def destroy_key(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The key file that `bundle create` named.")],
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Destroy the key to an encrypted original, and keep a receipt."""
    from casereplay.bundles.commands.registry import destroy_key

    receipt, file = destroy_key(key, registry=registry)
    if as_json:
        emit(receipt.model_dump(mode="json") | {"receipt": str(file)})
        return
    say(f"Destroyed key {receipt.key_id}, of the bundle {receipt.bundle}. Any copy of it must be destroyed too.")
    say(f"The receipt is {file}.")
