"""`review export`, `review import` and `review status`."""

from pathlib import Path
from typing import Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, RunName, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown, table, warn
from casereplay.model.words import count, listed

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
    rows = f"{count(exported.disagreements, 'disagreement')} and {count(exported.spot_checks, 'spot check')}"
    say(f"Wrote {rows} of run {exported.run} to {shown(out)}.")
    if not (exported.disagreements or exported.spot_checks):
        return say("Next: there is nothing to rule on, so read the report.")
    back = command("review", "import", str(out), study=study, store=store)
    return say(f"Next: have the process owner fill in the yellow cells, then {back}.")


@app.command("import")
def import_(
    workbook: Annotated[Path, typer.Argument(metavar="FILE", help="The filled workbook, or one sheet of it as CSV.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show its rulings and how each gate would move, but store nothing.")
    ] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Store a workbook's rulings, all of them or none."""
    from casereplay.cli import changes, results

    with progress_bar() as progress:
        imported = casereplay.import_review(
            casereplay.Study(study or ".", store), workbook, dry_run=dry_run, progress=progress
        )
    warn(imported.warnings)
    if as_json:
        return emit(results.as_json(imported))
    for ruling in imported.rulings:
        say(f"{ruling.case}: {ruling}")
    changes.tell_import(imported)
    changes.tell_effects(imported)
    if dry_run:
        return say("Next: run the same command without --dry-run.")
    runs = {ruling.run for ruling in imported.rulings}
    score = command("score", *(runs if len(runs) == 1 else ()), study=study, store=store)
    return say(f"Next: {score} scores the stored trials on the rulings, with no rerun.")


@app.command("status")
def status(run: RunName = None, study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Show what has been ruled on, by whom, and what is open."""
    with progress_bar() as progress:
        found = casereplay.review_status(casereplay.Study(study or ".", store), run, progress=progress)
    if as_json:
        return emit(found.model_dump(mode="json"))
    say(f"Ruled on: {count(found.ruled, 'case')}.")
    if found.reviewers:
        rows = (
            [name, f"{sum(kinds.values()):,}", ", ".join(f"{n:,} {k}" for k, n in kinds.items())]
            for name, kinds in found.reviewers.items()
        )
        table(["reviewer", "cases", "rulings"], rows, "  ")
    say(f"\nIn run {found.run}:")
    for title, cases in {
        "Open for the owner": found.open,
        "Of those, reopened": found.reopened,
        "For the engineer": found.for_the_engineer,
    }.items():
        paragraph(f"{title}: {f'{len(cases):,}: {listed(cases, most=5)}' if cases else 'none'}.", "- ")
    needed = f" of {found.spot_checks_needed:,}" * bool(found.spot_checks_needed)
    say(f"- Spot checks ruled on: {found.spot_checks_ruled:,}{needed}.")
    is_done = not found.open and found.spot_checks_ruled >= found.spot_checks_needed
    step = ["score", found.run] if is_done else ["review", "export", found.run, "--out", "FILE.xlsx"]
    return say(f"Next: {command(*step, study=study, store=store)}.")
