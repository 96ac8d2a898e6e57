"""The report: one page that needs no network and runs no script."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from casereplay.bundled import bundled
from casereplay.model import words
from casereplay.model.scene import ChunkSource
from casereplay.reporting.certificate import Certificate
from casereplay.scoring.evidence import CaseFile, Finding
from casereplay.scoring.gates import QUESTIONS

MOST_CASES = 500
"""Cases shown in full. Any more get a line each, so that the page still opens."""
MOST_ROWS = 200


def render_report(
    certificate: Certificate,
    files: Callable[[Sequence[str]], Iterable[CaseFile]],
    chunks: ChunkSource,
    *,
    in_full: bool,
) -> Iterator[str]:
    environment = Environment(
        loader=FileSystemLoader(bundled("reports")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=words.count, listed=words.listed, percent=words.percent, plain=words.plain)
    environment.filters["values"] = dict.values
    environment.tests["rows"] = _are_rows
    failed = [case for case, found in certificate.findings.items() if any(f.finding is Finding.FAILED for f in found)]
    unresolved = sorted(certificate.findings.keys() - set(failed))
    shown = set(certificate.findings) if in_full else _sample(certificate)
    return environment.get_template("report.html").generate(
        certificate=certificate,
        questions=QUESTIONS,
        groups=[("Failing", failed), ("Unresolved", unresolved)],
        shown=shown,
        files=files,
        chunks=chunks,
        most_rows=None if in_full else MOST_ROWS,
    )


def _sample(certificate: Certificate) -> set[str]:
    """Taken from each gate in turn, so that a gate with few failures has them all shown."""
    gates = certificate.gates.values()
    shown: set[str] = set()
    for turn in zip_longest(*(g.failed_cases for g in gates), *(g.unresolved_cases for g in gates)):
        for case in turn:
            if case is not None and len(shown) < MOST_CASES:
                shown.add(case)
    return shown


def _are_rows(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value)
