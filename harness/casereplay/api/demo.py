"""`demo` takes the lender example from its exports to a passing agent, with the same functions that users call."""

import io
import shutil
from pathlib import Path
from typing import NamedTuple

from openpyxl import load_workbook

from casereplay.answers.rulings import RulingKind
from casereplay.api.init import init
from casereplay.api.run import run
from casereplay.api.score import Result, score
from casereplay.case_sets.build import Build, build
from casereplay.case_sets.ownership import STATE_FOLDER
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.model.workbook_columns import REASON, REVIEWER, RULING, SHEET
from casereplay.review.workbook_import import RulingsImport, import_review
from casereplay.system.output_files import write_new

_DEFAULT_FOLDER = "casereplay-demo"
_REPORTS_FOLDER = "reports"
_WORKBOOK = "rulings.xlsx"
_SCRIPTED_RULING = {
    RULING: RulingKind.SEND_TO_PERSON.value,
    REASON: "Paid every four weeks, so the pay day drifts. A person should decide these.",
    REVIEWER: "Demo script",
}


class DemoStep(NamedTuple):
    """Holds the result of one step of the demo."""

    telling: str
    """The sentences that describe the step."""
    result: Build | Result | RulingsImport
    file: Path
    """The file that the step left in the folder."""


def demo(folder: PathLike | None = None, *, progress: Progress = silent) -> list[DemoStep]:
    """Writes the lender example to the folder, by default a new one here, and runs every step on it."""
    home = _choose_folder(folder)
    study = Study(init(home).file, home / STATE_FOLDER)  # The demo never uses a store that the environment names.
    steps = []

    built = build(study, progress=progress)
    description = "An invented lender's closed requests to move a payment date become a case set."
    steps.append(DemoStep(description, built, study.file))

    first = run(study, "first", progress=progress)
    description = "The first scripted agent never reads a loan's earlier changes."
    steps.append(DemoStep(description, first, _copy_report(first, home, "1-first.html")))

    second = run(study, "second", progress=progress)
    description = "The second scripted agent reads them. It disagrees only where handlers made exceptions."
    steps.append(DemoStep(description, second, _copy_report(second, home, "2-second.html")))

    workbook = home / _WORKBOOK
    write_new(workbook, _fill_in_workbook(second.review))
    imported = import_review(study, workbook, progress=progress)
    description = "A script fills in the workbook as a process owner would: such cases go to a person."
    steps.append(DemoStep(description, imported, workbook))

    rescored = score(study, second.run, progress=progress)
    description = "The second agent's stored trials are scored on the rulings, with no rerun."
    steps.append(DemoStep(description, rescored, _copy_report(rescored, home, "3-second-ruled.html")))

    third = run(study, "third", progress=progress)
    description = "The third scripted agent follows the ruling."
    steps.append(DemoStep(description, third, _copy_report(third, home, "4-third.html")))
    return steps


def _choose_folder(folder: PathLike | None) -> Path:
    if not folder:
        return _first_unused_folder()
    home = Path(folder).expanduser()
    if any((home / name).exists() for name in (STATE_FOLDER, _REPORTS_FOLDER, _WORKBOOK)):
        raise InputError(
            f"{home.resolve()} already holds a study's results.", "Name a new folder. Nothing was written."
        )
    return home


def _first_unused_folder() -> Path:
    folder = Path(_DEFAULT_FOLDER)
    number = 1
    while folder.exists():
        number += 1
        folder = Path(f"{_DEFAULT_FOLDER}-{number}")
    return folder


def _copy_report(result: Result, home: Path, name: str) -> Path:
    folder = home / _REPORTS_FOLDER
    folder.mkdir(exist_ok=True)
    return Path(shutil.copy(result.report, folder / name))


def _fill_in_workbook(blank_workbook: Path) -> bytes:
    """Returns a copy of the workbook in which every disagreement has the scripted ruling."""
    workbook = load_workbook(blank_workbook)
    header, *rows = workbook[SHEET].iter_rows()
    for row in rows:
        for heading, cell in zip(header, row, strict=True):
            if heading.value in _SCRIPTED_RULING:
                cell.value = _SCRIPTED_RULING[str(heading.value)]
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
