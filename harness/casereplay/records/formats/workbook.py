"""Reads one sheet of an Excel workbook."""

import posixpath
import re
from zipfile import ZipFile

import polars as pl
from defusedxml.ElementTree import fromstring

from casereplay.archives import office_file
from casereplay.model.errors import InputError, nearest, several
from casereplay.model.words import listed, quoted
from casereplay.records.raw import (
    HEADER_SEARCH_ROWS,
    MOST_EMPTY_CELLS,
    RawTable,
    Request,
    find_header,
    from_texts,
    note_a_title,
)
from casereplay.study.load import fold

_ERROR = re.compile(rb'<(?:\w+:)?c (?=[^>]*t="e")[^>]*?r="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?<(?:\w+:)?v>([^<]*)', re.DOTALL)
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*?r="([A-Z]+\d+)"[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_ROUNDED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: s="\d+"| t="n")*><v>(\d{16,99}|\d\.?\d*[eE]\+?(?:1[5-9]|[2-9]\d))</v>')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')


def read_workbook(request: Request) -> RawTable:
    import fastexcel

    content = request.path.read_bytes()
    with office_file(content, request.file, "an Excel workbook") as archive:
        parts = _sheet_parts(archive)
        sheets = {}
        for name in _candidates(list(parts), request):
            file = f"{request.file}, sheet {name}"
            xml = archive.read(parts[name])
            _check_extent(xml, file)
            try:
                # As texts, and from the first row: a guessed type would turn late misfits into nulls.
                sheet = fastexcel.read_excel(content).load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            except fastexcel.FastExcelError as fault:
                raise ValueError from fault
            if sheet.height:
                sheets[name] = sheet.to_polars(), xml
    headers = {name: find_header(_top(grid), request.wanted) for name, (grid, _) in sheets.items()}
    best = [name for name, (_, found) in headers.items() if found == max(found for _, found in headers.values())]
    if len(best) != 1:
        problem = f"{request.file} has the sheets {listed(map(quoted, best))}." if best else f"{request.file} is empty."
        raise InputError(problem, "Name the one to read with `sheet`, beside `source`.")
    [name] = best
    file, top = f"{request.file}, sheet {name}", headers[name][0]
    grid = _mended(*sheets[name], file)
    note_a_title(_top(grid)[:top], headers[name][1], file, request.warn)
    return from_texts(file, _top(grid)[top], grid.slice(top + 1), top + 2)


def _sheet_parts(archive: ZipFile) -> dict[str, str]:
    targets = {
        link.get("Id"): link.get("Target", "") for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    parts = {}
    for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        [target] = (targets[value] for key, value in sheet.items() if key.endswith("}id"))
        if "chartsheets/" not in target:
            parts[sheet.attrib["name"]] = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    return parts


def _candidates(names: list[str], request: Request) -> list[str]:
    if (wanted := request.settings.sheet) is None:
        return names
    if found := [name for name in names if fold(name) == fold(wanted)]:
        return found
    raise InputError(f"{request.file} has no sheet {quoted(wanted)}.", nearest(wanted, names))


def _top(grid: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in grid.head(HEADER_SEARCH_ROWS).rows()]


def _number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _filled_columns(xml: bytes) -> set[int]:
    return set(map(_number, set(re.findall(rb' r="([A-Z]{1,3})\d+"[^>]*(?<!/)>', xml))))


def _check_extent(xml: bytes, file: str) -> None:
    """The reader makes room for every cell up to the farthest, however few are filled."""
    far = [int(row) for row in re.findall(rb' r="[A-Z]{1,3}(\d{4,9})"[^>]*(?<!/)>', xml)] if len(xml) < 1e7 else [2**20]
    if far and max(far) * max(_filled_columns(xml), default=0) > max(MOST_EMPTY_CELLS, len(xml) * 10):
        raise InputError(f"{file} expands to a huge grid of empty cells.", "Delete the stray cells far from the table.")


def _mended(grid: pl.DataFrame, xml: bytes, file: str) -> pl.DataFrame:
    """Puts right what the reader loses, so that the sheet says what it would if it were saved as CSV.

    It gives null for #N/A, for a formula with no saved result and down a merged cell; a date in 1899 for a time of
    day; and invented digits for a number of more than fifteen.
    """
    if b"<f" in xml and (cells := _UNCALCULATED.findall(xml)):
        faults = [f"{file}, cell {cell.decode()}: this formula has no saved result." for cell in cells]
        raise several(faults, "Open the workbook in a spreadsheet and save it, or paste the formulas as values.")
    grid = grid.select(pl.all().str.replace("^1899-12-3[01] ", ""))
    patches = [(c, r, text.decode()) for c, r, text in (_ERROR.findall(xml) if b't="e"' in xml else ())]
    patches += [(c, r, f"{float(number):.14E}") for c, r, number in _ROUNDED.findall(xml)]
    merged = _MERGED.findall(xml)
    if not patches and not merged:
        return grid
    first, columns = min(_filled_columns(xml)), [column.to_list() for column in grid.iter_columns()]
    for letters, row, text in patches:
        columns[_number(letters) - first][int(row) - 1] = text
    for letters, top, bottom in merged:
        if 0 <= _number(letters) - first < len(columns):
            cells = columns[_number(letters) - first]
            for row in range(int(top), min(int(bottom), len(cells))):
                cells[row] = cells[row - 1]
    return pl.DataFrame([pl.Series(str(n), cells, pl.String) for n, cells in enumerate(columns)])
