"""Records whose keys stand apart from their values: in a header, or in a field of their own."""

import csv
import re
from collections.abc import Iterator
from itertools import groupby

from casereplay.model.base import Json
from casereplay.model.names import unique_names

_LABELS = ("key", "name", "field", "label", "type")
_HEADING = re.compile(r"[^\W\d][\w /-]{0,39}|")
_LONGEST_LINE = 10_000


def records_in_object(value: dict[str, Json]) -> Iterator[dict[str, Json]]:
    """`{"key": "surname", "value": …}`, and `{"columns": […], "rows": [[…]]}`."""
    if "value" in value:
        yield from ({value[label]: value["value"]} for label in _LABELS if isinstance(value.get(label), str))
    columns = value.get("columns") or value.get("headers")
    if isinstance(columns, list) and all(isinstance(column, str) for column in columns):
        rows = (row for rows in value.values() if isinstance(rows, list) for row in rows if isinstance(row, list))
        yield from (dict(zip(unique_names(columns), row, strict=False)) for row in rows)


def records_in_text(text: str) -> Iterator[dict[str, str]]:
    """The rows of CSV and of Markdown's tables."""
    lines = [line for line in text.splitlines() if len(line) < _LONGEST_LINE] if "\n" in text else []
    for mark in (mark for mark in "|\t;," if mark in text):
        rows = ([cell.strip(" *") for cell in next(csv.reader([line], delimiter=mark))] for line in lines)
        for width, run in groupby(rows, len):
            header, *rest = run
            if width > 1 and all(_HEADING.fullmatch(cell) and cell.count(" ") < 4 for cell in header):
                yield from (dict(zip(unique_names(header), row, strict=True)) for row in rest)
