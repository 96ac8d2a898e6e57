"""Removes the reports and workbooks under `runs/` that may hold erased cases."""

import io
import re
import secrets
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError
from casereplay.model.workbook_columns import CASE, INPUTS, REFERENCE, RULING
from casereplay.review.entries import read_entries
from casereplay.review.interpret import entry_digest
from casereplay.study.load import fold
from casereplay.system.archives import office_file
from casereplay.system.output_files import write_new

_OURS = re.compile(r"\.?report-v(\d+)\.html(\.[0-9a-f]{8})?|\.?review-v(\d+)-.*\.xlsx(\.[0-9a-f]{8})?")
_KEPT = "-rulings-"


class RemovedFiles(Frozen):
    removed: tuple[Path, ...]
    """Whole, since a summary or another case's row can quote a case too. `score` writes them again."""
    filled_in: tuple[Path, ...]
    """Those of them in which someone had typed rulings."""
    rulings_kept: dict[Path, Path]
    """For each of those, the workbook that takes its place, with what was typed for other cases and nothing else."""
    left: tuple[Path, ...]
    """Files under `runs/` that casereplay did not write or cannot read, or whose rulings a purge would lose."""


def find_files(
    outputs: Path, runs: Iterable[str], since: int, cases: Collection[str] | None, imported: Collection[Digest]
) -> RemovedFiles:
    """`since` is the first version that had any of the cases. None stands for every case.

    `imported` has the digest of each workbook row that has been imported.
    """
    removed, filled, left, kept = [], [], [], {}
    for path in sorted(path for run in runs for path in (outputs / "runs" / run).rglob("*") if path.is_file()):
        if not (name := _OURS.fullmatch(path.name)) or path.is_symlink():
            left.append(path)
        elif int(name[1] or name[3]) >= since:
            try:
                sheets = _typed(path) if path.suffix == ".xlsx" else {}
            except InputError:
                left.append(path)
                continue
            if sheets and cases is None and has_new_rulings(path, imported):
                left.append(path)
                continue
            removed.append(path)
            filled += [path] * bool(sheets)
            if cases is not None and _without(sheets, cases):
                kept[path] = path.with_stem(f"{path.stem.partition(_KEPT)[0]}{_KEPT}{secrets.token_hex(2)}")
    return RemovedFiles(removed=tuple(removed), filled_in=tuple(filled), rulings_kept=kept, left=tuple(left))


def has_new_rulings(path: Path, imported: Collection[Digest]) -> bool:
    """Whether a workbook has a filled row that has not been imported. One that cannot be read may have."""
    try:
        entries = read_entries(path)
    except InputError:
        return True
    filled = [entry for entry in entries if entry.ruling or entry.correct or entry.values or entry.reason]
    return any(entry_digest(entry) not in imported for entry in filled)


def sweep(files: RemovedFiles, cases: Collection[str]) -> None:
    for path in files.removed:
        if path in files.rulings_kept:
            write_new(files.rulings_kept[path], _workbook(_without(_typed(path), cases)))
        try:
            path.unlink(missing_ok=True)
        except OSError as fault:
            mend = "Close it if it is open in another program, and run the command again. The database is as it was."
            raise InputError(f"{path} cannot be removed: {fault.strerror}.", mend) from None


def _typed(path: Path) -> dict[str, list[list[Any]]]:
    """For each sheet that takes rulings, the columns that import reads: their headers, then each row that is filled."""
    from openpyxl import load_workbook  # slow to import

    content = path.read_bytes()
    sheets: dict[str, list[list[Any]]] = {}
    with office_file(content, path.name, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles, which are not read
        book = load_workbook(io.BytesIO(content))
    for sheet in book.worksheets:
        rows = sheet.iter_rows(values_only=True)
        headers = ([fold(str(cell).strip()) for cell in row] for row in rows)
        header = next((row for row in headers if {fold(CASE), fold(RULING)} <= {*row}), [])
        at = {name: header.index(fold(name)) for name in (CASE, *INPUTS, REFERENCE) if fold(name) in header}
        typed = [row for row in rows if any(row[at[name]] is not None for name in INPUTS if name in at)]
        if at:
            sheets[sheet.title] = [list(at), *([row[n] for n in at.values()] for row in typed)]
    return _without(sheets, ())


def _without(sheets: dict[str, list[list[Any]]], cases: Collection[str]) -> dict[str, list[list[Any]]]:
    """Empty if no filled row is left."""
    left = {
        title: [header, *(row for row in rows if str(row[0]).strip() not in cases)]
        for title, (header, *rows) in sheets.items()
    }
    return left if any(len(rows) > 1 for rows in left.values()) else {}


def _workbook(sheets: dict[str, list[list[Any]]]) -> bytes:
    from openpyxl import Workbook

    book, content = Workbook(), io.BytesIO()
    book.remove(book.worksheets[0])
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"  # an id or a reason may start with =
    book.save(content)
    return content.getvalue()
