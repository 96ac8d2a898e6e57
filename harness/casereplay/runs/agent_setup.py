"""From an agent's name to its plan, once the study allows cases to go to it; and the counts that go with it."""

import os
from pathlib import Path

from casereplay.agents.environment import endpoint_variable, plain_environment
from casereplay.agents.plan import AgentPlan, agent_digest, definition_digest, describe_agent, plan_agent, require
from casereplay.model.base import Digest
from casereplay.model.errors import InputError, OutageError, nearest
from casereplay.model.run import Run
from casereplay.model.words import listed, quoted
from casereplay.runs.data_protection import check_clearance
from casereplay.runs.gradebook import plan_judge
from casereplay.study.load import StudyFile
from casereplay.user_code.digests import imported_files


def plan_named(study: StudyFile, name: str) -> AgentPlan:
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


def current_agent_digest(study: StudyFile, run: Run) -> Digest:
    """The digest that the run's agent has today. Nothing is started, and no key is needed.

    A run is often scored in another shell than the one that made it. So a variable that is not set here is taken to
    have the value that it had in the run. Raises `InputError` if the digest cannot be known.
    """
    place = study.place / "agents" / run.agent
    agent = study.settings.agents.get(run.agent)
    if agent is None:
        raise place.error(f"the study no longer has the agent {quoted(run.agent)}.", "Put it back under `agents`.")
    try:
        plan = describe_agent(agent, study.folder, place)
    except OSError as error:
        raise place.error(f"{error.filename} cannot be read: {error.strerror}.", "Check its permissions.") from None

    profile = plan.profile.model_copy(update={"code": _with_rules_as_they_were(study, plan, run)})
    if agent.provider and not agent.base_url and not os.environ.get(endpoint_variable(agent)):
        profile = profile.model_copy(update={"endpoint": run.profile.endpoint})
    if agent.image:
        profile = profile.model_copy(update={"image_digest": _current_image_digest(plan, run)})

    variables = plain_environment(agent)
    digest = agent_digest(agent, profile, variables)
    unset = sorted(name for name, value in variables.items() if not value)
    is_visibly_changed = any(
        getattr(profile, part) != getattr(run.profile, part) for part in ("target", "code", "endpoint", "image_digest")
    )
    if not unset or is_visibly_changed:
        return digest
    if run.profile.definition_digest is None:
        raise place.error(
            f"the agent's digest covers {listed(unset)}, which the environment does not have.",
            "Set what is missing as it was for the run.",
        )
    if run.profile.definition_digest == definition_digest(agent, profile.code):
        return run.agent_digest
    return digest


def changed_agent_files(study: StudyFile, run: Run) -> list[str]:
    """Gives the agent's files that are new, gone or different since the run. Call `current_agent_digest` first."""
    agent = study.settings.agents[run.agent]
    plan = describe_agent(agent, study.folder, study.place / "agents" / run.agent)
    today = _with_rules_as_they_were(study, plan, run)
    return sorted(name for name in today | run.profile.code if today.get(name) != run.profile.code.get(name))


def _with_rules_as_they_were(study: StudyFile, plan: AgentPlan, run: Run) -> dict[str, Digest]:
    """Gives today's digests of the agent's files, but those of the run for files that hold only rules.

    By default every `.py` file beside a Python agent is in its digest, yet a new rule must need no rerun.
    """
    if not plan.agent.python or plan.agent.code:
        return plan.profile.code
    agent_file = Path(plan.argv[0])
    used_by_agent = {agent_file, *imported_files(agent_file, [agent_file.parent])}
    references = [rule.python for rule in study.settings.rules.values() if rule.python]
    rule_files = {study.folder / reference.rpartition(":")[0] for reference in references}

    code = dict(plan.profile.code)
    for path in rule_files - used_by_agent:
        name = Path(os.path.relpath(path, study.folder)).as_posix()
        if name in run.profile.code:
            code[name] = run.profile.code[name]
        else:
            code.pop(name, None)
    return code


def _current_image_digest(plan: AgentPlan, run: Run) -> str | None:
    name = plan.profile.target
    recorded = run.profile.image_digest
    if "sha256:" in name and name == run.profile.target:  # a name with a digest cannot move to other content
        return recorded
    require("containers", f"{plan.place}: looking up an image")
    from casereplay.containers.engine import local_image_digests  # an extra

    try:
        digests = local_image_digests(name, plan.place)
    except OutageError as outage:
        raise InputError(str(outage), "Check the container engine with `docker info`.") from None
    # An image that was pushed after the run has gained a digest, and is still the same image.
    return recorded if recorded in digests else digests[0]


def check_counts(**counts: int | None) -> None:
    for name, number in counts.items():
        if number is not None and number < 1:
            raise InputError(f"--{name.replace('_', '-')} is {number}.", "Give 1 or more.")
