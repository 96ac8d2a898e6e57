"""`review export`: the disagreements of a run, as a workbook for the process owner."""

import secrets
from pathlib import Path

from casereplay.model.base import Frozen, digest_of
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.model.words import count
from casereplay.review.export import write_workbook
from casereplay.review.interpret import outcome_labels
from casereplay.review.rows import Reference, disagreement
from casereplay.workflows.assessment import Assessment, assessed
from casereplay.workflows.building import stored_rulings
from casereplay.workflows.outputs import refuse_to_overwrite, write_new
from casereplay.workflows.workspace import PathLike, Study


class Exported(Frozen):
    run: str
    review: Path
    disagreements: int


def export_review(study: Study, run: str | None = None, *, out: PathLike, progress: Progress = silent) -> Exported:
    """Writes a workbook with a row for each case that failed a gate. It never replaces a file."""
    path = Path(out)
    refuse_to_overwrite(path)
    if path.suffix.lower() != ".xlsx":
        raise InputError(f"Excel will not open a workbook named {path.name}.", "Give a name that ends in .xlsx.")
    with assessed(study, run, progress) as assessment:
        progress("Writing the workbook", 0, 1)
        rows = _rows(assessment)
        write_new(path, _workbook(assessment, rows))
    return Exported(run=assessment.run.id, review=path.resolve(), disagreements=len(rows))


def keep_workbook(assessment: Assessment, folder: Path) -> Path:
    """Named by its content, so that scoring again leaves alone a copy that someone is filling in."""
    rows = _rows(assessment)
    path = folder / f"review-v{assessment.caseset.version}-{digest_of(rows)[-6:]}.xlsx"
    if not path.exists():
        write_new(path, _workbook(assessment, rows))
    return path


def _rows(assessment: Assessment) -> list[dict[str, str]]:
    certificate, rulebook, rulings = (assessment.certificate, assessment.rulebook, stored_rulings(assessment.store))
    failed = sorted({case for gate in certificate.gates.values() for case in gate.failed_cases})
    return [
        disagreement(
            case,
            certificate.findings[case.scene.id],
            rulebook.tools,
            rulebook.broken_by_agreed_outcome(case.scene, case.key) if rulebook.reads else (),
            rulings.latest(case.scene.id),
        )
        for case in assessment.files(failed)
    ]


def _workbook(assessment: Assessment, rows: list[dict[str, str]]) -> bytes:
    certificate = assessment.certificate
    about = (
        f"{count(len(rows), 'disagreement')} in the study {certificate.study}: agent {certificate.agent}, "
        f"run {certificate.run}, case set version {certificate.caseset.version}."
    )
    outcomes = outcome_labels(assessment.rulebook.tools, list(assessment.caseset.census.outcomes))
    reference = Reference(certificate.run, len(stored_rulings(assessment.store).all), secrets.token_hex(4))
    return write_workbook(rows, str(reference), about, outcomes)
