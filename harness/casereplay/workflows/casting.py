"""From an agent's name to its plan, once the study allows cases to go to it; and the counts that go with it."""

from casereplay.agents.plan import Plan, plan_agent
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import quoted
from casereplay.study.load import StudyFile
from casereplay.workflows.clearance import check_clearance
from casereplay.workflows.grading import plan_judge


def plan_named(study: StudyFile, name: str) -> Plan:
    agents, place = study.settings.agents, study.place / "agents"
    if name not in agents:
        mend = nearest(name, agents) if agents else "Add one: `agents: {NAME: {python: FILE.py:FUNCTION}}`."
        raise place.error(f"there is no agent {quoted(name)}.", mend)
    # The judges too, so that a missing key is found before the trials are paid for.
    judges = [
        plan_judge(study, judged) for judged, rule in study.settings.rules.items() if rule.judge and study.policy.rules
    ]
    check_clearance(study, [plan := plan_agent(agents[name], study.folder, place / name), *judges])
    return plan


def check_counts(**counts: int | None) -> None:
    for name, number in counts.items():
        if number is not None and number < 1:
            raise InputError(f"--{name.replace('_', '-')} is {number}.", "Give 1 or more.")
