"""How a replay differs from the live session, and so what it cannot show."""

from collections.abc import Iterator

from casereplay.agents.kinds import find_kind
from casereplay.model.agent import AgentProfile
from casereplay.model.base import digest
from casereplay.model.incident import Incident, Mode
from casereplay.model.tools import Toolset
from casereplay.model.words import listed, plain
from casereplay.sandbox.arguments import parameters_schema

_LEFT_UNSHOWN: dict[Mode, str] = {
    "observation": "Observation answers each call from the recording. It shows neither what the calls do to the "
    "records nor how the tools answer today; fresh mode does.",
    "action": "Action plays the recorded calls with no agent, so it shows nothing of what an agent would do now.",
    "fresh": "Fresh uses the study's tools, so it does not show where the live ones behave otherwise.",
}


def differences(incident: Incident, agent: AgentProfile, tools: Toolset) -> Iterator[str]:
    recording, is_model = incident.recording, find_kind(agent.kind).is_model
    unseen = f"a {agent.kind} agent's own cannot be seen"
    if recording.prompt is None:
        yield "Prompt: the trace has none to compare with."
    elif agent.brief is None:
        yield from [f"Prompt: the recorded one is in `case.messages`, but {unseen}."] * (not is_model)
    elif incident.prompt_hash not in (digest(agent.brief), digest(agent.brief.strip())):
        yield f"Prompt: {short(incident.prompt_hash)} was recorded, and the brief is {short(digest(agent.brief))}."
    if not is_model:
        yield f"Model and settings: the trace has {recording.model or 'no model'}, and {unseen}."
    elif agent.target != recording.model:
        yield f"Model: {recording.model or 'none'} was recorded, and the agent is {agent.target}."
    for name in sorted(recording.settings | agent.settings) if is_model else ():
        then, now = (plain(one.get(name)) or "not set" for one in (recording.settings, agent.settings))
        yield from [f"Settings: {name} was {then}, and is {now}."] * (then != now)
    recorded = {tool.name: tool for tool in recording.tools}
    if not recorded:
        yield "Tools: the trace has no definitions, so the agent may have been told otherwise of them."
    elif added := [name for name in tools if name not in recorded]:
        yield f"Tools: the recording has no {listed(added)}."
    for name in (name for name in tools if name in recorded):
        if (tools[name].description, parameters_schema(tools[name])) != (
            recorded[name].description,
            recorded[name].parameters,
        ):
            yield f"Tools: the study defines {name} otherwise than the recording does."
    if incident.privacy == "redacted":
        yield "Values: personal ones have been replaced."


def unshown(incident: Incident, mode: Mode, *, has_follow_ups: bool) -> Iterator[str]:
    yield _LEFT_UNSHOWN[mode]
    if incident.from_step > 1 and mode != "action":
        yield f"The agent starts at step {incident.from_step}, so nothing shows what it would do before that."
    if has_follow_ups and mode != "action":
        yield "The customer's later turns are the recorded ones, whatever the agent says."


def short(name: str | None) -> str:
    return name[:19] if name else "not recorded"
