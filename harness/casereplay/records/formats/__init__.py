"""Lists the file formats in which exports are read.

To add a format:

1. Write a module in this package with a function that takes a `ReadRequest` and returns a `RawTable`. The simplest
   way to build one is `records.raw.from_records`, which takes a dictionary of texts for each row. Open the
   file with `system.archives.open_unpacked`, since it may be gzipped, and raise `InputError` if it is damaged.
2. Add one line to `FORMATS`.

Nothing else lists the formats. `init --from` and `build` both read files through this table.
"""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from casereplay.model.errors import InputError
from casereplay.records.raw import RawTable, ReadRequest


@dataclass(frozen=True)
class ExportFormat:
    """Says how to read one file format.

    Functions are named as `module:function` and imported on first use, because some of their libraries load slowly.
    """

    reader: str
    """The function that takes a `ReadRequest` and returns a `RawTable`."""
    has_report_layout: bool = False
    """Whether a title or a footer may surround the table, so that `header_row` and `footer_rows` apply."""
    sheet_lister: str | None = None
    """For a format with sheets, the function that implements `list_sheets`."""

    @property
    def has_sheets(self) -> bool:
        return self.sheet_lister is not None


DELIMITED = ExportFormat("casereplay.records.formats.delimited:read_delimited", has_report_layout=True)
WORKBOOK = ExportFormat(
    "casereplay.records.formats.workbook:read_workbook",
    has_report_layout=True,
    sheet_lister="casereplay.records.formats.sheets:sheet_visibility",
)

FORMATS: dict[str, ExportFormat] = {
    "xlsx": WORKBOOK,
    "xlsm": WORKBOOK,
    "parquet": ExportFormat("casereplay.records.formats.parquet:read_parquet"),
    "json": ExportFormat("casereplay.records.formats.jsonfile:read_json"),
    "jsonl": ExportFormat("casereplay.records.formats.jsonfile:read_json_lines"),
    "ndjson": ExportFormat("casereplay.records.formats.jsonfile:read_json_lines"),
    "xes": ExportFormat("casereplay.records.formats.xes:read_xes"),
}
"""Maps a file's ending, in lower case, to its format. A file with any other ending is delimited text, such as CSV."""


def format_of(path: Path) -> ExportFormat:
    """Returns the format that a file's ending stands for. A final `.gz` is ignored."""
    name = path.name.lower().removesuffix(".gz")
    ending = name.rpartition(".")[2]
    return FORMATS.get(ending, DELIMITED)


def read_file(request: ReadRequest) -> RawTable:
    """Reads an export with the reader of its format."""
    export_format = format_of(request.path)
    _check_settings_apply(request, export_format)
    read = resolve_name(export_format.reader)
    table: RawTable = read(request)
    return table


def list_sheets(path: Path, file: str) -> dict[str, bool]:
    """Returns the title of each sheet in a file, and whether that sheet is visible. Most formats have no sheets."""
    lister = format_of(path).sheet_lister
    if lister is None:
        return {}
    visibility: dict[str, bool] = resolve_name(lister)(path, file)
    return visibility


def _check_settings_apply(request: ReadRequest, export_format: ExportFormat) -> None:
    if request.settings.sheet is not None and not export_format.has_sheets:
        raise InputError(f"{request.file} is not a workbook, so it has no `sheet`.", "Remove that key.")
    if export_format.has_report_layout:
        return
    for key in ("header_row", "footer_rows"):
        if getattr(request.settings, key) is not None:
            raise InputError(f"{request.file} is not a workbook or CSV file, so it has no `{key}`.", "Remove that key.")
