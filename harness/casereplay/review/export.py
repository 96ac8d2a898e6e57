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

from casereplay.answers.rulings import Kind
from casereplay.review.cells import cell_text, looks_like_a_formula
from casereplay.review.rows import CORRECT, INPUTS, REFERENCE, RULING, SHEET, WIDTHS

_GUIDE = "How to rule"
_MEANINGS = {
    Kind.STANDS: "The agreed outcome is right, and the agent is wrong. Nothing changes.",
    Kind.AGENT_IS_RIGHT: "The agent's decision becomes the agreed outcome. All its repeats must have reached it.",
    Kind.SEND_TO_PERSON: "A case like this should go to a person. The agreed outcome becomes escalate.",
    Kind.OTHER: "Neither is right. Give the right one under Correct outcome.",
    Kind.EXCLUDE: "This is no fair test. It leaves later runs, but still counts for this one.",
}
_STEPS = (
    "Each row of Disagreements is a closed case that the agent got wrong, going by the agreed outcome or a rule. "
    "Fill in the yellow cells. A row with no ruling stays open.",
    "Any ruling that changes something needs a reason and your name.",
    "Sort and filter as you like, but keep the Case and Reference columns.",
    "Save the file as .xlsx and send it back. The agent is then scored again, without being run again.",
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


def write_workbook(rows: Sequence[Mapping[str, str]], reference: str, about: str, outcomes: Sequence[str]) -> bytes:
    book = Workbook(write_only=True)
    sheet, guide = book.create_sheet(SHEET), book.create_sheet(_GUIDE)
    letters = {header: get_column_letter(n) for n, header in enumerate(WIDTHS, start=1)}
    last = max(len(rows) + 1, 2)
    for header, width in WIDTHS.items():
        sheet.column_dimensions[letters[header]].width = width
    sheet.freeze_panes = "B2"
    sheet.auto_filter.ref = f"A1:{letters[REFERENCE]}{last}"

    first_outcome = _write_guide(guide, about, outcomes)
    lists = {RULING: '"' + ",".join(Kind) + '"'}
    if outcomes:
        lists[CORRECT] = f"'{_GUIDE}'!$A${first_outcome}:$A${first_outcome + len(outcomes) - 1}"
    for header, choices in lists.items():
        # A tool may decide outcomes that no case has had yet, so that list only suggests.
        menu = DataValidation(type="list", formula1=choices, allow_blank=True, showErrorMessage=header == RULING)
        menu.error = "Choose a ruling from the list."
        menu.add(f"{letters[header]}2:{letters[header]}{last}")
        sheet.data_validations.append(menu)

    heading, prompt = (
        _Cells(sheet, "1F2A44", Font(name="Arial", size=10, bold=True, color="FFFFFF")),
        _Cells(sheet, "F4C542", Font(name="Arial", size=10, bold=True)),
    )
    given, blank = _Cells(sheet), _Cells(sheet, "FFF8DC")
    sheet.append([(prompt if header in INPUTS else heading)(header) for header in WIDTHS])
    for number, row in enumerate(rows, start=2):
        texts = {**row, REFERENCE: reference}
        sheet.row_dimensions[number].height = _height(row)
        sheet.append([blank("") if header in INPUTS else given(texts[header]) for header in WIDTHS])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _write_guide(guide: Any, about: str, outcomes: Sequence[str]) -> int:
    """Returns the row at which the list of outcomes starts."""
    guide.column_dimensions["A"].width = 28
    guide.column_dimensions["B"].width = 110
    bold, text = _Cells(guide, font=Font(name="Arial", size=10, bold=True)), _Cells(guide)
    lines = [("This workbook", about), *((f"Step {n}", step) for n, step in enumerate(_STEPS, start=1)), ()]
    lines += [*((kind.value, meaning) for kind, meaning in _MEANINGS.items()), (), ("Outcomes",)]
    for line in lines:
        guide.append([style(part) for style, part in zip((bold, text), line, strict=False)])
    for outcome in outcomes:
        guide.append([text(outcome)])
    return len(lines) + 1


def _height(row: Mapping[str, str]) -> float:
    """Set here, because a spreadsheet left to fit a long cell makes the row taller than the screen."""
    lines = (
        sum(math.ceil(len(line) / (WIDTHS[h] * 0.95)) or 1 for line in text.split("\n")) for h, text in row.items()
    )
    return min(_MOST_POINTS, max(lines) * _LINE_POINTS + 4)
