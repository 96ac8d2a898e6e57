"""A study's incidents: those in its store, and those in its exported files."""

from collections.abc import Callable
from functools import cached_property
from glob import glob
from pathlib import Path

from casereplay.model.base import Digest, digest
from casereplay.model.errors import InputError, nearest
from casereplay.model.incident import Incident
from casereplay.model.words import listed, quoted
from casereplay.store import casesets, erasure, incidents, log
from casereplay.store.database import Store
from casereplay.study.load import StudyFile

FOLDER = "incidents"


def content_digest(incident: Incident) -> Digest:
    return digest(incident.model_copy(update={"file_digest": None}).canonical())


def as_exported(incident: Incident) -> Incident:
    """The minimiser's search stays in the store."""
    small = incident.minimal and incident.minimal.model_copy(update={"history": ()})
    return incident.model_copy(update={"file_digest": None, "minimal": small})


class IncidentRepository:
    """Where a ticket is in both, the store's stands if it follows on from that very file. Otherwise the file does."""

    def __init__(self, study: StudyFile, store: Store) -> None:
        self.study, self.store = study, store

    def paths(self) -> list[Path]:
        study, names = self.study, set[str]()
        for pattern in study.settings.incidents or (f"{FOLDER}/**/*.yaml", f"{FOLDER}/**/*.yml"):
            matches = glob(pattern, root_dir=study.folder, recursive=True)  # noqa: PTH207
            if study.settings.incidents and not matches:
                problem = f"{quoted(pattern)} matches no file."
                raise (study.place / "incidents").error(problem, "Give a glob relative to the study file.")
            names.update(matches)
        return sorted({own.resolve() for name in names for own in _under(study.folder / name)})

    @cached_property
    def files(self) -> dict[str, tuple[Path, Incident]]:
        found: dict[str, tuple[Path, Incident]] = {}
        for path in self.paths():
            from casereplay.runs.incident_files import read_incident  # most studies have none

            one = read_incident(path, self.name_of(path))
            if (twin := found.setdefault(one.ticket, (path, one))[0]) != path:
                both = f"{self.name_of(twin)} and {self.name_of(path)}"
                raise InputError(f"{both} both hold the incident {quoted(one.ticket)}.", "Remove one.")
        return found

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.study.folder) if path.is_relative_to(self.study.folder) else path).as_posix()

    def tickets(self) -> list[str]:
        return sorted(incidents.revisions(self.store).keys() | self.files.keys())

    def all(self) -> dict[str, Incident]:
        return {ticket: self.get(ticket) for ticket in self.tickets()}

    def get(self, ticket: str) -> Incident:
        revision = incidents.revisions(self.store).get(ticket)
        stored = incidents.incident(self.store, ticket, revision) if revision else None
        if ticket in self.files:
            self._refuse_forgotten(ticket)
            filed = self.files[ticket][1]
            name = content_digest(filed)
            return stored if stored and stored.file_digest == name else filed.model_copy(update={"file_digest": name})
        if stored is None:
            known = self.tickets()
            mend = nearest(ticket, known) if known else "Import one with `casereplay incident import TRACE --ticket T`."
            raise InputError(f"There is no incident {quoted(ticket)}.", mend)
        return stored

    def put(self, incident: Incident, summary: str, *, erasing_earlier: bool = False, case: str | None = None) -> None:
        """`summary` goes into the log for good, so it quotes nothing of the recording.

        `case` is the one whose records have just been frozen with the incident. `forget` finds the incident by it.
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

    def _refuse_forgotten(self, ticket: str) -> None:
        """An exported file that `forget` had to leave must not bring the case back."""
        forgotten = casesets.forgotten(self.store)
        if forgotten and (cases := incidents.source_cases(self.store).get(ticket, set()) & forgotten):
            file = self.name_of(self.files[ticket][0])
            problem = f"{file} has the records of {listed(sorted(cases))}, which has been forgotten."
            raise InputError(problem, "Remove that file, and import its trace again without that case.")

    def change(
        self,
        known: Incident,
        how: Callable[[Incident], Incident],
        summary: str,
        *,
        erasing_earlier: bool = False,
        case: str | None = None,
    ) -> Incident:
        """Applies `how` to the incident as it is now, since another command may have added to it meanwhile."""
        with self.store.writing():
            now = self.get(known.ticket)
            if any(getattr(now, key) != getattr(known, key) for key in ("recording", "from_step", "rules", "mode")):
                problem = f"Another command changed the incident {quoted(known.ticket)} while this one ran."
                raise InputError(problem, "Run this one again.")
            if (changed := how(now)) != now:
                self.put(changed, summary, erasing_earlier=erasing_earlier, case=case)
        if erasing_earlier:
            self.store.compact()
        return changed


def _under(path: Path) -> list[Path]:
    return [*path.rglob("*.yaml"), *path.rglob("*.yml")] if path.is_dir() else [path]
