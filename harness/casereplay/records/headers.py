"""Finds the header of a table that people may have put a title above."""

import re
from collections.abc import Collection, Sequence

from casereplay.model.errors import InputError
from casereplay.study.load import fold

HEADER_SEARCH_ROWS = 30
_MAX_CELLS_IN_A_TITLE = 2
Rows = Sequence[Sequence[str]]
_NUMBER_OR_TIME = re.compile(r"\W*\d[\d\WTZ]*")


def count_wanted(row: Sequence[str], wanted: Collection[str]) -> int:
    """Returns how many of the study's column names the row has."""
    return len(set(map(fold, wanted)).intersection(map(fold, row)))


def is_number_or_time(cell: str) -> bool:
    return _NUMBER_OR_TIME.fullmatch(cell) is not None


def likeliest_header(rows: Rows, wanted: Collection[str]) -> int:
    """Returns the index of the first wide row among those that have most of the wanted names."""
    widest = max(map(_count_filled, rows))
    ranks = [(count_wanted(row, wanted), _count_filled(row) > widest / 2) for row in rows]
    return ranks.index(max(ranks))


def find_header(rows: Rows, wanted: Collection[str], file: str, declared: int | None) -> int:
    """Returns the index of the header among a table's first rows, and refuses if two rows could be it."""
    if declared is not None:
        if declared > len(rows) or not _count_filled(rows[declared - 1]):
            raise InputError(f"{file}, row {declared}: this row is empty.", "Correct `header_row`, beside `source`.")
        return declared - 1

    index = likeliest_header(rows, wanted)
    wanted_count = count_wanted(rows[index], wanted)
    index = _skip_wide_titles(rows, index, wanted, file)
    has_title_next_to_it = index > 0 and _count_filled(rows[index - 1]) > 0
    is_narrow = _count_filled(rows[index]) <= _MAX_CELLS_IN_A_TITLE
    if has_title_next_to_it and is_narrow and not wanted_count and not _headed_values(rows, index):
        raise _two_headers_error(file, index - 1, index)
    return index


def _skip_wide_titles(rows: Rows, index: int, wanted: Collection[str], file: str) -> int:
    """Returns the index of a better header below the row at `index`, or else `index`.

    A wide title looks like a header. It is recognised by a later row of words that has numbers or times below it.
    """
    wanted_count = count_wanted(rows[index], wanted)
    has_passed_records = False
    for later, row in enumerate(rows[index + 1 :], start=index + 1):
        if any(map(is_number_or_time, row)):
            has_passed_records = True
            continue
        if (
            row == rows[index]
            or count_wanted(row, wanted) < wanted_count
            or _count_filled(row) < _count_filled(rows[index])
        ):
            continue
        headed = len(_headed_values(rows, later))
        is_wider = _count_filled(row) > _count_filled(rows[index])
        is_set_apart = not _count_filled(rows[later - 1])
        if has_passed_records and not (is_set_apart and headed):
            continue
        follows_a_narrower_title = is_wider and (is_set_apart or headed > 1)
        follows_a_title_and_a_gap = is_set_apart and headed and not has_passed_records
        # With rows between them and no name to go by, the first may as well head a table that has a gap in it.
        has_rows_between = any(_count_filled(between) == _count_filled(row) for between in rows[index + 1 : later])
        is_in_doubt = not wanted_count and has_rows_between
        if follows_a_narrower_title or (follows_a_title_and_a_gap and not is_in_doubt):
            index = later
        elif headed > 1 or follows_a_title_and_a_gap:
            raise _two_headers_error(file, index, later)
    return index


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _headed_values(rows: Rows, index: int) -> set[str]:
    """Returns the words in this row that have nothing but numbers or times below them, as a heading may."""
    headings = set()
    for column, cell in enumerate(rows[index]):
        below = [row[column] for row in rows[index + 1 :] if column < len(row) and row[column].strip()]
        if cell.strip() and not is_number_or_time(cell) and below and all(map(is_number_or_time, below)):
            headings.add(fold(cell))
    return headings


def _two_headers_error(file: str, first: int, second: int) -> InputError:
    problem = f"{file}: row {first + 1} or row {second + 1} could be the header."
    return InputError(problem, "Give its number as `header_row`, beside `source`, or delete the other row.")
