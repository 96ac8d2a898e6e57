"""The files and databases of one study."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import polars as pl

from casereplay.model.base import Digest, digest
from casereplay.model.errors import InputError, Place, SourceGoneError, nearest
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted
from casereplay.records.debezium import decoded
from casereplay.records.documents import document_text
from casereplay.records.formats import format_of, read_file
from casereplay.records.formats.query import read_query
from casereplay.records.parts import check_pages, without_repeats
from casereplay.records.raw import RawTable, ReadRequest, joined
from casereplay.study.load import source_files
from casereplay.study.sources import Query, SourceSettings
from casereplay.system.archives import file_content, file_faults


class Exports:
    """What several parts of the study name is read once."""

    def __init__(self, folder: Path, zone: str, forgotten: frozenset[str] = frozenset()) -> None:
        self.folder = folder
        self.zone = zone
        self.forgotten = forgotten
        """The ids of the forgotten cases. Any table may have rows about their customers, so once there is such a case,
        nothing that a build stores beside the scenes may quote a value."""
        self.warnings: dict[str, None] = {}
        self.documents: dict[str, Digest] = {}
        self.is_protected = False
        """Whether the study has `protect`. No message then quotes a cell, since any cell may tell of a person."""
        self.arrivals: Callable[[], pl.Series] = pl.Series
        """Gives the cases' arrivals, once their source is open."""
        self._tables: dict[object, RawTable] = {}
        self._texts: dict[str, str] = {}
        self._in_warning: Callable[[str], str] = str
        self._in_documents: Callable[[str], str] = str

    def warn(self, warning: str) -> None:
        self.warnings[self._in_warning(warning)] = None

    def censor(self, in_warning: Callable[[str], str], in_documents: Callable[[str], str]) -> None:
        """Both are stored, and a quoted cell or a document's name may tell of a person. It covers earlier ones too."""
        self._in_warning, self._in_documents = in_warning, in_documents
        self.warnings = dict.fromkeys(map(in_warning, self.warnings))
        self.documents = {in_documents(name): in_documents(content) for name, content in self.documents.items()}

    def read(self, settings: SourceSettings, place: Place, wanted: Collection[str]) -> RawTable:
        source, place = settings.source, place / "source"
        if isinstance(source, Query):
            if source not in self._tables:
                try:
                    self._tables[source] = read_query(source, self.folder, place)
                except InputError as error:
                    raise SourceGoneError(str(error)) from None
            return self._tables[source]
        parts = [self._file(name, settings, place, wanted) for name in source_files(self.folder, source)]
        parts = without_repeats(parts, settings, place, self.warn)
        check_pages(parts)
        if settings.decimal is None and len({part.decimal_hint for part in parts}) > 1:
            _check_decimal_marks(parts, place)
        return decoded(parts[0] if len(parts) == 1 else joined(source, parts), settings)

    def _file(self, name: str, settings: SourceSettings, place: Place, wanted: Collection[str]) -> RawTable:
        path = self.folder / name
        # With no `sheet`, the wanted columns choose among a workbook's.
        layout = settings.encoding, settings.header_row, settings.footer_rows, settings.quotes
        key = path, layout, settings.sheet or (format_of(path).has_sheets and tuple(wanted))
        if key not in self._tables:
            with file_faults(
                f"{place}: {quoted(name)}", f"{_nearest_file(path)} The path is relative to the study file.".strip()
            ):
                self._tables[key] = read_file(ReadRequest(path, name, wanted, settings, self.warn))
        return self._tables[key]

    def path_fault(self, written: str) -> str | None:
        """Why this cannot be the path of a document."""
        try:
            path = (self.folder / _portable(written)).resolve()
            if not path.is_relative_to(self.folder.resolve()):
                return "leads out of the study's folder"
            return None if path.is_file() else "is no file"
        except (OSError, ValueError, RuntimeError):
            return "is no path"

    def document(self, written: str, known_as: str | None = None) -> str:
        """Returns a document's text. If it is `known_as` something, its own name is kept out of what is stored."""
        name = _portable(written)
        if name not in self._texts:
            content = file_content(self.folder / name, name, SizeLimit.DOCUMENT)
            stored_name = digest(name) if known_as else name
            self.documents[self._in_documents(stored_name)] = self._in_documents(digest(content))
            doubt = f"{known_as} may not have been read in full, or in the right encoding."
            self._texts[name] = document_text(content, name, lambda warning: self.warn(doubt if known_as else warning))
        return self._texts[name]


def _check_decimal_marks(parts: list[RawTable], place: Place) -> None:
    """Where only some parts have semicolons, one part's numbers say nothing about the 1.234 in another."""
    for part in parts:
        for cells in part.cells.iter_columns():
            rows = cells.str.contains(r"^\W*[1-9][0-9]{0,2}[.,][0-9]{3}\W*$").arg_true()
            if len(rows):
                raise InputError(
                    f"{part.row(rows[0])}, column {cells.name}: the number may have a decimal or a thousands mark, "
                    "since only some parts of the export have semicolons.",
                    f'Export the parts alike, or add `decimal: "."` or `decimal: ","` beside `source` in {place}.',
                )


def _nearest_file(path: Path) -> str:
    with suppress(OSError):  # such as a name that is too long
        if not path.exists() and (near := sorted(file.name for file in path.parent.glob("*") if file.is_file())):
            return nearest(path.name, near)
    return ""


def _portable(written: str) -> str:
    return written.strip().replace("\\", "/")
