"""`demo` and `init`."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown, warn


def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="By default, a new folder here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Take an invented lender through the whole story."""
    from casereplay.case_sets.build import Build
    from casereplay.cli import changes, results
    from casereplay.review.workbook_import import RulingsImport

    with progress_bar() as progress:
        story = casereplay.demo(folder, progress=progress)
    home = story[0].file.parent
    if as_json:
        told = [
            {"telling": s.telling, "file": str(s.file.resolve()), "result": results.as_json(s.result)} for s in story
        ]
        return emit({"study": str(story[0].file), "steps": told})
    for number, (telling, result, _) in enumerate(story, start=1):
        paragraph(telling, f"{number}. ")
        if isinstance(result, Build):
            changes.tell_build(result, "   ")
        elif isinstance(result, RulingsImport):
            changes.tell_import(result, "   ")
        else:
            results.tell_verdict(result, "   ")
        say()
    say(f"The study, its reports and the filled workbook are in {shown(home)}.")
    return say(f"Next: open {shown(story[1].file)} to see why the first agent failed.")


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="By default, this folder.", show_default=False)
    ] = Path(),
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="lender (the default), insurer, desk or frameworks.")
    ] = None,
    exports: Annotated[
        list[Path] | None, typer.Option("--from", metavar="FILE...", help="Exports to draft from.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="With --from: the zone of their times.")] = None,
    cases: Annotated[Path | None, typer.Option(metavar="FILE", help="With --from: the file of cases.")] = None,
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="With --from: a case's id.")] = None,
    arrived: Annotated[str | None, typer.Option(metavar="COLUMN", help="With --from: when a case arrived.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="COLUMN", help="With --from: what was decided.")] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format", metavar="COLUMN=LAYOUT", help="With --from: how dates are written, as in date=%y%m%d."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a study from an example, or draft one from exports. It overwrites nothing."""
    if exports and example:
        raise casereplay.InputError("--example and --from are two ways to start.", "Give one.")
    if not exports and any([timezone, cases, id_column, arrived, outcome, formats]):
        raise casereplay.InputError(
            "--timezone, --cases, --id, --arrived, --outcome and --format go with --from.",
            "Name the exports after --from.",
        )
    elsewhere = None if folder == Path() else folder
    warnings: list[str] = []
    if exports:
        can_ask = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
        with ExitStack() as bar:
            study = casereplay.draft(
                exports,
                folder,
                timezone=timezone,
                cases=cases,
                id=id_column,
                arrived=arrived,
                outcome=outcome,
                formats=_layouts(formats or []),
                ask=partial(_ask, bar) if can_ask else None,
                warn=warnings.append,
                progress=bar.enter_context(progress_bar()),
            )
        told = f"Drafted {shown(study.file)}, with a starter agent and a JSON Schema for editors."
        step = f"read its comments and correct its guesses, then {command('audit', study=elsewhere)}"
    else:
        study = casereplay.init(folder, example=(example := example or "lender"))
        told = f"Wrote the {example} example, whose data is invented. The study is {shown(study.file)}."
        name, agent = next(iter(study.load().settings.agents.items()))
        step = command("run", name, study=elsewhere)
        if not agent.python:
            step = f"do the set-up at the top of that file, then {step}"
    warn(warnings)
    if as_json:
        return emit({"study": str(study.file), "example": example, "warnings": warnings})
    return say(f"{told}\nNext: {step}.")


def _layouts(formats: list[str]) -> dict[str, str]:
    layouts = {}
    for given in formats:
        column, _, layout = given.rpartition("=")
        if not column or not layout:
            raise casereplay.InputError(f"--format {given} is not COLUMN=LAYOUT.", "Write it like date=%y%m%d.")
        layouts[column] = layout
    return layouts


def _ask(bar: ExitStack, question: str, answers: Sequence[str]) -> int:
    """Asks which answer is right, and returns its index."""
    bar.close()  # The progress bar would draw over the question.
    say(question)
    for number, answer in enumerate(answers, start=1):
        paragraph(answer, f"  {number}. ")
    while True:
        chosen: int = typer.prompt("Number", default=1, type=int)
        if 1 <= chosen <= len(answers):
            return chosen - 1
        say(f"Give a number from 1 to {len(answers)}.")


def spread_from(words: list[str]) -> list[str]:
    """Lets `--from` take several files, which typer's options cannot: `--from a b` becomes `--from a --from b`."""
    spread: list[str] = []
    for word in words:
        more = spread[-2:-1] == ["--from"] and not word.startswith("-") and not Path(word).is_dir()
        spread += ["--from", word] if more else [word]
    return spread
