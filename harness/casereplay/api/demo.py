"""`demo`: the lender example, taken through the whole story by the same workflows that users call."""

import io
import shutil
from collections.abc import Iterator
from itertools import count as numbers
from pathlib import Path
from typing import NamedTuple

from openpyxl import load_workbook

from casereplay.answers.rulings import RulingKind
from casereplay.api.init import init
from casereplay.api.run import run
from casereplay.api.score import Result, score
from casereplay.case_sets.build import Build, build
from casereplay.case_sets.workspace import STATE_FOLDER, PathLike, Study
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.model.workbook_columns import REASON, REVIEWER, RULING, SHEET
from casereplay.review.workbook_import import RulingsImport, import_review
from casereplay.system.output_files import write_new

_WORKBOOK = "rulings.xlsx"
_FILLED = {
    RULING: RulingKind.SEND_TO_PERSON.value,
    REASON: "Paid every four weeks, so the pay day drifts. A person should decide these.",
    REVIEWER: "Demo script",
}


class DemoStep(NamedTuple):
    telling: str
    result: Build | Result | RulingsImport
    file: Path
    """What the step left in the folder."""


def demo(folder: PathLike | None = None, *, progress: Progress = silent) -> list[DemoStep]:
    """Writes the lender example to the folder, by default a new one here, and takes it through the story."""
    return list(_steps(folder, progress))


def _steps(folder: PathLike | None, progress: Progress) -> Iterator[DemoStep]:
    spare = (Path("casereplay-demo" + (f"-{n}" if n > 1 else "")) for n in numbers(1))
    home = Path(folder).expanduser() if folder else next(path for path in spare if not path.exists())
    if any((home / name).exists() for name in (STATE_FOLDER, "reports", _WORKBOOK)):
        raise InputError(
            f"{home.resolve()} already holds a study's results.", "Name a new folder. Nothing was written."
        )
    study = Study(init(home).file, home / STATE_FOLDER)  # never a store that the environment names

    def told(telling: str, result: Result, name: str) -> DemoStep:
        (home / "reports").mkdir(exist_ok=True)
        return DemoStep(telling, result, Path(shutil.copy(result.report, home / "reports" / name)))

    built = build(study, progress=progress)
    yield DemoStep("An invented lender's closed requests to move a payment date become a case set.", built, study.file)
    first = run(study, "first", progress=progress)
    yield told("The first scripted agent never reads a loan's earlier changes.", first, "1-first.html")
    second = run(study, "second", progress=progress)
    yield told(
        "The second scripted agent reads them. It disagrees only where handlers made exceptions.",
        second,
        "2-second.html",
    )
    write_new(home / _WORKBOOK, _fill(second.review))
    imported = import_review(study, home / _WORKBOOK, progress=progress)
    yield DemoStep(
        "A script fills in the workbook as a process owner would: such cases go to a person.",
        imported,
        home / _WORKBOOK,
    )
    rescored = score(study, second.run, progress=progress)
    yield told(
        "The second agent's stored trials are scored on the rulings, with no rerun.", rescored, "3-second-ruled.html"
    )
    third = run(study, "third", progress=progress)
    yield told("The third scripted agent follows the ruling.", third, "4-third.html")


def _fill(blank: Path) -> bytes:
    book = load_workbook(blank)
    header, *rows = book[SHEET].iter_rows()
    for row in rows:
        for heading, cell in zip(header, row, strict=True):
            if heading.value in _FILLED:
                cell.value = _FILLED[str(heading.value)]
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
