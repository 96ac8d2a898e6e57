"""One file for each format of export. Each gives a `RawTable`."""

from collections.abc import Callable

from casereplay.model.errors import InputError
from casereplay.records.formats.delimited import read_delimited
from casereplay.records.formats.jsonfile import read_json, read_json_lines
from casereplay.records.formats.parquet import read_parquet
from casereplay.records.formats.workbook import read_workbook
from casereplay.records.formats.xes import read_xes
from casereplay.records.raw import RawTable, Request

_READERS: dict[str, Callable[[Request], RawTable]] = {
    "xlsx": read_workbook,
    "xlsm": read_workbook,
    "parquet": read_parquet,
    "json": read_json,
    "jsonl": read_json_lines,
    "ndjson": read_json_lines,
    "xes": read_xes,
}


def read_file(request: Request) -> RawTable:
    """By the file's ending, less any `.gz`. Any other ending is delimited text."""
    reader = _READERS.get(request.path.name.lower().removesuffix(".gz").rpartition(".")[2], read_delimited)
    if request.settings.sheet is not None and reader is not read_workbook:
        raise InputError(f"{request.file} is no workbook, so it has no `sheet`.", "Remove that key.")
    return reader(request)
