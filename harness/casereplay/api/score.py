"""`score`, `report` and `compare`: verdicts from stored trials, with no agent called."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from casereplay.case_sets.build import commit
from casereplay.case_sets.carry_over import logged
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.reporting.certificate import Certificate
from casereplay.reporting.certificate_file import as_text, sealed
from casereplay.reporting.comparison import Comparison, compared
from casereplay.reporting.html import PageEvidence, render_comparison, render_report
from casereplay.reporting.junit import render_junit
from casereplay.reporting.markdown import render_markdown
from casereplay.review.workbook_export import keep_workbook
from casereplay.runs.case_files import find_run
from casereplay.runs.circumstances import basis_of, definitions_behind
from casereplay.runs.run_scorer import ScoredRun, assessed, assessor
from casereplay.runs.stored_version import prepare_for_reading
from casereplay.store import log
from casereplay.store.database import make_private_folder
from casereplay.store.run_digests import new_seal
from casereplay.system.output_files import write_report

Format = Literal["html", "json", "junit", "md"]
_BY_SUFFIX: dict[str, Format] = {".json": "json", ".xml": "junit", ".md": "md"}


class Result(Certificate):
    """A certificate, and where its report and its workbook were written."""

    report: Path
    review: Path
    warnings: tuple[str, ...]
    stopped: str | None = None
    """Why the run ended before its last trial, if it did."""


def score(study: Study, run: str | None = None, *, progress: Progress = silent) -> Result:
    """Scores a run, by default the latest, against today's answer keys, rules and gates."""
    with assessed(study, run, progress, needs_exports=True) as assessment:
        return publish(study, assessment, progress)


def report(
    study: Study,
    run: str | None = None,
    *,
    out: PathLike,
    format: Format | None = None,
    in_full: bool = False,
    progress: Progress = silent,
) -> Certificate:
    """Writes a run's certificate. With no `format`, a name that ends in .json, .xml or .md says which; else HTML."""
    path = Path(out)
    if format not in (None, *get_args(Format)):
        raise InputError(f"There is no report format {format}.", "Choose html, json, junit or md.")
    with assessed(study, run, progress) as assessment:
        certificate = assessment.certificate
        match format or _BY_SUFFIX.get(path.suffix.lower(), "html"):
            case "json":
                write_report(path, [as_text(sealed(certificate))])
            case "junit":
                write_report(path, [render_junit(certificate)])
            case "md":
                write_report(path, render_markdown(certificate))
            case "html":
                write_report(path, _page(assessment, in_full=in_full))
        assessment.note_export("certificate", path)
        return certificate


def publish(study: Study, assessment: ScoredRun, progress: Progress, stopped: str | None = None) -> Result:
    """Logs the verdict, and writes the report and the workbook beside the store."""
    certificate, version = assessment.certificate, assessment.caseset.version
    seal = new_seal(assessment.store, log.entries(assessment.store), certificate.run)
    with assessment.store.writing():
        summary = f"Run {certificate.run} of {certificate.agent}, on case set version {version}: {certificate.verdict}"
        details = certificate.model_dump(mode="json", include={"run", "agent", "caseset", "verdict", "reasons"})
        failed = {case for gate in certificate.gates.values() for case in gate.failed_cases}
        if failed := failed - logged(log.entries(assessment.store), "failed"):
            details["failed"] = sorted(failed)  # for the first time: from now on they stay in any sample
        if certificate.concerns:
            details["concerns"] = [concern.id for concern in certificate.concerns]
            details["basis"] = basis_of(assessment.card)
            details["definitions"] = definitions_behind(assessment.card)
        log.record(assessment.store, "score", summary, details | seal)
    make_private_folder(study.outputs)
    folder = study.outputs / "runs" / certificate.run
    progress("Writing the report", 0, 2)
    write_report(page := folder / f"report-v{version}.html", _page(assessment, in_full=False))
    progress("Writing the workbook", 1, 2)
    workbook = keep_workbook(assessment, folder)
    return Result(**dict(certificate), report=page, review=workbook, warnings=assessment.warnings, stopped=stopped)


def _page(assessment: ScoredRun, *, in_full: bool) -> Iterable[str]:
    evidence = PageEvidence(assessment.files, assessment.rulebook.chunks, assessment.card.requests, in_full)
    return render_report(assessment.certificate, evidence)


def compare(
    study: Study, first: str, second: str, *, out: PathLike | None = None, progress: Progress = silent
) -> Comparison:
    """What the second run fixed and what it broke, on today's answer keys. `out` gets it as a page."""
    file = study.load()
    with study.open_store() as store:
        both = [find_run(store, name) for name in (first, second)]
        if both[0].id == both[1].id:
            raise InputError(f"Both are run {both[0].id}.", "Name two runs by their ids; `casereplay log` lists them.")
        prepared = prepare_for_reading(file, store, progress, replayed_version=max(run.caseset for run in both))
        with assessor(prepared) as judge:
            caseset, _ = commit(judge.prepared, store)
            before, after = (judge.assess(store, run, caseset, progress) for run in both)
        comparison = compared(before.certificate, before.card.evidence, after.certificate, after.card.evidence)
        if out is not None:
            write_report(Path(out), render_comparison(comparison))
            for one in (before, after):
                one.note_export("comparison", Path(out))
    return comparison
