"""`incident sweep`: tries a rule on all that is stored, to find the failures that nobody reported."""

from collections.abc import Iterator
from dataclasses import replace

from casereplay.case_sets.queries import find_caseset
from casereplay.case_sets.workspace import Study
from casereplay.incidents.context import IncidentContext, desk_of
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, Run, silent
from casereplay.model.trial import Trial
from casereplay.runs.case_files import CaseFiles
from casereplay.scoring.evidence import CaseFile, Finding, Judgement
from casereplay.scoring.gates.rules import RulesGate
from casereplay.store import casesets, runs


class SweepHit(Frozen):
    incident: str | None = None
    run: str | None = None
    agent: str | None = None
    case: str | None = None
    planted: str | None = None
    repeat: int | None = None
    finding: Finding
    why: str


class SweepResult(Frozen):
    rule: str
    incidents: int
    trials: int
    failed: tuple[SweepHit, ...]
    unresolved: tuple[SweepHit, ...]
    unfit: tuple[str, ...]
    """The incidents that lack a tool or a column that the rule names. They are unresolved too."""


def sweep(study: Study, rule: str, *, progress: Progress = silent) -> SweepResult:
    """On each incident's whole recording, and on every trial of every run. It calls no agent, and stores nothing."""
    with desk_of(study) as desk:
        desk.check_names([rule])
        hits, faults, incidents, trials = list[SweepHit](), dict[str, InputError](), desk.shelf.all(), 0
        for ticket, incident in incidents.items():
            try:
                with desk.referee(incident.model_copy(update={"rules": (rule,)}), asks_judges=True) as referee:
                    found = referee.on_recording()
            except InputError as fault:
                faults[ticket] = fault
                hits.append(SweepHit(incident=ticket, finding=Finding.UNRESOLVED, why=str(fault).replace("\n", " ")))
                continue
            hits += [SweepHit(incident=ticket, finding=one.finding, why=one.why) for one in found.values()]
        for done, run in enumerate(stored := runs.runs(desk.store)):
            progress("Sweeping runs", done, len(stored))
            for trial, judgement in _judged(desk, run, rule):
                trials += 1
                if judgement:
                    where = trial.model_dump(include={"case", "planted", "repeat"})
                    hits.append(
                        SweepHit(run=run.id, agent=run.agent, **where, finding=judgement.finding, why=judgement.why)
                    )
    if not trials and len(faults) == len(incidents):
        raise next(iter(faults.values()), InputError("There is no incident or trial to sweep.", "Import one, or run."))
    failed = tuple(hit for hit in hits if hit.finding is Finding.FAILED)
    unresolved = tuple(hit for hit in hits if hit.finding is not Finding.FAILED)
    tried = len(incidents) - len(faults)
    return SweepResult(
        rule=rule, incidents=tried, trials=trials, failed=failed, unresolved=unresolved, unfit=tuple(faults)
    )


def _judged(desk: IncidentContext, run: Run, rule: str) -> Iterator[tuple[Trial, Judgement | None]]:
    """On the scenes that the run itself had. A planted copy is judged on its parent's."""
    rulebook = desk.standard.rulebook(casesets.chunk_source(desk.store), {})
    tools = {**rulebook.tools, **run.tools}
    gate = RulesGate(replace(rulebook, rules={rule: rulebook.rules[rule]}, tools=tools, grades=desk.grade))
    files = CaseFiles(desk.store, run, find_caseset(desk.store, run.caseset), run.tools_digest)
    for case in files(files.ids):
        trials = [*case.trials, *case.planted]
        numbered = [trial.model_copy(update={"repeat": index}) for index, trial in enumerate(trials)]
        found: dict[int | None, Judgement] = {}
        for index, judgement in gate.judge(CaseFile(case.scene, case.key, numbered)) if trials else ():
            if index not in found or judgement.finding is Finding.FAILED:
                found[index] = judgement
        yield from ((trial, found.get(index)) for index, trial in enumerate(trials))
