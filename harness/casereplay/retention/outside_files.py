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
_MOST_READ = 64_000_000
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class NotReached(Frozen):
    """Something that may still hold the erased records."""

    name: str
    why: str


@dataclass(frozen=True)
class FileSearch:
    """What marks a file as one that may hold the erased records."""

    cases: Collection[str] | None
    """None stands for every case."""
    tickets: Collection[str]
    marks: Collection[str]
    """The ids of the affected runs and the digests of the affected versions."""
    affected: Sequence[WrittenFile]
    unaffected: Sequence[WrittenFile]
    written: Sequence[WrittenFile]
    """Every recorded file, even one that has been removed, since its folder may hold others."""
    digests: Collection[Digest]
    """Of further content that casereplay wrote, such as the reports under `runs/`, which may have been copied."""
    imported: Collection[Digest]
    """Of each workbook row that has been imported."""


def find_outside_files(study: Study, search: FileSearch) -> tuple[list[Path], list[NotReached]]:
    """Returns the files to remove, and those to leave."""
    own = [file for file in search.affected if _is_from_here(study, file)]
    recorded = {file.path: file for file in own}
    removable = {*search.digests, *(file.digest for file in search.affected if file.digest)}
    harmless = {file.digest for file in search.unaffected if file.digest} - removable
    removed: dict[Path, Digest | None] = {}
    left: dict[Path, str] = {}
    nearby = _nearby_files(study, [file for file in search.written if _is_from_here(study, file)])
    for path in sorted({*recorded, *nearby}):
        kind = kind_of_file(path)
        if not os.path.isfile(path) or (kind is None and path not in recorded):  # noqa: PTH113 - it never raises
            continue
        content = file_digest(path)
        if content in removable and not path.is_symlink():
            if os.access(path.parent, os.W_OK):
                removed[path] = content
            else:
                left[path] = _LOCKED
        elif content not in harmless and (path in recorded or _may_hold(path, kind, search)):
            left[path] = _why_left(path, kind, recorded.get(path), search)
    for file in search.affected:
        if not os.path.isfile(file.path):  # noqa: PTH113
            if file.digest not in removed.values():
                left[file.path] = _GONE
        elif file.path not in recorded and file.path not in removed:
            left[file.path] = _OF_A_COPY
    for path, why in _left_earlier(study):
        if path not in removed and file_digest(path) not in harmless:
            left.setdefault(path, why)
    left |= dict.fromkeys((file.path for file in search.affected if is_stream(file.path)), _STREAM)
    return list(removed), [NotReached(name=str(path), why=why) for path, why in sorted(left.items())]


def _left_earlier(study: Study) -> Iterator[tuple[Path, str]]:
    """Yields each file that an earlier receipt lists and that is still there, with the reason."""
    for receipt in sorted(study.outputs.glob("receipts/*.json"), reverse=True):
        with suppress(OSError, ValueError, LookupError, TypeError):  # A damaged receipt must not stop an erasure.
            for left in json.loads(receipt.read_bytes())["not_reached"]:
                if os.path.isfile(left["name"]) and not is_stream(Path(left["name"])):  # noqa: PTH113
                    yield Path(left["name"]), left["why"]


def _is_from_here(study: Study, file: WrittenFile) -> bool:
    """To rehearse an erasure on a copy of a study must not remove the original's files."""
    return file.store is None or file.store == str(study.store_file) or not os.path.isfile(file.store)  # noqa: PTH113


def _nearby_files(study: Study, written: Sequence[WrittenFile]) -> Iterator[Path]:
    """Yields the files among which a renamed or copied one is likely to be."""
    folders = {file.path.parent for file in written if not is_stream(file.path)}
    registries = {Registry().folder, *(file.registry for file in written if file.registry)}
    folders.update(Registry(folder).file_of("").parent for folder in registries)
    trees = [study.outputs, study.file.parent] if study.file.is_file() else [study.outputs]
    for tree in trees:
        for top, below, _ in os.walk(tree):
            folder = Path(top)
            folders.add(folder)
            below[:] = [name for name in below if _is_searched(folder / name, study)]
    for folder in folders:
        with suppress(OSError):
            for path in folder.iterdir():
                is_this_store = folder == study.store_file.parent and path.name.startswith(study.store_file.name)
                if not (is_this_store and _is_kept_by_the_store(path, study)) and not path.is_symlink():
                    yield path


def _is_searched(folder: Path, study: Study) -> bool:
    with suppress(OSError):
        return folder.name != ".git" and folder != study.outputs / "runs" and not is_installed(folder)
    return False


def _is_kept_by_the_store(path: Path, study: Study) -> bool:
    """The database, its journals and its copies from before a migration are erased with the records."""
    suffix = path.name.removeprefix(study.store_file.name)
    return suffix in ("", "-journal", "-wal", "-shm") or suffix.startswith(".schema-")


def _may_hold(path: Path, kind: OwnFile | None, search: FileSearch) -> bool:
    """A file that cannot be read may hold anything."""
    try:
        if kind is OwnFile.INCIDENT:
            return search.cases is None or read_incident(path, path.name).ticket in search.tickets
        if kind is OwnFile.BUNDLE:
            return _is_bundle_of(path, search)
        return _mentions(path, [mark.encode() for mark in search.marks])
    except (InputError, LookupError, TypeError, *_UNREADABLE):
        return True


def _is_bundle_of(path: Path, search: FileSearch) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open(MANIFEST) as member:
        subject = json.loads(member.read(_MOST_READ))["subject"]
    if subject["kind"] == "command":
        return False
    if search.cases is None:
        return True
    erased = search.tickets if subject["kind"] == "incident" else search.cases
    return any(name in erased for name in (subject["id"], *subject.get("regressions", ())))


def _mentions(path: Path, marks: Collection[bytes]) -> bool:
    return any(content.find(mark) >= 0 for content in _contents(path) for mark in marks)


def _contents(path: Path) -> Iterator[bytes | mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[:2] == b"PK":
            with zipfile.ZipFile(file) as archive:
                for name in archive.namelist():
                    with archive.open(name) as member:
                        yield member.read(_MOST_READ)
        elif content[:2] == b"\x1f\x8b":
            with gzip.GzipFile(fileobj=file) as unpacked:
                yield unpacked.read(_MOST_READ)
        else:
            yield content


def _why_left(path: Path, kind: OwnFile | None, record: WrittenFile | None, search: FileSearch) -> str:
    with suppress(InputError, *_UNREADABLE):
        if kind is OwnFile.STORE:
            return _STORE
        if kind is OwnFile.WORKBOOK and has_new_rulings(path, search.imported):
            return NEW_RULINGS
        if kind is OwnFile.CERTIFICATE and json.loads(path.read_bytes()).get("signatures"):
            return _SIGNED
    return _CHANGED if record and record.digest else _UNRECORDED
