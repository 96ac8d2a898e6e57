"""Finds and saves a study's incidents, which are in its store and in its exported files."""

from collections.abc import Callable
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from casereplay.model.base import Digest, digest
from casereplay.model.errors import InputError, nearest
from casereplay.model.incident import Incident
from casereplay.model.words import listed, quoted
from casereplay.store import casesets, erasure, incidents, log
from casereplay.store.database import Store
from casereplay.study.load import StudyFile

FOLDER = "incidents"
_DEFAULT_PATTERNS = (f"{FOLDER}/**/*.yaml", f"{FOLDER}/**/*.yml")
_DEFINING_FIELDS = ("recording", "from_step", "rules", "mode")
"""What was measured on an incident no longer applies once one of these fields has changed."""


class IncidentFile(NamedTuple):
    """An exported file, and the incident that it holds."""

    path: Path
    incident: Incident


def content_digest(incident: Incident) -> Digest:
    """Returns the digest of everything in an incident, apart from its link to an exported file."""
    return digest(incident.model_copy(update={"file_digest": None}).canonical())


def as_exported(incident: Incident) -> Incident:
    """Returns the incident as its file holds it. The history of the minimiser's search stays in the store."""
    minimal = incident.minimal
    if minimal:
        minimal = minimal.model_copy(update={"history": ()})
    return incident.model_copy(update={"file_digest": None, "minimal": minimal})


class IncidentRepository:
    """All the incidents of one study.

    A ticket may be both in the store and in a file. The stored revision is used if it is based on that file as it is
    now. Otherwise the file is used.
    """

    def __init__(self, study: StudyFile, store: Store) -> None:
        self.study = study
        self.store = store

    def paths(self) -> list[Path]:
        """Returns the files that the study names under `incidents`, or else those in the default folder."""
        own_patterns = self.study.settings.incidents
        paths: set[Path] = set()
        for pattern in own_patterns or _DEFAULT_PATTERNS:
            matches = glob(pattern, root_dir=self.study.folder, recursive=True)  # noqa: PTH207
            if own_patterns and not matches:
                problem = f"{quoted(pattern)} matches no file."
                raise (self.study.place / "incidents").error(problem, "Give a glob relative to the study file.")
            for match in matches:
                paths.update(path.resolve() for path in _files_at(self.study.folder / match))
        return sorted(paths)

    @cached_property
    def files(self) -> dict[str, IncidentFile]:
        """Returns the exported files by ticket. They are read once."""
        files: dict[str, IncidentFile] = {}
        for path in self.paths():
            # Most studies have no such file, and need not import the reader.
            from casereplay.runs.incident_files import read_incident

            incident = read_incident(path, self.name_of(path))
            if incident.ticket in files:
                both = f"{self.name_of(files[incident.ticket].path)} and {self.name_of(path)}"
                raise InputError(f"{both} both hold the incident {quoted(incident.ticket)}.", "Remove one.")
            files[incident.ticket] = IncidentFile(path, incident)
        return files

    def name_of(self, path: Path) -> str:
        """Returns a path as messages show it, which is relative to the study's folder where possible."""
        if path.is_relative_to(self.study.folder):
            path = path.relative_to(self.study.folder)
        return path.as_posix()

    def tickets(self) -> list[str]:
        return sorted(incidents.revisions(self.store).keys() | self.files.keys())

    def all(self) -> dict[str, Incident]:
        return {ticket: self.get(ticket) for ticket in self.tickets()}

    def get(self, ticket: str) -> Incident:
        """Returns the current version of an incident. An unknown ticket is an `InputError`."""
        stored = None
        if revision := incidents.revisions(self.store).get(ticket):
            stored = incidents.incident(self.store, ticket, revision)
        if ticket not in self.files:
            if stored is None:
                raise self.unknown_ticket_error(ticket)
            return stored
        self._refuse_forgotten(ticket)
        exported = self.files[ticket].incident
        file_digest = content_digest(exported)
        if stored and stored.file_digest == file_digest:
            return stored
        return exported.model_copy(update={"file_digest": file_digest})

    def put(self, incident: Incident, summary: str, *, erasing_earlier: bool = False, case: str | None = None) -> None:
        """Stores a new revision of an incident, and logs that.

        `summary` stays in the log for good, so it must quote nothing from the recording. `case` names the case whose
        records have just been frozen with the incident, so that `forget` can find the incident by it.
        """
        details = {"ticket": incident.ticket, "digest": incident.digest}
        with self.store.writing():
            if case:
                casesets.refuse_forgotten(self.store, [case], "Choose another case.")
                details["case"] = case
            revision = incidents.revisions(self.store).get(incident.ticket, 0) + 1
            if erasing_earlier:
                erasure.erase_incident(self.store, incident.ticket)
            incidents.add(self.store, incident, revision)
            log.record(self.store, "incident", summary, details)

    def change(
        self,
        as_read: Incident,
        edit: Callable[[Incident], Incident],
        summary: str,
        *,
        erasing_earlier: bool = False,
        case: str | None = None,
    ) -> Incident:
        """Applies `edit` to an incident, and stores the result if it differs.

        `as_read` is the incident as the command first read it. The edit is applied to the incident as it is now,
        since another command may have added to it meanwhile.
        """
        with self.store.writing():
            current = self.get(as_read.ticket)
            if any(getattr(current, name) != getattr(as_read, name) for name in _DEFINING_FIELDS):
                problem = f"Another command changed the incident {quoted(as_read.ticket)} while this one ran."
                raise InputError(problem, "Run this one again.")
            changed = edit(current)
            if changed != current:
                self.put(changed, summary, erasing_earlier=erasing_earlier, case=case)
        if erasing_earlier:
            self.store.compact()
        return changed

    def unknown_ticket_error(self, ticket: str) -> InputError:
        advice = "Import one with `casereplay incident import TRACE --ticket T`."
        if tickets := self.tickets():
            advice = nearest(ticket, tickets)
        return InputError(f"There is no incident {quoted(ticket)}.", advice)

    def _refuse_forgotten(self, ticket: str) -> None:
        """Refuses an exported file that `forget` had to leave in place, since it would bring the case back."""
        forgotten = casesets.forgotten(self.store)
        if not forgotten:
            return
        cases = incidents.source_cases(self.store).get(ticket, set()) & forgotten
        if cases:
            file = self.name_of(self.files[ticket].path)
            problem = f"{file} has the records of {listed(sorted(cases))}, which has been forgotten."
            raise InputError(problem, "Remove that file, and import its trace again without that case.")


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return [*path.rglob("*.yaml"), *path.rglob("*.yml")]
    return [path]
