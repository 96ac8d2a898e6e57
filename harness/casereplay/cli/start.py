"""`demo` and `init`."""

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
    from casereplay.cli import changes, results
    from casereplay.workflows.building import Build
    from casereplay.workflows.ruling import Imported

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
        elif isinstance(result, Imported):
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
    as_json: AsJson = False,
) -> None:
    """Start a study from an example, or draft one from exports. It overwrites nothing."""
    if (exports and example) or (timezone and not exports):
        raise casereplay.InputError(
            "--example and --from are two ways to start.", "Give one; --timezone goes with --from."
        )
    elsewhere, warnings = None if folder == Path() else folder, list[str]()
    if exports:
        with progress_bar() as progress:
            study = casereplay.draft(exports, folder, timezone=timezone, warn=warnings.append, progress=progress)
        told = f"Drafted {shown(study.file)}, with a starter agent and a JSON Schema for editors."
        step = f"read its comments and mend its guesses, then {command('audit', study=elsewhere)}"
    else:
        study = casereplay.init(folder, example=(example := example or "lender"))
        told = f"Wrote the {example} example, whose data is invented. The study is {shown(study.file)}."
        name, agent = next(iter(study.load().settings.agents.items()))
        step = "do the set-up at the top of that file, then " * (not agent.python) + command(
            "run", name, study=elsewhere
        )
    warn(warnings)
    if as_json:
        return emit({"study": str(study.file), "example": example, "warnings": warnings})
    return say(f"{told}\nNext: {step}.")


def spread_from(words: list[str]) -> list[str]:
    """Lets `--from` take several files, which typer's options cannot: `--from a b` becomes `--from a --from b`."""
    spread: list[str] = []
    for word in words:
        more = spread[-2:-1] == ["--from"] and not word.startswith("-") and not Path(word).is_dir()
        spread += ["--from", word] if more else [word]
    return spread
