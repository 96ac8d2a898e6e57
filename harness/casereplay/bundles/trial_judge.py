"""Puts a bundle's own rules and answer keys to the trials of a cold start, with the gates that a run uses."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from casereplay.bundles.agent_inputs import AgentInputs
from casereplay.bundles.contents import BundleCriteria, RecordedIncident
from casereplay.bundles.manifest import OracleCheck
from casereplay.bundles.rounds import Round
from casereplay.bundles.verification import GROUNDING, OUTCOME
from casereplay.incidents.rule_evaluator import refereeing
from casereplay.incidents.script import Script
from casereplay.model.base import Frozen, Json
from casereplay.model.errors import InputError
from casereplay.model.scene import Scene
from casereplay.model.trial import Trial
from casereplay.model.words import listed
from casereplay.scoring.evidence import CaseFile, Finding, Gate, conclude
from casereplay.scoring.gates.grounding import GroundingGate
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.gates.rules import RulesGate
from casereplay.scoring.python_rules import PythonRules
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.texts.grounding import Grounding
from casereplay.user_code.crashes import parse_agent_crash
from casereplay.user_code.rule_process import FunctionSource


class JudgeInput(Frozen):
    stage: AgentInputs
    standard: BundleCriteria
    checks: tuple[OracleCheck, ...]
    brief: str | None
    trials: tuple[tuple[Trial, ...], ...]
    """For each scene."""

    def verdicts(self, functions: PythonRules) -> list[list[Round]]:
        (scenes, chunks), standard = self.stage.scenes(), self.standard
        tools = self.stage.tools if standard.tools is None else standard.tools
        book = Rulebook(standard.rules, functions, {}, tools, chunks, standard.turns, standard.grounding)
        if standard.incident:
            return [list(_of_incident(standard.incident, book, scenes[0], self.trials[0]))]
        gates = {("rule", name): RulesGate(replace(book, rules={name: rule})) for name, rule in book.rules.items()}
        grounding = Grounding(tools, standard.grounding.ids, standard.grounding.ignore, self.brief)
        invariants: dict[str, Gate] = {OUTCOME: OutcomeGate(tools), GROUNDING: GroundingGate(grounding)}
        held = {("invariant", c.name): invariants[c.name] for c in self.checks if c.kind == "invariant"}
        return [
            [
                _of_case(CaseFile(scene, key, [trial.model_copy(update={"repeat": 1})]), {**gates, **held})
                for trial in own
            ]
            for scene, key, own in zip(scenes, standard.keys, self.trials, strict=True)
        ]


def judge_in_cell(job: dict[str, Json], folder: Path) -> Json:
    """Python rules are the bundle's code too, so they get a cold start of their own, with no agent in it."""
    hearing = JudgeInput.model_validate_json(job["hearing"])
    with closing(PythonRules()) as functions:
        for name, rule in hearing.standard.rules.items():
            file, _, function = (rule.python or "").rpartition(":")
            try:
                if file:
                    place = f"The rule {name}"
                    functions.load(FunctionSource(name, folder / file, function, place, folder))
            except InputError as unfit:
                return str(unfit).partition("\n")[0]
        return [[one.model_dump(mode="json") for one in own] for own in hearing.verdicts(functions)]


def _of_case(case: CaseFile, gates: Mapping[tuple[str, str], Gate]) -> Round:
    trial, found = case.trials[0], {what: conclude(case, gate, 1) for what, gate in gates.items()}
    failed = [
        OracleCheck.model_validate({"kind": kind, "name": name, "detail": trial.decision if name == OUTCOME else None})
        for (kind, name), judgement in found.items()
        if judgement.finding is Finding.FAILED
    ]
    is_silent = not (trial.calls or "".join(trial.replies).strip())
    said = [*(judgement.why for judgement in found.values()), trial.error, "The agent was silent." * is_silent]
    is_judged = all(judgement.finding is not Finding.UNRESOLVED for judgement in found.values())
    return Round(
        failed=(*failed, *_crash(trial)),
        finished=trial.status == "done" and is_judged and not is_silent,
        why=" ".join(dict.fromkeys(filter(None, said))),
    )


def _of_incident(incident: RecordedIncident, book: Rulebook, scene: Scene, trials: Sequence[Trial]) -> Iterator[Round]:
    script = Script(scene.id, incident.recording, incident.from_step, scene.now, scene.timezone)
    book = replace(book, reads={"": {(table, "") for table in incident.watched}})
    with refereeing(book, script, incident.whole) as referee:
        for trial in trials:
            draws = [referee.on_try(one, trial.error or trial.status) for one in trial.tries()]
            draw = next((draw for draw in draws if draw.broken), draws[0])
            lacking = dict.fromkeys(call.tool for call in trial.calls if call.tool in incident.lacking)
            yield Round(
                failed=(*(OracleCheck(kind="rule", name=name) for name in draw.broken), *_crash(trial)),
                finished=draw.finished and draw.finding is not Finding.UNRESOLVED and not lacking,
                why=draw.why or f"The study has no tool {listed(lacking)}, which the live agent had." * bool(lacking),
            )


def _crash(trial: Trial) -> Iterator[OracleCheck]:
    """Its type and its file. A line's number would move with any edit."""
    if crash := parse_agent_crash(trial.error):
        yield OracleCheck(kind="fingerprint", name=crash.exception, detail=[crash.file] if crash.file else [])
