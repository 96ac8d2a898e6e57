"""Turns one row that the process owner filled in into a ruling, or says what is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from casereplay.answers.rulings import Ruling, RulingKind
from casereplay.model.base import Digest, digest_of
from casereplay.model.errors import nearest
from casereplay.model.run import Run
from casereplay.model.tools import Toolset, decidable
from casereplay.model.trial import Decision
from casereplay.model.words import listed, quoted
from casereplay.model.workbook_columns import CORRECT, REASON, REVIEWER, VALUES, Reference
from casereplay.review.values import BadRowError, typed_values
from casereplay.scoring.evidence import CaseFile
from casereplay.scoring.gates.decisions import compared, described, same_decision
from casereplay.study.load import fold

if TYPE_CHECKING:
    from casereplay.review.entries import RulingEntry  # brings in openpyxl


def entry_digest(entry: "RulingEntry") -> Digest:
    """The same wherever the row is moved to, and however a spreadsheet pads it."""
    cells = entry[1:] if entry.values else entry[1:-1]
    # Rulings store this digest, so it must not change when `fold` does.
    return digest_of([" ".join(text.split()).casefold() for text in cells])


def outcome_labels(tools: Toolset, agreed: Sequence[str]) -> list[str]:
    """The outcomes to offer: those that a tool names, and those of other cases that a tool can decide."""
    named = [label for tool in tools.values() for label in tool.labels() or ()]
    return sorted(label for label in {*named, *agreed} if decidable(tools, label))


@dataclass(frozen=True)
class RulingParser:
    tools: Toolset
    spellings: Mapping[str, str]
    """Each way to type an outcome, with its label: the labels, and the export's own values under `map`."""
    escalation: str

    def ruling(self, entry: "RulingEntry", case: CaseFile, run: Run, *, excluded: bool) -> Ruling:
        kind = next((kind for kind in RulingKind if fold(kind) == fold(entry.ruling)), None)
        if kind is None:
            raise BadRowError(f"{quoted(entry.ruling)} is no ruling. Choose from {listed(RulingKind)}.")
        decision = self._decision(kind, entry, case, run)
        kept = decision.label if decision else case.key.expected
        if entry.correct and self._label(entry.correct) != kept:
            raise BadRowError(
                f"{CORRECT} is {quoted(entry.correct)}, which {quoted(kind)} does not give. "
                f"Empty it, or choose {quoted(RulingKind.OTHER)}."
            )
        if entry.values and kind is not RulingKind.OTHER:
            raise BadRowError(f"{quoted(kind)} takes no {VALUES}. Empty that, or choose {quoted(RulingKind.OTHER)}.")
        reference = Reference.read(entry.reference)
        ruling = Ruling(
            case=case.scene.id,
            kind=kind,
            outcome=decision.label if decision else None,
            arguments=decision.arguments if decision else {},
            as_requested=tuple(
                name
                for name, one in case.key.arguments.items()
                if decision and one.in_request and name in decision.arguments and one.value == decision.arguments[name]
            ),
            reason=entry.reason,
            reviewer=entry.reviewer,
            run=run.id,
            scene_digest=case.trials[0].scene_digest,
            workbook=entry.reference,
            entry=entry_digest(entry),
            spot_check=bool(reference and reference.spot_check) and agreed_with_the_handler(case, run),
        )
        if ruling.spot_check and not entry.reviewer:
            raise BadRowError(f"a spot check counts as evidence. Fill in {REVIEWER}.")
        lacking = [header for header, text in ((REASON, entry.reason), (REVIEWER, entry.reviewer)) if not text]
        if not changes_anything(ruling, case, excluded=excluded):
            # Unsigned, it must not hold the outcome in place against a later appeal either.
            unsigned: dict[str, object] = {"outcome": None, "arguments": {}} if lacking else {}
            return ruling.model_copy(update={"upheld": case.key.expected, **unsigned})
        if lacking:
            raise BadRowError(f"{quoted(kind)} changes the case set. Fill in {listed(lacking)}.")
        if decision and not decidable(self.tools, decision.label):
            mend = nearest(decision.label, outcome_labels(self.tools, list(self.spellings.values())))
            raise BadRowError(f"no tool can decide {quoted(decision.label)}, so no agent could pass this case. {mend}")
        return ruling

    def _decision(self, kind: RulingKind, entry: "RulingEntry", case: CaseFile, run: Run) -> Decision | None:
        if kind in (RulingKind.AGENT_IS_RIGHT, RulingKind.EITHER):
            return _agents_decision(kind, case, run)
        if kind is RulingKind.OTHER:
            if not (entry.correct or entry.values):
                raise BadRowError(f"{quoted(kind)} does not say which. Fill in {CORRECT}.")
            label = self._label(entry.correct) if entry.correct else case.key.expected
            can_have = entry.values and decidable(self.tools, label)
            return Decision(label, typed_values(entry.values, label, case.key, self.tools) if can_have else {})
        return Decision(self.escalation, {}) if kind is RulingKind.SEND_TO_PERSON else None

    def _label(self, typed: str) -> str:
        alike = {label for spelling, label in self.spellings.items() if fold(spelling) == fold(typed)}
        return self.spellings.get(typed) or (alike.pop() if len(alike) == 1 else typed)


def changes_anything(ruling: Ruling, case: CaseFile, *, excluded: bool) -> bool:
    if ruling.kind is RulingKind.EXCLUDE:
        return not excluded
    return ruling.outcome is not None and (excluded or ruling.apply(case.key) != case.key)


def agreed_with_the_handler(case: CaseFile, run: Run) -> bool:
    exported = (case.unruled or case.key).accepted
    return sum(trial.status == "done" and trial.decision in exported for trial in case.trials) == run.repeats


def _agents_decision(kind: RulingKind, case: CaseFile, run: Run) -> Decision:
    reached = [compared(trial.calls, run.tools, case.key) for trial in case.trials]
    finished = sum(trial.status == "done" for trial in case.trials) == run.repeats
    if not finished or not all(d.is_real and same_decision(d, other, case.key) for d in reached for other in reached):
        what = "; ".join(map(described, reached)) if finished else "not all of them finished"
        raise BadRowError(
            f"{quoted(kind)} needs all repeats to reach one real decision ({what}). "
            f"Choose {quoted(RulingKind.OTHER)} and fill in {CORRECT}."
        )
    return reached[0]
