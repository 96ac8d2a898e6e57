"""Finds the files outside `runs/` that may hold erased cases, and decides which of them may be removed.

A file is removed only if its bytes are those that casereplay wrote. Any other may hold someone's work, and is listed.
"""

import gzip
import json
import mmap
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from casereplay.bundles.archive import MANIFEST
from casereplay.bundles.own_files import OwnFile, kind_of_file
from casereplay.bundles.registry import Registry
from casereplay.case_sets.fingerprint import file_digest
from casereplay.case_sets.workspace import Study
from casereplay.case_sets.written_files import WrittenFile
from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError
from casereplay.retention.run_files import has_new_rulings
from casereplay.runs.incident_files import read_incident
from casereplay.system.output_files import is_stream
from casereplay.user_code.digests import is_installed

NEW_RULINGS = "It has rulings that were not imported. Import those that you need, and then delete it."
_SIGNED = "It is a signed certificate. Delete it unless you must keep it."
_CHANGED = "It has been changed since casereplay wrote it, so it may hold someone's work."
_UNRECORDED = "Its content was not recorded, so casereplay cannot tell whether it holds someone's work."
_GONE = "It is not there now. It may have been moved, or be on another machine."
_OF_A_COPY = "It was written from another copy of this store. Run the same command on that one."
_STREAM = "It is a terminal or a pipe, so what was written there may have been kept elsewhere."
_LOCKED = "You may not remove it."
_STORE = "It is a copy of the store, or another store with these cases. Run the same command on it."
_MOST_BYTES_READ = 64_000_000
_READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class NotReached(Frozen):
    """Something that may still hold the erased records."""

    name: str
    why: str


@dataclass(frozen=True)
class FileSearch:
    """Everything by which a file that may hold the erased records can be recognised."""

    cases: Collection[str] | None
    """The erased cases. None stands for every case."""
    tickets: Collection[str]
    identifiers: Collection[str]
    """The ids of the affected runs and the digests of the affected versions."""
    affected: Sequence[WrittenFile]
    """The logged files that may hold the records."""
    unaffected: Sequence[WrittenFile]
    """The logged files that cannot hold them."""
    written: Sequence[WrittenFile]
    """Every logged file, even one that has been removed, since its folder may hold others."""
    digests: Collection[Digest]
    """The digests of other files that casereplay wrote and people may have copied, such as reports under `runs/`."""
    imported: Collection[Digest]
    """The digest of each workbook row that has been imported."""


def find_outside_files(study: Study, search: FileSearch) -> tuple[list[Path], list[NotReached]]:
    """Gives the files to remove, and those that may hold the records but must be left."""
    sorter = _FileSorter(study, search)
    sorter.sort_existing_files()
    sorter.note_logged_files_out_of_reach()
    sorter.note_files_left_earlier()
    sorter.note_streams()
    not_reached = [NotReached(name=str(path), why=why) for path, why in sorted(sorter.left.items())]
    return list(sorter.removed), not_reached


class _FileSorter:
    """Sorts files into those to remove, and those to leave with a reason. Any other file is of no interest."""

    def __init__(self, study: Study, search: FileSearch) -> None:
        self._study = study
        self._search = search
        self._logged = {file.path: file for file in search.affected if _is_from_this_store(study, file)}
        self._removable_digests = {*search.digests, *(file.digest for file in search.affected if file.digest)}
        self._harmless_digests = {file.digest for file in search.unaffected if file.digest} - self._removable_digests
        self.removed: dict[Path, Digest | None] = {}
        self.left: dict[Path, str] = {}

    def sort_existing_files(self) -> None:
        """Looks at each logged file, and at casereplay's own files in the folders nearby."""
        written = [file for file in self._search.written if _is_from_this_store(self._study, file)]
        for path in sorted({*self._logged, *_list_nearby_files(self._study, written)}):
            kind = kind_of_file(path)
            if _is_file(path) and (kind is not None or path in self._logged):
                self._sort_file(path, kind)

    def note_logged_files_out_of_reach(self) -> None:
        """Notes each logged file that has gone without a renamed copy being found, or that another store wrote."""
        for file in self._search.affected:
            if not _is_file(file.path):
                if file.digest not in self.removed.values():
                    self.left[file.path] = _GONE
            elif file.path not in self._logged and file.path not in self.removed:
                self.left[file.path] = _OF_A_COPY

    def note_files_left_earlier(self) -> None:
        for path, why in _read_earlier_receipts(self._study):
            if path not in self.removed and file_digest(path) not in self._harmless_digests:
                self.left.setdefault(path, why)

    def note_streams(self) -> None:
        for file in self._search.affected:
            if is_stream(file.path):
                self.left[file.path] = _STREAM

    def _sort_file(self, path: Path, kind: OwnFile | None) -> None:
        content_digest = file_digest(path)
        if content_digest in self._removable_digests and not path.is_symlink():
            if os.access(path.parent, os.W_OK):
                self.removed[path] = content_digest
            else:
                self.left[path] = _LOCKED
            return
        if content_digest in self._harmless_digests:
            return
        if path in self._logged or _may_hold_records(path, kind, self._search):
            self.left[path] = _explain_why_left(path, kind, self._logged.get(path), self._search)


def _is_file(path: Path | str) -> bool:
    """Unlike `Path.is_file`, this never raises an error, not even for a folder that may not be read."""
    return os.path.isfile(path)  # noqa: PTH113


def _read_earlier_receipts(study: Study) -> Iterator[tuple[Path, str]]:
    """Yields each file that an earlier receipt lists and that is still there, with the reason."""
    for receipt in sorted(study.outputs.glob("receipts/*.json"), reverse=True):
        with suppress(OSError, ValueError, LookupError, TypeError):  # A damaged receipt must not stop an erasure.
            for left in json.loads(receipt.read_bytes())["not_reached"]:
                path = Path(left["name"])
                if _is_file(path) and not is_stream(path):
                    yield path, left["why"]


def _is_from_this_store(study: Study, file: WrittenFile) -> bool:
    """An erasure that is rehearsed on a copy of a study must not remove the files that the original wrote."""
    return file.store is None or file.store == str(study.store_file) or not _is_file(file.store)


def _list_nearby_files(study: Study, written: Sequence[WrittenFile]) -> Iterator[Path]:
    """Yields the files among which a renamed or copied one is likely to be."""
    for folder in _find_nearby_folders(study, written):
        with suppress(OSError):
            for path in folder.iterdir():
                if not _is_part_of_store(path, study) and not path.is_symlink():
                    yield path


def _find_nearby_folders(study: Study, written: Sequence[WrittenFile]) -> set[Path]:
    """Gives the folders that were written to, the bundle registries, and all folders under the study's own."""
    folders = {file.path.parent for file in written if not is_stream(file.path)}
    registries = {Registry().folder, *(file.registry for file in written if file.registry)}
    folders.update(Registry(folder).file_of("").parent for folder in registries)
    trees = [study.outputs]
    if study.file.is_file():
        trees.append(study.file.parent)
    for tree in trees:
        for top, subfolders, _ in os.walk(tree):
            folder = Path(top)
            folders.add(folder)
            subfolders[:] = [name for name in subfolders if _is_searched(folder / name, study)]
    return folders


def _is_searched(folder: Path, study: Study) -> bool:
    with suppress(OSError):
        return folder.name != ".git" and folder != study.outputs / "runs" and not is_installed(folder)
    return False


def _is_part_of_store(path: Path, study: Study) -> bool:
    """Recognises the database, its journals and its copies from before a migration. The store erases those itself."""
    if path.parent != study.store_file.parent or not path.name.startswith(study.store_file.name):
        return False
    suffix = path.name.removeprefix(study.store_file.name)
    return suffix in ("", "-journal", "-wal", "-shm") or suffix.startswith(".schema-")


def _may_hold_records(path: Path, kind: OwnFile | None, search: FileSearch) -> bool:
    """Looks inside a file for the erased records. A file that cannot be read may hold anything."""
    try:
        if kind is OwnFile.INCIDENT:
            return search.cases is None or read_incident(path, path.name).ticket in search.tickets
        if kind is OwnFile.BUNDLE:
            return _is_bundle_of(path, search)
        return _mentions(path, [identifier.encode() for identifier in search.identifiers])
    except (InputError, LookupError, TypeError, *_READ_ERRORS):
        return True


def _is_bundle_of(path: Path, search: FileSearch) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open(MANIFEST) as member:
        subject = json.loads(member.read(_MOST_BYTES_READ))["subject"]
    if subject["kind"] == "command":
        return False
    if search.cases is None:
        return True
    erased = search.cases
    if subject["kind"] == "incident":
        erased = search.tickets
    return any(name in erased for name in (subject["id"], *subject.get("regressions", ())))


def _mentions(path: Path, identifiers: Collection[bytes]) -> bool:
    for content in _read_contents(path):
        if any(content.find(identifier) >= 0 for identifier in identifiers):
            return True
    return False


def _read_contents(path: Path) -> Iterator[bytes | mmap.mmap]:
    """Yields each member of a zip file, the expanded content of a gzip file, or else the file as it is."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[:2] == b"PK":
            with zipfile.ZipFile(file) as archive:
                for name in archive.namelist():
                    with archive.open(name) as member:
                        yield member.read(_MOST_BYTES_READ)
        elif content[:2] == b"\x1f\x8b":
            with gzip.GzipFile(fileobj=file) as unpacked:
                yield unpacked.read(_MOST_BYTES_READ)
        else:
            yield content


def _explain_why_left(path: Path, kind: OwnFile | None, logged: WrittenFile | None, search: FileSearch) -> str:
    with suppress(InputError, *_READ_ERRORS):
        if kind is OwnFile.STORE:
            return _STORE
        if kind is OwnFile.WORKBOOK and has_new_rulings(path, search.imported):
            return NEW_RULINGS
        if kind is OwnFile.CERTIFICATE and json.loads(path.read_bytes()).get("signatures"):
            return _SIGNED
    if logged and logged.digest:
        return _CHANGED
    return _UNRECORDED
