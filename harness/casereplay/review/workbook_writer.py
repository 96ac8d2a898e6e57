"""Writes the process owner's workbook."""

import io
import math
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from casereplay.answers.rulings import RulingKind
from casereplay.model.workbook_columns import (
    CASE,
    CONTRADICTIONS,
    CORRECT,
    FOR,
    GROUP,
    INPUTS,
    OWNER,
    READ,
    REFERENCE,
    RULED,
    RULING,
    SHEET,
    SPOT_CHECKS,
    STATUS,
    VALUES,
    WIDTHS,
    Reference,
)
from casereplay.review import contradictions
from casereplay.review.cells import cell_text, looks_like_a_formula
from casereplay.review.rows import Rows, WorkbookContents

_FACT_WIDTH, _NARROWEST = 20, 8
_GUIDE = "How to rule"
_MEANINGS = {
    RulingKind.STANDS: "The agreed outcome is right. Nothing changes.",
    RulingKind.AGENT_IS_RIGHT: "The agent's decision becomes the agreed outcome. All its repeats must have reached it.",
    RulingKind.EITHER: "The agreed outcome stays, and the agent's decision passes too.",
    RulingKind.SEND_TO_PERSON: "A case like this should go to a person.",
    RulingKind.OTHER: f"Neither is right. Give the right one under {CORRECT}, or the right amount under {VALUES}.",
    RulingKind.EXCLUDE: "This is no fair test. It leaves later runs, but still counts for this one.",
}
_STEPS = (
    f"Each row of {SHEET} is a closed case that the agent got wrong. Read it from left to right, and fill in the "
    "yellow cells. Rows for the Engineer need no ruling, and a row with none stays open.",
    f"{SPOT_CHECKS} has cases where the agent and the handler agreed. Both can be wrong, so rule on those too.",
    "Give your name on each ruling, and a reason if it changes anything.",
    f"To correct an amount or a date, write it under {VALUES}: 41.90, or amount: 41.90 where there are several.",
    f"Sort and filter as you like, but keep the {CASE} and {REFERENCE} columns. Save the file and send it back.",
    f"{CONTRADICTIONS} is only to read: it has past cases with the same facts and different outcomes.",
)
_LINE = Side(style="thin", color="C9CED6")
_LINE_POINTS, _MOST_POINTS = 13.5, 300


class _Cells:
    """Makes text cells. Copying a finished style is many times quicker than setting its parts."""

    def __init__(self, sheet: Any, fill: str | None = None, font: Font | None = None) -> None:
        self._sheet = sheet
        self._model: Any = WriteOnlyCell(sheet)
        self._model.number_format = "@"  # what the owner types stays text too
        self._model.alignment = Alignment(wrap_text=True, vertical="top")
        self._model.border = Border(_LINE, _LINE, _LINE, _LINE)
        self._model.font = font or Font(name="Arial", size=10)
        if fill:
            self._model.fill = PatternFill("solid", start_color=fill)

    def __call__(self, text: str) -> Cell:
        cell: Any = WriteOnlyCell(self._sheet, cell_text(text) or None)
        cell._style = copy(self._model._style)
        if text:
            cell.data_type = "s"
            if looks_like_a_formula(text):
                cell.quotePrefix = True  # so that it stays text when the cell is edited
            if len(text) > 255:
                cell.number_format = "General"  # older Excel shows a long cell in the text format as ####
        made: Cell = cell
        return made


def write_workbook(contents: WorkbookContents, reference: Reference, about: str, outcomes: Sequence[str]) -> bytes:
    book = Workbook(write_only=True)
    sheets = {name: book.create_sheet(name) for name in (SHEET, SPOT_CHECKS, CONTRADICTIONS, _GUIDE)}
    widths: dict[str, int] = {}
    for header, width in WIDTHS.items():
        widths |= dict.fromkeys(contents.facts, _FACT_WIDTH) if header == READ and contents.facts else {header: width}
    spot_widths = {header: width for header, width in widths.items() if header not in (FOR, GROUP, "What failed")}
    left = [_left(SHEET, widths, contents.disagreements), _left(SPOT_CHECKS, spot_widths, contents.spot_checks)]
    first = _write_guide(sheets[_GUIDE], about, left, outcomes)
    menus = {RULING: '"' + ",".join(RulingKind) + '"'}
    if outcomes:
        menus[CORRECT] = f"'{_GUIDE}'!$A${first}:$A${first + len(outcomes) - 1}"
    _write(sheets[SHEET], widths, contents.disagreements, menus, str(reference))
    _write(sheets[SPOT_CHECKS], spot_widths, contents.spot_checks, menus, str(reference._replace(spot_check=True)))
    _write(sheets[CONTRADICTIONS], contradictions.WIDTHS, contents.contradictions, {}, "")
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _range(header: str, widths: Mapping[str, int], rows: Rows) -> str:
    letter = get_column_letter(list(widths).index(header) + 1)
    return f"{letter}2:{letter}{max(len(rows) + 1, 2)}"


def _left(sheet: str, widths: Mapping[str, int], rows: Rows) -> str:
    """A formula for the owner's rows that still lack a ruling."""
    tests = {RULING: '=""', STATUS: f'<>"{RULED}"', CASE: '<>""'} | ({FOR: f'="{OWNER}"'} if FOR in widths else {})
    return "=SUMPRODUCT(" + "*".join(f"('{sheet}'!{_range(h, widths, rows)}{test})" for h, test in tests.items()) + ")"


def _write(sheet: Any, widths: Mapping[str, int], rows: Rows, menus: Mapping[str, str], reference: str) -> None:
    # As narrow as their contents allow, so that a case and its ruling are on the screen together.
    widths = {h: w if h in (*INPUTS, REFERENCE) else min(w, _needed(h, rows)) for h, w in widths.items()}
    sheet.sheet_view.zoomScale = 85
    for number, width in enumerate(widths.values(), start=1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(widths))}{max(len(rows) + 1, 2)}"
    for header, choices in menus.items():
        # A tool may decide outcomes that no case has had yet, so that list only suggests.
        menu = DataValidation(type="list", formula1=choices, allow_blank=True, showErrorMessage=header == RULING)
        menu.error = "Choose a ruling from the list."
        menu.add(_range(header, widths, rows))
        sheet.data_validations.append(menu)
    heading = _Cells(sheet, "1F2A44", Font(name="Arial", size=10, bold=True, color="FFFFFF"))
    prompt = _Cells(sheet, "F4C542", Font(name="Arial", size=10, bold=True))
    given, settled, blank = _Cells(sheet), _Cells(sheet, "ECEEF2"), _Cells(sheet, "FFF8DC")
    sheet.row_dimensions[1].height = 3 * _LINE_POINTS + 4
    sheet.append([(prompt if header in INPUTS else heading)(header) for header in widths])
    for number, row in enumerate(rows, start=2):
        texts, style = {**row, REFERENCE: reference}, settled if row.get(STATUS) == RULED else given
        sheet.row_dimensions[number].height = _height(row, widths)
        sheet.append([blank("") if header in INPUTS else style(texts[header]) for header in widths])


def _write_guide(guide: Any, about: str, left: Sequence[str], outcomes: Sequence[str]) -> int:
    """Returns the row at which the list of outcomes starts."""
    guide.column_dimensions["A"].width = 28
    guide.column_dimensions["B"].width = 90
    bold, text = _Cells(guide, font=Font(name="Arial", size=10, bold=True)), _Cells(guide)
    for title, formula in zip(("Disagreements left for you", "Spot checks left"), left, strict=True):
        figure = WriteOnlyCell(guide, formula)
        figure.font, figure.alignment = Font(name="Arial", size=12, bold=True), Alignment(horizontal="left")
        guide.append([bold(title), figure])
    lines = [("This workbook", about), *((f"Step {n}", step) for n, step in enumerate(_STEPS, start=1)), ()]
    lines += [*((kind.value, meaning) for kind, meaning in _MEANINGS.items()), (), ("Outcomes",)]
    for line in lines:
        guide.append([style(part) for style, part in zip((bold, text), line, strict=False)])
    for outcome in outcomes:
        guide.append([text(outcome)])
    return len(left) + len(lines) + 1


def _needed(header: str, rows: Rows) -> int:
    lines = (line for row in rows for line in row[header].split("\n"))
    return max(_NARROWEST, *(len(word) + 2 for word in header.split()), max(map(len, lines), default=0) + 2)


def _height(row: Mapping[str, str], widths: Mapping[str, int]) -> float:
    """Set here, because a spreadsheet left to fit a long cell makes the row taller than the screen."""
    lines = (
        sum(math.ceil(len(line) / (w * 0.9)) or 1 for line in row.get(h, "").split("\n")) for h, w in widths.items()
    )
    return min(_MOST_POINTS, max(lines) * _LINE_POINTS + 4)
