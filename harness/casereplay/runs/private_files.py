"""Lists the files that a Python agent may not open if its test is to be blind."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from casereplay.agents.plan import AgentPlan
from casereplay.case_sets.fingerprint import file_digest
from casereplay.case_sets.workspace import STATE_FOLDER
from casereplay.case_sets.written_files import written_files
from casereplay.model.base import Digest, digest
from casereplay.model.errors import InputError
from casereplay.replay.setup import DOCUMENT, FileRules
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.store import log
from casereplay.store.database import STORE_FILE, Store
from casereplay.study.load import StudyFile, source_files

_SQLITE_URL = "sqlite:///"


def file_rules(study: StudyFile, store: Store, plan: AgentPlan, since: float) -> FileRules:
    """`since` is the time at which the run began."""
    kinds = {
        DOCUMENT: document_paths(study, plan.profile.code),
        "an export": export_paths(study),
        "an incident's recording": IncidentRepository(study, store).paths(),
        "a report or a workbook": _written_for_people(store),
        "the store": _store_files(study, store),
        "the study file": [study.folder / study.place.file],
    }
    private = {_name(path, study.folder): what for what, paths in kinds.items() for path in paths}
    return FileRules(
        folder_digest=digest(bytes(study.folder.resolve())),
        private=private,
        since=since,
        case_exports=_case_exports(study),
    )


def _case_exports(study: StudyFile) -> dict[Digest, int]:
    """Other exports are left out, since an agent may well have its own copy of a table of rates."""
    source = study.settings.cases.source
    names = source_files(study.folder, source) if isinstance(source, str) else []
    files = [study.folder / name for name in names]
    return {content: file.stat().st_size for file in files if (content := file_digest(file)) and file.stat().st_size}


def _name(path: Path, folder: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def export_paths(study: StudyFile) -> Iterator[Path]:
    """Yields the files that the study reads its records from, SQLite databases included."""
    for part in study.settings.sources():
        if isinstance(part.source, str):
            # A study of incidents alone has an empty name for its cases.
            yield from (study.folder / name for name in source_files(study.folder, part.source) if name)
        elif (url := os.path.expandvars(part.source.url)).startswith(_SQLITE_URL):
            yield from _database_files(study.folder / url.removeprefix(_SQLITE_URL))


def document_paths(study: StudyFile, pinned: Collection[str]) -> list[Path]:
    """Incidents are replayed without the exports, so these may be absent or unreadable."""
    settings = study.settings
    if not (settings.cases.files or any(table.files for table in settings.tables.values())):
        return []
    from casereplay.case_sets.named_documents import private_documents  # polars is slow to import

    with suppress(InputError):
        return [study.folder / name for name in private_documents(study, pinned)]
    return []


def _written_for_people(store: Store) -> list[Path]:
    """Those that were written to a place of the user's choice, which may have been a device such as /dev/stdout."""
    paths = {file.path for file in written_files(log.entries(store)) if file.run}
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 - Path.is_file raises if it may not look


def _store_files(study: StudyFile, store: Store) -> Iterator[Path]:
    yield study.folder / STATE_FOLDER
    file = Path(store.name)
    if not file.is_absolute():  # it is the URL of a server
        return
    yield from _database_files(file)
    yield from file.parent.glob(f"{file.name}.schema-*")
    if file.name == STORE_FILE:
        yield file.parent / "runs"
        yield file.parent / "receipts"


def _database_files(file: Path) -> list[Path]:
    return [file.with_name(file.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
