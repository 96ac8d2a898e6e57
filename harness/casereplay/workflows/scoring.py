"""`score` and `report`: a verdict from stored trials, with no agent called."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.reporting.certificate import Certificate
from casereplay.reporting.html import render_report
from casereplay.store import log
from casereplay.store.database import make_private_folder
from casereplay.workflows.assessment import Assessment, assessed
from casereplay.workflows.outputs import write_report
from casereplay.workflows.reviewing import keep_workbook
from casereplay.workflows.workspace import PathLike, Study

Format = Literal["html", "json"]


class Result(Certificate):
    """A certificate, and where its report and its workbook were written."""

    report: Path
    review: Path
    warnings: tuple[str, ...]
    stopped: str | None = None
    """Why the run ended before its last trial, if it did."""


def score(study: Study, run: str | None = None, *, progress: Progress = silent) -> Result:
    """Scores a run, by default the latest, against today's answer keys, rules and gates."""
    with assessed(study, run, progress) as assessment:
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
    """Writes a run's certificate. With no `format`, a name that ends in .json gets JSON and any other HTML."""
    path = Path(out)
    if format not in (None, "html", "json"):
        raise InputError(f"There is no report format {format}.", "Choose html or json.")
    with assessed(study, run, progress) as assessment:
        if (format or path.suffix.lower().lstrip(".")) == "json":
            write_report(path, [assessment.certificate.model_dump_json(indent=2), "\n"])
        else:
            write_report(path, _page(assessment, in_full=in_full))
        return assessment.certificate


def publish(study: Study, assessment: Assessment, progress: Progress, stopped: str | None = None) -> Result:
    """Logs the verdict, and writes the report and the workbook beside the store."""
    certificate, version = assessment.certificate, assessment.caseset.version
    with assessment.store.writing():
        summary = f"Run {certificate.run} of {certificate.agent}, on case set version {version}: {certificate.verdict}"
        details = certificate.model_dump(mode="json", include={"run", "agent", "caseset", "verdict", "reasons"})
        log.record(assessment.store, "score", summary, details)
    make_private_folder(study.outputs)
    folder = study.outputs / "runs" / certificate.run
    progress("Writing the report", 0, 2)
    write_report(page := folder / f"report-v{version}.html", _page(assessment, in_full=False))
    progress("Writing the workbook", 1, 2)
    workbook = keep_workbook(assessment, folder)
    return Result(**dict(certificate), report=page, review=workbook, warnings=assessment.warnings, stopped=stopped)


def _page(assessment: Assessment, *, in_full: bool) -> Iterable[str]:
    return render_report(assessment.certificate, assessment.files, assessment.rulebook.chunks, in_full=in_full)
