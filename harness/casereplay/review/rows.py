"""What the process owner is told about each case, and the order in which the cases come."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from casereplay.answers.rulings import Ruling
from casereplay.model import workbook_columns
from casereplay.model.base import Json
from casereplay.model.tools import Toolset
from casereplay.model.trial import Decision, Trial, attempts, decide
from casereplay.model.words import count, listed, pairs, plain, quoted
from casereplay.scoring.evidence import CaseFile, Finding
from casereplay.scoring.gates import decision_gates, gate_classes
from casereplay.scoring.gates.decisions import described
from casereplay.scoring.scorecard import CaseFinding

_MOST_ROWS = 8
_GRAVITY = sorted(gate_classes(), key=lambda name: -gate_classes()[name].severity)
_ON_THE_KEY = tuple(decision_gates())


Rows = Sequence[Mapping[str, str]]


class WorkbookContents(NamedTuple):
    disagreements: Rows
    spot_checks: Rows
    contradictions: Rows
    facts: Sequence[str]
    """The study's own headings."""


class CaseBrief(NamedTuple):
    """All that is known about a case that goes into the workbook."""

    case: CaseFile
    findings: Sequence[CaseFinding]
    contradicts: Sequence[str]
    """The rules that the agreed outcome itself breaks."""
    earlier: Ruling | None
    reopened: str | None
    cluster: str | None
    grounds: Mapping[str, Sequence[Json]]
    """The scene's tables that its broken rules read. The agent may never have looked at them."""

    @property
    def failed(self) -> list[CaseFinding]:
        return [found for found in self.findings if found.finding is Finding.FAILED]

    @property
    def status(self) -> str:
        return (
            workbook_columns.REOPENED
            if self.reopened
            else workbook_columns.RULED
            if self.earlier
            else workbook_columns.OPEN
        )

    def whose(self, tools: Toolset) -> str:
        """The owner's, if a ruling could bear on it."""
        has_decided = any(decide(trial.calls, tools).is_real for trial in self.case.trials)
        disputed = has_decided and any(found.gate in _ON_THE_KEY for found in self.failed)
        return (
            workbook_columns.OWNER
            if disputed or self.contradicts or self.reopened or not self.failed
            else workbook_columns.ENGINEER
        )

    @property
    def group(self) -> str:
        if self.cluster or not self.failed:
            return self.cluster or "Changed since it was ruled on"
        if any(found.gate in _ON_THE_KEY for found in self.failed):
            decided = listed(dict.fromkeys(trial.decision for trial in self.case.trials))
            same = decided == self.case.key.expected
            return f"{decided}, with other values" if same else f"{decided}, where {self.case.key.expected} was agreed"
        return listed(found.gate for found in self.failed)


def in_order(briefs: Sequence[CaseBrief], tools: Toolset) -> list[CaseBrief]:
    """Open before ruled, and the owner's before the engineer's. Within those, by group, the gravest first."""
    gravity = {b.case.scene.id: min((_GRAVITY.index(f.gate) for f in b.failed), default=-1) for b in briefs}
    parts = {
        b.case.scene.id: (b.status == workbook_columns.RULED, b.whose(tools) != workbook_columns.OWNER, b.group)
        for b in briefs
    }
    sizes, gravest = Counter(parts.values()), dict[tuple[bool, bool, str], int]()
    for case, part in parts.items():
        gravest[part] = min(gravity[case], gravest.get(part, gravity[case]))

    def place(brief: CaseBrief) -> tuple[object, ...]:
        part = parts[case := brief.case.scene.id]
        return *part[:2], gravest[part], -sizes[part], part[2], gravity[case], case

    return sorted(briefs, key=place)


def row_of(brief: CaseBrief, tools: Toolset, facts: Mapping[str, Sequence[Json]], learned: str) -> dict[str, str]:
    case, key, scene = brief.case, brief.case.key, brief.case.scene
    failed: dict[str, list[str]] = {}
    for found in brief.failed:
        failed.setdefault(found.why, []).append(found.gate)
    problems = [f"{listed(gates).capitalize()}: {why}" for why, gates in failed.items()]
    problems += [f"The agreed outcome itself breaks the rule {quoted(rule)}." for rule in brief.contradicts]
    overturned = ", later overturned" if "overturned" in key.tags else ""
    agreed = (described(Decision(label, given)) for label in key.accepted for given in key.argument_sets(label))
    grounds = (
        "\n  ".join([f"{table}, which the rule reads:", *lines_of(rows)]) for table, rows in brief.grounds.items()
    )
    read = {workbook_columns.READ: "\n".join([*dict.fromkeys(_reads(case.trials, tools)), *grounds])}
    return {
        workbook_columns.CASE: scene.id,
        workbook_columns.FOR: brief.whose(tools),
        workbook_columns.STATUS: brief.status,
        workbook_columns.GROUP: brief.group,
        "Request": f"Arrived {scene.local_now:%Y-%m-%d %H:%M %Z}\n"
        + "\nThen: ".join([pairs(scene.request, "\n"), *scene.follow_ups]),
        **({heading: "\n".join(lines_of(rows, bare=True)) or "none" for heading, rows in facts.items()} or read),
        "Original decision and notes": "\n".join(filter(None, [key.original + overturned, pairs(key.reveals, "\n")])),
        "Agreed outcome": " or ".join(agreed),
        "Agent's decision": _by_repeat([_decision(trial, tools) for trial in case.trials]),
        "What failed": "\n".join(filter(None, [brief.reopened, *problems])),
        "Learned before closing": learned,
        "Agent's reply": _by_repeat(["\nThen: ".join(trial.replies) for trial in case.trials]),
        "Earlier ruling": str(brief.earlier or ""),
    }


def lines_of(rows: Sequence[Json], *, bare: bool = False) -> list[str]:
    """`bare`: a lone value needs no name, since its heading gives one."""

    def line(row: Json) -> str:
        return (
            plain(row) if not isinstance(row, dict) else plain(*row.values()) if bare and len(row) == 1 else pairs(row)
        )

    more = len(rows) - _MOST_ROWS
    return [*map(line, rows[:_MOST_ROWS]), *[f"and {count(more, 'more row')}"] * (more > 0)]


def _decision(trial: Trial, tools: Toolset) -> str:
    """With all that it gave, since its reason is among that; and with its other actions."""
    decision = decide(trial.calls, tools)
    others = [
        c
        for _, c in attempts(trial.calls, tools)
        if not (decision.is_real and tools[c.tool].decides and c.status == "ok")
    ]
    also = "".join(
        f"\n{'also' if c.status == 'ok' else 'tried'} {described(Decision(c.tool, c.arguments))}"
        for c in others[:_MOST_ROWS]
    )
    return described(decision) + ("" if trial.status == "done" else f" [{trial.status}]") + also


def _by_repeat(texts: Sequence[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    return "\n".join(f"Repeat {repeat}: {text}" for repeat, text in enumerate(texts, start=1))


def _reads(trials: Sequence[Trial], tools: Toolset) -> Iterator[str]:
    for call in (call for trial in trials for call in trial.calls if call.status == "ok"):
        if not tools[call.tool].is_action:
            rows = call.result if isinstance(call.result, list) else [call.result]
            yield "\n  ".join([f"{call.tool}: {count(len(rows), 'row')}", *lines_of(rows)])
