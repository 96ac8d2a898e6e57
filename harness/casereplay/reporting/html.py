"""The pages. Each is one file that needs no network."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import zip_longest
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from casereplay.bundled import bundled
from casereplay.model import words
from casereplay.model.base import Json, digest
from casereplay.model.policy import QUESTIONS
from casereplay.model.scene import ChunkSource
from casereplay.reporting.certificate import Certificate
from casereplay.reporting.comparison import Comparison
from casereplay.reporting.markdown import TITLES
from casereplay.scoring.evidence import CaseFile, Finding

MOST_CASES = 500
"""Cases shown in full. Any more get a line each, so that the page still opens."""
MOST_PASSES = 25
MOST_ROWS = 200


class Evidence(NamedTuple):
    """What the store adds to a certificate's page: the scenes and the trials."""

    files: Callable[[Sequence[str]], Iterable[CaseFile]]
    chunks: ChunkSource
    requests: Sequence[str]
    in_full: bool


def render_report(
    certificate: Certificate, evidence: Evidence | None = None, verified: Sequence[str] = ()
) -> Iterator[str]:
    """With no evidence, it holds nothing that the certificate does not. `verified` says how that was checked."""
    script = (bundled("reports") / "report.js").read_text(encoding="utf-8")
    index = _index(certificate, evidence.requests if evidence else ())
    forgotten = {line.id for line in certificate.cases if not line.arrived}
    shown = set() if evidence is None else _sample(certificate, in_full=evidence.in_full) - forgotten
    return (
        _environment()
        .get_template("report.html")
        .generate(
            c=certificate,
            evidence=evidence,
            verified=verified,
            index=index,
            shown=[row[0] for row in index["cases"] if row[0] in shown],
            most_rows=None if evidence and evidence.in_full else MOST_ROWS,
            script=Markup(script),
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )


def render_comparison(comparison: Comparison) -> Iterator[str]:
    return _environment().get_template("comparison.html").generate(c=comparison, most=MOST_CASES)


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(bundled("reports")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(questions=QUESTIONS, titles=TITLES, zip=zip)
    environment.filters.update(counted=words.count, listed=words.listed, percent=words.percent, plain=words.plain)
    environment.filters.update(values=dict.values, figure="{:,}".format)
    environment.tests["rows"] = _are_rows
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _index(certificate: Certificate, requests: Sequence[str]) -> dict[str, Json]:
    """Every case in brief, for the script: failed, then unresolved, then passed. Each reason is given once."""
    whys: dict[str, int] = {}
    lines = {line.id: (line, requests[n] if requests else "") for n, line in enumerate(certificate.cases)}
    rows: list[list[Json]] = []
    for case in lines or certificate.findings:  # a certificate may hold only the cases that did not pass
        found = certificate.findings.get(case, ())
        result = min((one.finding for one in found), default=Finding.PASSED)
        line, request = lines.get(case, (None, ""))
        facts = [line.arrived, line.expected, line.decisions, line.tags] if line else ["", "", [], []]
        rows.append(
            [case, result, *facts, request, [[f.gate, f.finding, whys.setdefault(f.why, len(whys))] for f in found]]
        )
    order = [Finding.FAILED, Finding.UNRESOLVED, Finding.PASSED]
    rows.sort(key=lambda row: order.index(row[1]))
    return {"cases": rows, "whys": list(whys), "clusters": [cluster.cases for cluster in certificate.clusters]}


def _sample(certificate: Certificate, *, in_full: bool) -> set[str]:
    """Taken from each gate in turn, so that a gate with few failures has them all shown; and a few that passed."""
    gates = certificate.gates.values()
    shown: set[str] = set()
    for turn in zip_longest(*(g.failed_cases for g in gates), *(g.unresolved_cases for g in gates)):
        for case in turn:
            if case is not None and (in_full or len(shown) < MOST_CASES):
                shown.add(case)
    passed = sorted((line.id for line in certificate.cases if line.id not in certificate.findings), key=digest)
    return shown | set(passed[:MOST_PASSES])


def _are_rows(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value)
