"""One file for each format of export. Each gives a `RawTable`."""

from collections.abc import Callable

from casereplay.model.errors import InputError
from casereplay.records.formats.delimited import read_delimited
from casereplay.records.formats.jsonfile import read_json, read_json_lines
from casereplay.records.formats.parquet import read_parquet
from casereplay.records.formats.xes import read_xes
from casereplay.records.raw import RawTable, ReadRequest


def read_workbook(request: ReadRequest) -> RawTable:
    from casereplay.records.formats import workbook  # openpyxl is slow to load, and most studies do not need it.

    return workbook.read_workbook(request)


_READERS: dict[str, Callable[[ReadRequest], RawTable]] = {
    "xlsx": read_workbook,
    "xlsm": read_workbook,
    "parquet": read_parquet,
    "json": read_json,
    "jsonl": read_json_lines,
    "ndjson": read_json_lines,
    "xes": read_xes,
}


def read_file(request: ReadRequest) -> RawTable:
    """By the file's ending, less any `.gz`. Any other ending is delimited text."""
    reader = _READERS.get(request.path.name.lower().removesuffix(".gz").rpartition(".")[2], read_delimited)
    if request.settings.sheet is not None and reader is not read_workbook:
        raise InputError(f"{request.file} is no workbook, so it has no `sheet`.", "Remove that key.")
    for key in ("header_row", "footer_rows"):
        if getattr(request.settings, key) is not None and reader not in (read_workbook, read_delimited):
            raise InputError(f"{request.file} is no workbook or CSV file, so it has no `{key}`.", "Remove that key.")
    return reader(request)
