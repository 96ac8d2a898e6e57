"""Reads records whose keys are written apart from their values: in a table's header, or in a field of their own."""

import csv
import re
from collections.abc import Iterator
from itertools import groupby

from casereplay.model.base import Json
from casereplay.model.names import unique_names

_LABELS = ("key", "name", "field", "label", "type")
_HEADING = re.compile(r"[^\W\d][\w /-]{0,39}|")
_LONGEST_LINE = 10_000
_MOST_HEADING_SPACES = 3


def records_in_object(value: dict[str, Json]) -> Iterator[dict[str, Json]]:
    """Yields the records in `{"key": "surname", "value": …}` and in `{"columns": […], "rows": [[…]]}`."""
    if "value" in value:
        for label in _LABELS:
            if isinstance(value.get(label), str):
                yield {value[label]: value["value"]}
    columns = value.get("columns") or value.get("headers")
    if not isinstance(columns, list) or not all(isinstance(column, str) for column in columns):
        return
    for rows in value.values():
        if not isinstance(rows, list):
            continue
        for row in rows:
            if isinstance(row, list):
                yield dict(zip(unique_names(columns), row, strict=False))


def records_in_text(text: str) -> Iterator[dict[str, str]]:
    """Yields the rows of the CSV and Markdown tables in a text. A table is a run of lines of equal width."""
    if "\n" not in text:
        return
    lines = [line for line in text.splitlines() if len(line) < _LONGEST_LINE]
    for delimiter in "|\t;,":
        if delimiter not in text:
            continue
        rows = (_split_cells(line, delimiter) for line in lines)
        for width, table in groupby(rows, len):
            header, *body = table
            if width > 1 and all(map(_is_heading, header)):
                for row in body:
                    yield dict(zip(unique_names(header), row, strict=True))


def _split_cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter))
    return [cell.strip(" *") for cell in cells]


def _is_heading(cell: str) -> bool:
    return _HEADING.fullmatch(cell) is not None and cell.count(" ") <= _MOST_HEADING_SPACES
