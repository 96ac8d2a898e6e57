"""Records in the log each file that is written outside the store, so that `forget` and `purge` can find it."""

from collections.abc import Sequence
from pathlib import Path

from casereplay.case_sets.fingerprint import file_digest
from casereplay.model.base import Digest, Frozen
from casereplay.store import casesets, log
from casereplay.store.database import Store
from casereplay.system.output_files import is_stream


class WrittenFile(Frozen):
    """The details of an `export` entry. It names one run, or one incident, or some cases."""

    path: Path
    run: str | None = None
    incident: str | None = None
    cases: tuple[str, ...] = ()
    digest: Digest | None = None
    """The digest of the bytes that were written. Earlier releases recorded none of the fields from here on."""
    store: str | None = None
    """Where the store was. It tells a copy of the store that the file is the original's."""
    version: int = 0
    """The store's latest case set version at the time. For a page drawn from a certificate, the certificate's."""
    registry: Path | None = None
    """For a bundle, the registry that may keep a copy."""


def record_file(store: Store, what: str, file: WrittenFile) -> None:
    """Logs a file that has just been written. `what` names it, as in "the workbook of run 1"."""
    path = file.path.resolve()
    # Behind /dev/stdout there may be a terminal, or a file that has other output too.
    content = None
    if path.is_file() and not is_stream(file.path):
        content = file_digest(path)
    with store.writing():
        version = file.version or casesets.last_version(store)
        facts = {"path": path, "digest": content, "store": store.name, "version": version}
        file = file.model_copy(update=facts)
        log.record(store, "export", f"Wrote {what} to {path}", file.model_dump(mode="json", exclude_defaults=True))


def written_files(entries: Sequence[log.LogEntry]) -> list[WrittenFile]:
    """Returns the files that these entries record, oldest first."""
    return [WrittenFile.model_validate(entry.details) for entry in entries if entry.kind == "export"]
