"""`review export` and `review status`: a run's workbook for the process owner, and how far it has been ruled on."""

import secrets
from collections import Counter
from pathlib import Path

from casereplay.case_sets.carry_over import stored_rulings
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.model import workbook_columns
from casereplay.model.base import Frozen, digest_of
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.model.words import count
from casereplay.review.case_briefs import BriefBuilder
from casereplay.review.interpret import outcome_labels
from casereplay.review.rows import WorkbookContents
from casereplay.runs.run_scorer import ScoredRun, assessed
from casereplay.system.output_files import refuse_to_overwrite, write_new


class WorkbookExport(Frozen):
    run: str
    review: Path
    disagreements: int
    spot_checks: int = 0


class ReviewStatus(Frozen):
    run: str
    open: tuple[str, ...]
    """The run's disagreements that wait for the owner, the reopened among them."""
    reopened: tuple[str, ...]
    for_the_engineer: tuple[str, ...]
    spot_checks_ruled: int
    spot_checks_needed: int
    ruled: int
    reviewers: dict[str, dict[str, int]]
    """For each, how many cases have each ruling as their latest, over all runs."""


def export_review(
    study: Study, run: str | None = None, *, out: PathLike, progress: Progress = silent
) -> WorkbookExport:
    """Writes a workbook with a row for each case that failed a gate. It never replaces a file."""
    path = Path(out)
    refuse_to_overwrite(path)
    if path.suffix.lower() != ".xlsx":
        raise InputError(f"Excel will not open a workbook named {path.name}.", "Give a name that ends in .xlsx.")
    with assessed(study, run, progress) as assessment:
        progress("Writing the workbook", 0, 1)
        contents = BriefBuilder(assessment).contents()
        write_new(path, _workbook(assessment, contents))
        assessment.note_export("workbook", path)
    return WorkbookExport(
        run=assessment.run.id,
        review=path.resolve(),
        disagreements=len(contents.disagreements),
        spot_checks=len(contents.spot_checks),
    )


def review_status(study: Study, run: str | None = None, *, progress: Progress = silent) -> ReviewStatus:
    """What has been ruled on, by whom, and what is open in a run, by default the latest."""
    with assessed(study, run, progress) as assessment:
        briefs, rulings = BriefBuilder(assessment).disagreements, stored_rulings(assessment.store)
    waiting = [
        (b.case.scene.id, b.whose(assessment.rulebook.tools), b.status)
        for b in briefs
        if b.status != workbook_columns.RULED
    ]
    latest, reviewers = {ruling.case: ruling for ruling in rulings.all}, dict[str, Counter[str]]()
    for ruling in latest.values():
        reviewers.setdefault(ruling.reviewer or "(unnamed)", Counter())[ruling.kind.value] += 1
    return ReviewStatus(
        run=assessment.run.id,
        open=tuple(case for case, whose, _ in waiting if whose == workbook_columns.OWNER),
        reopened=tuple(case for case, _, status in waiting if status == workbook_columns.REOPENED),
        for_the_engineer=tuple(case for case, whose, _ in waiting if whose == workbook_columns.ENGINEER),
        spot_checks_ruled=assessment.card.footing.spot_checks.ruled,
        spot_checks_needed=assessment.study.policy.spot_checks,
        ruled=len(latest),
        reviewers={name: dict(kinds.most_common()) for name, kinds in sorted(reviewers.items())},
    )


def keep_workbook(assessment: ScoredRun, folder: Path) -> Path:
    """Named by its content, so that scoring again leaves alone a copy that someone is filling in."""
    contents = BriefBuilder(assessment).contents()
    path = folder / f"review-v{assessment.caseset.version}-{digest_of(contents)[-6:]}.xlsx"
    if not path.exists():
        write_new(path, _workbook(assessment, contents))
    return path


def _workbook(assessment: ScoredRun, contents: WorkbookContents) -> bytes:
    from casereplay.review.workbook_writer import write_workbook  # openpyxl is slow to import

    certificate, version = assessment.certificate, assessment.caseset.version
    about = (
        f"{count(len(contents.disagreements), 'disagreement')} in the study {certificate.study}: "
        f"agent {certificate.agent}, run {certificate.run}, case set version {version}."
    )
    outcomes = outcome_labels(assessment.rulebook.tools, list(assessment.caseset.census.outcomes))
    reference = workbook_columns.Reference(
        certificate.run, len(stored_rulings(assessment.store).all), secrets.token_hex(4), version
    )
    return write_workbook(contents, reference, about, outcomes)
