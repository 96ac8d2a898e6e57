"""The certificate as JUnit XML: a test for each gate, concern and incident, and one for the verdict."""

from xml.etree import ElementTree

from casereplay.model.policy import Verdict
from casereplay.model.words import visible
from casereplay.reporting.certificate import Certificate

_MOST_CASES = 100


def render_junit(certificate: Certificate) -> str:
    """A case is no test of its own: a gate may pass with some failures, and a CI system would fail the build."""
    name, tested = f"{certificate.study}.{certificate.agent}", certificate.tested
    suite = ElementTree.Element("testsuite")
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in {
        "run": certificate.run,
        "caseset": certificate.caseset.digest,
        "agent": tested.agent_digest,
    }.items():
        ElementTree.SubElement(properties, "property", name=key, value=value)

    def add(title: str, verdict: Verdict | None, message: str, lines: list[str]) -> None:
        test = ElementTree.SubElement(suite, "testcase", classname=name, name=title, time="0")
        if verdict is None:
            ElementTree.SubElement(test, "skipped", message=message)
        elif verdict is Verdict.PASS:
            ElementTree.SubElement(test, "system-out").text = "\n".join([message, *lines])
        else:  # insufficient evidence must not show as green either
            ElementTree.SubElement(test, "failure", type=verdict.value, message=message).text = "\n".join(lines)

    causes = [f"{name}: {gate.why}" for name, gate in certificate.gates.items() if gate.verdict is not Verdict.PASS]
    causes += [f"{concern.id}: {concern.why}" for concern in certificate.concerns]
    remarks = [*certificate.ruled_by, *certificate.easier, *certificate.notes, *certificate.not_judged]
    add("verdict", certificate.verdict, certificate.summary, [*certificate.reasons, *causes, *remarks])
    for title, gate in certificate.gates.items():
        cases = (*gate.failed_cases, *gate.unresolved_cases)
        lines = [
            f"{c}, {f.finding}: {f.why}"
            for c in cases[:_MOST_CASES]
            for f in certificate.findings[c]
            if f.gate == title
        ]
        add(
            title,
            gate.verdict,
            gate.explained,
            lines + [f"And {len(cases) - _MOST_CASES:,} more."] * (len(cases) > _MOST_CASES),
        )
    for concern in certificate.concerns:
        verdict = Verdict.PASS if concern.accepted else Verdict.INSUFFICIENT
        add(f"concern {concern.id}", verdict, concern.why, [concern.advice])
    for guard in certificate.incidents:
        add(f"incident {guard.ticket}", guard.verdict, guard.why, [])
    for title in certificate.not_assessed:
        add(title, None, "Not assessed: the policy leaves this gate out.", [])
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    totals = {key: str(len(list(suite.iter(tag)))) for key, tag in tags.items()} | {
        "time": f"{certificate.spending.seconds:.3f}"
    }
    suite.attrib = {"name": name, "timestamp": f"{tested.started_at:%Y-%m-%dT%H:%M:%S}", **totals}
    root = ElementTree.Element("testsuites", {"name": "casereplay", **totals})
    root.append(suite)
    ElementTree.indent(root)
    text = visible(ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
