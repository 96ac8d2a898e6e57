"""`incident export` writes an incident to a file for the user's repository."""

from pathlib import Path

from casereplay.case_sets.workspace import PathLike, Study
from casereplay.case_sets.written_files import WrittenFile, record_file
from casereplay.incidents.personal_fields import personal_values
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident
from casereplay.model.words import listed, quoted
from casereplay.runs.incident_files import as_file, read_incident, safe_file_name
from casereplay.runs.incident_repository import FOLDER, IncidentRepository, as_exported, content_digest
from casereplay.study.load import StudyFile
from casereplay.study.phone_regions import phone_regions
from casereplay.system.output_files import ORDINARY, replace_file, write_new


class IncidentExport(Frozen):
    """The result of `incident export`."""

    incident: str
    file: Path
    is_loaded: bool
    """This is true if the study loads incidents from where the file was written."""
    warnings: tuple[str, ...]


def export(
    study: Study,
    ticket: str,
    *,
    out: PathLike | None = None,
    failure_mode: str | None = None,
    no_personal_data: bool = False,
) -> IncidentExport:
    """Writes an incident to a file, by default `incidents/FAILURE_MODE/TICKET.yaml`.

    The failure mode is by default the rule that the incident breaks. An incident must be redacted first, unless
    `no_personal_data` declares that it needs no redaction.
    """
    study_file = study.load(needs_cases=False)
    with study.open_store() as store:
        repository = IncidentRepository(study_file, store)
        original = repository.get(ticket)
        incident = original
        warnings = []
        if not original.is_shareable:
            if not no_personal_data:
                raise _not_redacted_error(original)
            warnings = _warn_of_personal_values(original, study_file)
            incident = original.model_copy(update={"privacy": "declared free", "privacy_note": ""})

        earlier_path = None
        if ticket in repository.files:
            earlier_path = repository.files[ticket].path
        path = _choose_path(
            incident, study_file, out=out, failure_mode=failure_mode, earlier_path=earlier_path
        ).resolve()
        content = as_exported(incident)
        _write(path, content, may_replace=path == earlier_path or _is_earlier_export(path, original))

        is_loaded = path in repository.paths()
        # The study must not load two files with the same ticket.
        if is_loaded and earlier_path and earlier_path != path:
            earlier_path.unlink()
        changes = {"privacy": incident.privacy, "privacy_note": incident.privacy_note}
        if is_loaded or not earlier_path:
            changes["file_digest"] = content_digest(content)
        summary = f"Exported incident {ticket}, {incident.privacy}"
        repository.change(original, lambda current: current.model_copy(update=changes), summary)
        record_file(store, f"incident {ticket}", WrittenFile(path=path, incident=ticket))
    return IncidentExport(incident=ticket, file=path, is_loaded=is_loaded, warnings=tuple(warnings))


def _not_redacted_error(incident: Incident) -> InputError:
    problem = f"The incident {quoted(incident.ticket)} is not redacted. {incident.privacy_note}".strip()
    advice = "Run `casereplay incident redact`. If it is not about a real person, say so with --no-personal-data."
    return InputError(problem, advice)


def _warn_of_personal_values(incident: Incident, study: StudyFile) -> list[str]:
    fields = sorted(personal_values(incident.recording, regions=phone_regions(study)))
    if not fields:
        return []
    return [f"It is declared free of personal data, but these look personal: {listed(fields)}."]


def _choose_path(
    incident: Incident, study: StudyFile, *, out: PathLike | None, failure_mode: str | None, earlier_path: Path | None
) -> Path:
    folder_name = safe_file_name(failure_mode or _default_failure_mode(incident))
    relative_path = Path(folder_name, f"{safe_file_name(incident.ticket)}.yaml")
    if out is not None:
        target = Path(out)
        if target.is_dir() or not target.suffix:
            return target / relative_path
        return target
    if earlier_path and not failure_mode:
        return earlier_path
    return study.folder / FOLDER / relative_path


def _default_failure_mode(incident: Incident) -> str:
    rate = incident.measures.get(incident.mode)
    if rate and rate.rule:
        return rate.rule
    if incident.rules:
        return incident.rules[0]
    return "unclassified"


def _write(path: Path, incident: Incident, *, may_replace: bool) -> None:
    if may_replace:
        replace_file(path, [as_file(incident)])
    elif path.exists():
        raise InputError(f"{path} exists, and is not this incident as it was exported.", "Choose another --out.")
    else:
        write_new(path, as_file(incident).encode(), ORDINARY)


def _is_earlier_export(path: Path, incident: Incident) -> bool:
    """Says whether the file holds this incident exactly as it was last exported."""
    try:
        return content_digest(read_incident(path, path.name)) == incident.file_digest
    except InputError:
        return False
