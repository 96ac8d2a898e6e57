"""`incident export`: a file for the repository."""

from pathlib import Path

from casereplay.case_sets.workspace import PathLike, Study
from casereplay.case_sets.written_files import WrittenFile, record_file
from casereplay.incidents.personal_fields import personal_values
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident
from casereplay.model.words import listed, quoted
from casereplay.runs.incident_files import as_file, file_name, read_incident
from casereplay.runs.incident_repository import FOLDER, IncidentRepository, as_exported, content_digest
from casereplay.study.phone_regions import phone_regions
from casereplay.system.output_files import ORDINARY, replace_file, write_new


class IncidentExport(Frozen):
    incident: str
    file: Path
    is_loaded: bool
    """Whether the study loads it from there."""
    warnings: tuple[str, ...]


def export(
    study: Study,
    ticket: str,
    *,
    out: PathLike | None = None,
    failure_mode: str | None = None,
    no_personal_data: bool = False,
) -> IncidentExport:
    """By default to `incidents/FAILURE_MODE/TICKET.yaml`, the failure mode being the rule that it breaks.

    `no_personal_data` declares that one which is not redacted needs no redaction.
    """
    file, warnings = study.load(needs_cases=False), list[str]()
    with study.open_store() as store:
        shelf = IncidentRepository(file, store)
        known = incident = shelf.get(ticket)
        if not incident.is_shareable:
            if not no_personal_data:
                problem = f"The incident {quoted(ticket)} is not redacted. {incident.privacy_note}".strip()
                mend = (
                    "Run `casereplay incident redact`; or, if it is of no real person, say so with --no-personal-data."
                )
                raise InputError(problem, mend)
            if found := personal_values(incident.recording, regions=phone_regions(file)):
                warnings.append(
                    f"It is declared free of personal data, but these look personal: {listed(sorted(found))}."
                )
            incident = incident.model_copy(update={"privacy": "declared free", "privacy_note": ""})
        earlier = shelf.files[ticket][0] if ticket in shelf.files else None
        measure = incident.measures.get(incident.mode)
        kind = failure_mode or (measure and measure.rule) or next(iter(incident.rules), "unclassified")
        usual = Path(file_name(kind), f"{file_name(ticket)}.yaml")
        if out is None:
            path = earlier if earlier and not failure_mode else file.folder / FOLDER / usual
        else:
            path = Path(out) / usual if Path(out).is_dir() or not Path(out).suffix else Path(out)
        path, content = path.resolve(), as_exported(incident)
        if path == earlier or _is_earlier_export(path, known):
            replace_file(path, [as_file(content)])
        elif path.exists():
            raise InputError(f"{path} exists, and is not this incident as it was exported.", "Choose another --out.")
        else:
            write_new(path, as_file(content).encode(), ORDINARY)
        is_loaded = path in IncidentRepository(file, store).paths()
        if earlier and earlier != path and is_loaded:
            earlier.unlink()
        change = {"privacy": incident.privacy, "privacy_note": incident.privacy_note}
        change |= {"file_digest": content_digest(content)} if is_loaded or not earlier else {}
        shelf.change(
            known, lambda now: now.model_copy(update=change), f"Exported incident {ticket}, {incident.privacy}"
        )
        record_file(store, f"incident {ticket}", WrittenFile(path=path, incident=ticket))
    return IncidentExport(incident=ticket, file=path, is_loaded=is_loaded, warnings=tuple(warnings))


def _is_earlier_export(path: Path, incident: Incident) -> bool:
    try:
        return content_digest(read_incident(path, path.name)) == incident.file_digest
    except InputError:
        return False
