"""`report` and `compare` show the verdicts of stored runs.

They only read. All that they add to the store is a log entry for a file that they write, which `forget` needs.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from casereplay.case_sets.workspace import PathLike, Study
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.reporting.certificate import Certificate
from casereplay.reporting.certificate_file import format_json, with_digest
from casereplay.reporting.comparison import Comparison, compare_runs
from casereplay.reporting.html import PageEvidence, render_comparison, render_report
from casereplay.reporting.junit import render_junit
from casereplay.reporting.markdown import render_markdown
from casereplay.runs.queries import find_run
from casereplay.runs.read_only import read_run, read_runs
from casereplay.runs.run_scorer import ScoredRun
from casereplay.runs.stored_version import OUTDATED
from casereplay.system.output_files import write_report

Format = Literal["html", "json", "junit", "md"]
_FORMAT_BY_SUFFIX: dict[str, Format] = {".json": "json", ".xml": "junit", ".md": "md"}


def report(
    study: Study,
    run: str | None = None,
    *,
    out: PathLike,
    format: Format | None = None,
    in_full: bool = False,
    progress: Progress = silent,
) -> Certificate:
    """Writes the certificate of a run, by default the latest, on the latest stored case set version.

    Without `format`, a name that ends in .json, .xml or .md chooses the format, and any other name gives HTML.
    If the exports have changed since that version, the certificate says so and cannot pass until `score` is run.
    """
    path = Path(out)
    if format not in (None, *get_args(Format)):
        raise InputError(f"There is no report format {format}.", "Choose html, json, junit or md.")
    format = format or _FORMAT_BY_SUFFIX.get(path.suffix.lower(), "html")
    with read_run(study, run, progress) as scored:
        write_report(path, _render(scored, format, in_full=in_full))
        scored.log_written_file("certificate", path)
    return scored.certificate


def _render(scored: ScoredRun, format: Format, *, in_full: bool) -> Iterable[str]:
    match format:
        case "json":
            return [format_json(with_digest(scored.certificate))]
        case "junit":
            return [render_junit(scored.certificate)]
        case "md":
            return render_markdown(scored.certificate)
        case "html":
            return render_page(scored, in_full=in_full)


def render_page(scored: ScoredRun, *, in_full: bool) -> Iterable[str]:
    """Renders a run's certificate as HTML, with the scenes and trials of its cases."""
    evidence = PageEvidence(
        files=scored.files, chunks=scored.rulebook.chunks, requests=scored.card.requests, in_full=in_full
    )
    return render_report(scored.certificate, evidence)


def compare(
    study: Study, first: str, second: str, *, out: PathLike | None = None, progress: Progress = silent
) -> Comparison:
    """Finds what the second run fixed and what it broke, on the latest stored answer keys. `out` gets it as a page."""
    file = study.load()
    with study.open_store() as store:
        first_run = find_run(store, first)
        second_run = find_run(store, second)
        if first_run.id == second_run.id:
            raise InputError(
                f"Both are run {first_run.id}.", "Name two runs by their ids; `casereplay log` lists them."
            )
        with read_runs(file, store, [first_run, second_run], progress) as (before, after):
            comparison = compare_runs(before.certificate, before.card.evidence, after.certificate, after.card.evidence)
        comparison = _with_outdated_notice(comparison, after.certificate)
        if out is not None:
            write_report(Path(out), render_comparison(comparison))
            before.log_written_file("comparison", Path(out))
            after.log_written_file("comparison", Path(out))
    return comparison


def _with_outdated_notice(comparison: Comparison, certificate: Certificate) -> Comparison:
    """A comparison lists no concerns, so it says among its `changes` if the case set version is outdated."""
    notices = [f"{concern.why} {concern.mend}" for concern in certificate.concerns if concern.id == OUTDATED]
    return comparison.model_copy(update={"changes": (*notices, *comparison.changes)})
