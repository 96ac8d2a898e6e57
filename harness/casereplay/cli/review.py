"""`review export` and `review import`."""

from pathlib import Path
from typing import Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, RunName, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, progress_bar, say, shown, warn
from casereplay.model.words import count

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="The process owner's workbook, out and back.")


@app.command("export")
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it. It must not exist yet.")],
    run: RunName = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Write a workbook of the cases that failed a gate."""
    with progress_bar() as progress:
        exported = casereplay.export_review(casereplay.Study(study or ".", store), run, out=out, progress=progress)
    if as_json:
        return emit(exported.model_dump(mode="json"))
    say(f"Wrote {count(exported.disagreements, 'disagreement')} of run {exported.run} to {shown(out)}.")
    if not exported.disagreements:
        return say("Next: there is nothing to rule on, so read the report.")
    back = command("review", "import", str(out), study=study, store=store)
    return say(f"Next: have the process owner fill in the yellow cells, then {back}.")


@app.command("import")
def import_(
    workbook: Annotated[Path, typer.Argument(metavar="FILE", help="The filled workbook.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it and show its rulings, but store nothing.")
    ] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Store a workbook's rulings, all of them or none."""
    from casereplay.cli import results

    with progress_bar() as progress:
        imported = casereplay.import_review(
            casereplay.Study(study or ".", store), workbook, dry_run=dry_run, progress=progress
        )
    warn(imported.warnings)
    if as_json:
        return emit(results.as_json(imported))
    for ruling in imported.rulings:
        say(f"{ruling.case}: {ruling}")
    results.tell_import(imported)
    if dry_run:
        return say("Next: run the same command without --dry-run.")
    runs = {ruling.run for ruling in imported.rulings}
    score = command("score", *(runs if len(runs) == 1 else ()), study=study, store=store)
    return say(f"Next: {score} scores the stored trials on the rulings, with no rerun.")
