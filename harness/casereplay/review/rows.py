"""What the process owner is told about each disagreement."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casereplay.answers.rulings import Ruling
from casereplay.model.tools import Toolset
from casereplay.model.trial import Decision, Trial, decide
from casereplay.model.words import count, listed, pairs, plain, quoted
from casereplay.scoring.evidence import CaseFile, Finding
from casereplay.scoring.gates.decisions import described
from casereplay.scoring.scorecard import CaseFinding

SHEET = "Disagreements"
CASE, RULING, CORRECT, REASON, REVIEWER = "Case", "Ruling", "Correct outcome", "Reason", "Reviewer"
INPUTS = (RULING, CORRECT, REASON, REVIEWER)
REFERENCE = "Reference"
WIDTHS = {
    CASE: 13,
    "Request": 38,
    "Agreed outcome": 20,
    "Agent's decision": 26,
    "What failed": 44,
    RULING: 24,
    CORRECT: 19,
    REASON: 32,
    REVIEWER: 16,
    "Original decision and notes": 32,
    "What the agent read": 70,
    "Agent's reply": 38,
    "Earlier ruling": 28,
    REFERENCE: 32,
}
_MOST_ROWS_READ = 6


class Reference(NamedTuple):
    """What each row says of the export that it belongs to."""

    run: str
    rulings: int
    """How many the store had at the time."""
    copy: str

    def __str__(self) -> str:
        return f"{self.run}/{self.rulings}/{self.copy}"

    @classmethod
    def read(cls, text: str) -> "Reference | None":
        parts = re.fullmatch(r"([^/]+)/([0-9]{1,9})/(\w+)", text)
        return cls(parts[1], int(parts[2]), parts[3]) if parts else None


def disagreement(
    case: CaseFile, findings: Sequence[CaseFinding], tools: Toolset, contradicts: Sequence[str], earlier: Ruling | None
) -> dict[str, str]:
    """`contradicts` names the rules that the agreed outcome itself breaks."""
    key, scene = case.key, case.scene
    failed: dict[str, list[str]] = {}
    for found in findings:
        if found.finding is Finding.FAILED:
            failed.setdefault(found.why, []).append(found.gate)
    problems = [f"{listed(gates).capitalize()}: {why}" for why, gates in failed.items()]
    problems += [f"The agreed outcome itself breaks the rule {quoted(rule)}." for rule in contradicts]
    overturned = ", later overturned" if "overturned" in key.tags else ""
    return {
        CASE: scene.id,
        "Request": f"Arrived {scene.local_now:%Y-%m-%d %H:%M}\n"
        + "\nThen: ".join([pairs(scene.request, "\n"), *scene.follow_ups]),
        "Agreed outcome": described(Decision(key.expected, key.agreed_arguments())),
        "Agent's decision": _by_repeat([_decision(trial, tools) for trial in case.trials]),
        "What failed": "\n".join(problems),
        "Original decision and notes": "\n".join(filter(None, [key.original + overturned, pairs(key.reveals, "\n")])),
        "What the agent read": "\n".join(dict.fromkeys(_reads(case.trials, tools))),
        "Agent's reply": _by_repeat(["\nThen: ".join(trial.replies) for trial in case.trials]),
        "Earlier ruling": str(earlier or ""),
    }


def _decision(trial: Trial, tools: Toolset) -> str:
    return described(decide(trial.calls, tools)) + ("" if trial.status == "done" else f" [{trial.status}]")


def _by_repeat(texts: Sequence[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    return "\n".join(f"Repeat {repeat}: {text}" for repeat, text in enumerate(texts, start=1))


def _reads(trials: Sequence[Trial], tools: Toolset) -> Iterator[str]:
    for call in (call for trial in trials for call in trial.calls if call.status == "ok"):
        if not tools[call.tool].is_action:
            rows = call.result if isinstance(call.result, list) else [call.result]
            lines = [f"  {pairs(row) if isinstance(row, dict) else plain(row)}" for row in rows[:_MOST_ROWS_READ]]
            more = [f"  and {count(len(rows) - len(lines), 'more row')}, in the report"] * (len(rows) > len(lines))
            yield "\n".join([f"{call.tool}: {count(len(rows), 'row')}", *lines, *more])
