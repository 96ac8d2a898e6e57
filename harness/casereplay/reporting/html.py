"""The pages. Each is one file that needs no network."""

import heapq
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from itertools import count, starmap, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup, escape

from casereplay.model import words
from casereplay.model.base import Json, digest
from casereplay.model.policy import QUESTIONS
from casereplay.model.scene import ChunkSource
from casereplay.reporting.certificate import Certificate
from casereplay.reporting.comparison import Comparison
from casereplay.reporting.markdown import TITLES
from casereplay.reporting.replies import sample_replies
from casereplay.scoring.evidence import CaseFile, Finding
from casereplay.system.bundled import bundled

if TYPE_CHECKING:
    from jinja2 import Environment, Template

MOST_CASES = 500
"""Cases shown in full. Any more get a line each, so that the page still opens."""
MOST_PASSES = 25
MOST_ROWS = 200
MOST_SLICES = 30
REPORT_TEMPLATES = ("report", "head", "results", "slices", "tested", "cases", "case")
_PAGE = 1000


class PageEvidence(NamedTuple):
    """What the store adds to a certificate's page: the scenes and the trials."""

    files: Callable[[Sequence[str]], Iterable[CaseFile]]
    chunks: ChunkSource
    requests: Sequence[str]
    in_full: bool


def render_report(
    certificate: Certificate, evidence: PageEvidence | None = None, verified: Sequence[str] = ()
) -> Iterator[str]:
    """With no evidence, it holds nothing that the certificate does not. `verified` says how that was checked."""
    script = (bundled("reports") / "report.js").read_text(encoding="utf-8")
    order = _in_order(certificate)
    forgotten = {line.id for line in certificate.cases if not line.arrived}
    shown = set() if evidence is None else _sample(certificate, in_full=evidence.in_full) - forgotten
    replies = sample_replies(certificate, evidence.files) if evidence else []
    parts = template("report").generate(
        replies=replies,
        most_slices=MOST_SLICES,
        c=certificate,
        evidence=evidence,
        verified=verified,
        index=_index(certificate, order, evidence.requests if evidence else ()),
        shown=[case for case, _ in order if case in shown],
        most_rows=None if evidence and evidence.in_full else MOST_ROWS,
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    return map(words.visible, parts)


def render_comparison(comparison: Comparison) -> Iterator[str]:
    return map(words.visible, template("comparison").generate(c=comparison, most=MOST_CASES))


def template(name: str) -> "Template":
    return _environment().get_template(f"{name}.html")


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # slow to import

    environment = Environment(
        loader=FileSystemLoader(bundled("reports")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(questions=QUESTIONS, titles=TITLES, zip=zip)
    environment.filters.update(visible=words.visible)
    environment.filters.update(counted=words.count, listed=words.listed, percent=words.percent, plain=words.plain)
    environment.filters.update(values=dict.values, figure="{:,}".format, with_code=_with_code, amount="{:,.2f}".format)
    environment.tests["rows"] = _are_rows
    return environment


def _result(certificate: Certificate, case: str) -> Finding:
    return min(one.finding for one in found) if (found := certificate.findings.get(case)) else Finding.PASSED


def _in_order(certificate: Certificate) -> list[tuple[str, int]]:
    """Each case with the number of its line: failed, then unresolved, then passed."""
    ranks = {Finding.FAILED: 0, Finding.UNRESOLVED: 1, Finding.PASSED: 2}
    # A certificate may hold only the cases that did not pass.
    cases = zip([line.id for line in certificate.cases] or certificate.findings, count())
    return sorted(cases, key=lambda case: ranks[_result(certificate, case[0])])


def _index(certificate: Certificate, order: Sequence[tuple[str, int]], requests: Sequence[str]) -> Iterator[Markup]:
    """Every case in brief, as JSON for the script, a piece at a time. Each reason is given once."""
    whys: dict[str, int] = {}

    def row(case: str, number: int) -> list[Json]:
        line = certificate.cases[number] if certificate.cases else None
        facts = [line.arrived, line.expected, line.decisions, line.tags] if line else ["", "", [], []]
        found = [[f.gate, f.finding, whys.setdefault(f.why, len(whys))] for f in certificate.findings.get(case, ())]
        return [case, _result(certificate, case), *facts, requests[number] if line and requests else "", found]

    yield Markup('{"cases":[')
    for start in range(0, len(order), _PAGE):
        yield Markup("," * bool(start) + _in_script(list(starmap(row, order[start : start + _PAGE])))[1:-1])
    clusters = [cluster.cases for cluster in certificate.clusters]
    yield Markup("]," + _in_script({"whys": list(whys), "clusters": clusters})[1:])


def _in_script(value: Json) -> str:
    from jinja2.utils import htmlsafe_json_dumps

    return str(htmlsafe_json_dumps(_all_visible(value), separators=(",", ":")))


def _all_visible(value: Json) -> Json:
    """The page's script decodes JSON's escapes, and would otherwise show the characters themselves."""
    if isinstance(value, str):
        return words.visible(value)
    if isinstance(value, dict):
        return {name: _all_visible(item) for name, item in value.items()}
    return [_all_visible(item) for item in value] if isinstance(value, list | tuple) else value


def _sample(certificate: Certificate, *, in_full: bool) -> set[str]:
    """Taken from each gate in turn, so that a gate with few failures has them all shown; and a few that passed."""
    gates = certificate.gates.values()
    shown: set[str] = set()
    for turn in zip_longest(*(g.failed_cases for g in gates), *(g.unresolved_cases for g in gates)):
        for case in turn:
            if case is not None and (in_full or len(shown) < MOST_CASES):
                shown.add(case)
    passed = (line.id for line in certificate.cases if line.id not in certificate.findings)
    return shown | set(heapq.nsmallest(MOST_PASSES, passed, key=digest))


def _with_code(text: str) -> Markup:
    """Escapes a message, and sets what it has between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _are_rows(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value)
