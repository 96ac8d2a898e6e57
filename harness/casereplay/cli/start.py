"""`demo` and `init`."""

from pathlib import Path
from typing import Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown


def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, a new folder here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Take an invented lender through the whole story."""
    from casereplay.cli import results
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
            results.tell_build(result, "   ")
        elif isinstance(result, Imported):
            results.tell_import(result, "   ")
        else:
            results.tell_verdict(result, "   ")
        say()
    say(f"The study, its reports and the filled workbook are in {shown(home)}.")
    return say(f"Next: open {shown(story[1].file)} to see why the first agent failed.")


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="By default, this folder.", show_default=False)
    ] = Path(),
    example: Annotated[str, typer.Option(metavar="NAME", help="The example to copy.")] = "lender",
    as_json: AsJson = False,
) -> None:
    """Start a study from an example. It overwrites nothing."""
    study = casereplay.init(folder, example=example)
    if as_json:
        return emit({"study": str(study.file), "example": example})
    say(f"Wrote the {example} example, whose data is invented. The study is {shown(study.file)}.")
    agent, elsewhere = next(iter(study.load().settings.agents)), None if folder == Path() else folder
    return say(f"Next: {command('run', agent, study=elsewhere)}, or edit the study to name your own exports.")
