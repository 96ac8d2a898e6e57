"""Finds the header of a table that people may have put a title above."""

import re
from collections.abc import Collection, Sequence

from casereplay.model.errors import InputError
from casereplay.study.load import fold

HEADER_SEARCH_ROWS = 30
Rows = Sequence[Sequence[str]]
_NUMBER_OR_TIME = re.compile(r"\W*\d[\d\WTZ]*")


def count_wanted(row: Sequence[str], wanted: Collection[str]) -> int:
    """Returns how many of the study's column names the row has."""
    return len(set(map(fold, wanted)).intersection(map(fold, row)))


def is_number_or_time(cell: str) -> bool:
    return _NUMBER_OR_TIME.fullmatch(cell) is not None


def likeliest_header(rows: Rows, wanted: Collection[str]) -> int:
    """Returns the index of the first wide row among those that have most of the wanted names."""
    widest = max(map(_filled, rows))
    ranks = [(count_wanted(row, wanted), _filled(row) > widest / 2) for row in rows]
    return ranks.index(max(ranks))


def find_header(rows: Rows, wanted: Collection[str], file: str, declared: int | None) -> int:
    """Returns the index of the header among a table's first rows, and refuses if two rows could be it."""
    if declared is not None:
        if declared > len(rows) or not _filled(rows[declared - 1]):
            raise InputError(f"{file}, row {declared}: this row is empty.", "Correct `header_row`, beside `source`.")
        return declared - 1

    index = likeliest_header(rows, wanted)
    found = count_wanted(rows[index], wanted)
    for later in range(index + 1, len(rows)):
        row = rows[later]
        if not _filled(row):
            continue
        if any(map(is_number_or_time, row)):
            break
        if count_wanted(row, wanted) < found or _filled(row) < _filled(rows[index]):
            continue
        headed_values = _headed_values(rows, later)
        is_set_apart = not _filled(rows[later - 1])
        if _filled(row) > _filled(rows[index]) and is_set_apart:
            index = later
        elif len(headed_values) > 1 or (headed_values and is_set_apart):
            if not (is_set_apart or _filled(row) > _filled(rows[index])):
                raise _two_headers(file, index, later)
            index = later

    has_title_next_to_it = index > 0 and _filled(rows[index - 1]) > 0
    if has_title_next_to_it and not found and _filled(rows[index]) < 3 and not _headed_values(rows, index):
        raise _two_headers(file, index - 1, index)
    return index


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _headed_values(rows: Rows, index: int) -> set[str]:
    """Returns the words in this row that have nothing but numbers or times below them, as a heading may."""
    headings = set()
    for column, cell in enumerate(rows[index]):
        below = [row[column] for row in rows[index + 1 :] if column < len(row) and row[column].strip()]
        if cell.strip() and not is_number_or_time(cell) and below and all(map(is_number_or_time, below)):
            headings.add(fold(cell))
    return headings


def _two_headers(file: str, first: int, second: int) -> InputError:
    problem = f"{file}: row {first + 1} or row {second + 1} could be the header."
    return InputError(problem, "Give its number as `header_row`, beside `source`, or delete the other row.")
