"""The certificate in brief, for a pull request. It names cases, and quotes none of their records."""

import re
from collections.abc import Iterator, Sequence

from casereplay.model.policy import Verdict
from casereplay.model.words import listed, percent, visible
from casereplay.reporting.certificate import Certificate

MARK = "<!-- casereplay -->"
TITLES = {Verdict.PASS: "Pass", Verdict.FAIL: "Fail", Verdict.INSUFFICIENT: "Insufficient evidence"}


def render_markdown(certificate: Certificate) -> Iterator[str]:
    c = certificate
    yield f"{MARK}\n## {TITLES[c.verdict]}: {_text(c.agent)} on {_text(c.study)}\n\n{_text(c.summary)}\n"
    yield from _list("", c.reasons)
    if c.concerns:
        yield "\n**Concerns**\n\n"
    for concern in c.concerns:
        yield f"- {_code(concern.id)}: {_text(concern.why)} {_text(concern.advice)}\n"
    yield from _list("Rulings", c.ruled_by)
    yield from _list("Changed since the first full run", c.easier)
    yield (
        "\n| gate | verdict | passed | failed | unresolved | lower bound | needs |\n| --- | --- |"
        + " ---: |" * 5
        + "\n"
    )
    for name, gate in c.gates.items():
        for title, one in {name: gate, **{f"{name}, {tag}": own for tag, own in gate.tags.items()}}.items():
            verdict = one.verdict if one.verdict is Verdict.PASS else f"**{one.verdict}**"
            passed = f"{one.passed:,} of {one.cases:,}"
            if one.is_corrected:
                passed += f" ({one.correction})"
            figures = f"{passed} | {one.failed:,} | {one.unresolved:,} | {percent(one.lower_bound)}"
            yield f"| {_text(title)} | {verdict} | {figures} | {one.needs} |\n"
    yield from (f"| {name} | not assessed | | | | | |\n" for name in c.not_assessed)
    short = [
        f"{name.capitalize()}: {gate.explained}" + (f" Failed: {listed(gate.failed_cases)}." if gate.failed else "")
        for name, gate in c.gates.items()
        if gate.verdict is not Verdict.PASS or gate.failed
    ]
    yield from _list("", [*short, *c.notes, *c.not_judged, *filter(None, [c.tested.tuning])])
    yield from _list("What the failures have in common", [cluster.sentence for cluster in c.clusters])
    yield f"\nRun `{c.run}`, case set version {c.caseset.version} (`{c.caseset.digest[:19]}`), "
    yield f"agent `{c.tested.agent_digest[:19]}`. {_text(str(c.spending))}".rstrip() + "\n"


def _list(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"\n**{title}**\n\n" if title else "\n"
        yield from (f"- {_text(item)}\n" for item in items)


def _code(text: str) -> str:
    """Gives a code span, from which an id can be copied as it is."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return fence + padding + " ".join(visible(text).split()) + padding + fence


def _text(text: str) -> str:
    """Escaped; and with a joiner where a host would still make a mention, a reference, an emoji or a link of it."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&#!$]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", " ".join(visible(text).split()))
    return re.sub(r"(?:[@#:]|www)(?=\S)", "\\g<0>\u2060", escaped)
