"""Describes how a replay differs from the live session, and what the replay therefore cannot show."""

from collections.abc import Iterator

from casereplay.agents.kinds import find_kind
from casereplay.model.agent import AgentProfile
from casereplay.model.base import digest
from casereplay.model.incident import Incident, Mode
from casereplay.model.recording import Recording
from casereplay.model.tools import Toolset
from casereplay.model.words import listed, plain
from casereplay.sandbox.arguments import parameters_schema

_SHORT_DIGEST_LENGTH = 19
_LIMIT_OF_MODE: dict[Mode, str] = {
    "observation": "Observation mode answers each call from the recording. It shows neither what the calls do to the "
    "records nor how the tools answer today; fresh mode does.",
    "action": "Action mode plays the recorded calls with no agent, so it does not show what an agent would do now.",
    "fresh": "Fresh mode uses the study's tools, so it does not show where the live tools behave differently.",
}


def describe_differences(incident: Incident, agent: AgentProfile, tools: Toolset) -> Iterator[str]:
    """Yields a sentence for each way in which this agent and these tools differ from the recorded ones."""
    yield from _prompt_differences(incident, agent)
    yield from _model_differences(incident.recording, agent)
    yield from _tool_differences(incident.recording, tools)
    if incident.privacy == "redacted":
        yield "Values: personal ones have been replaced."


def _prompt_differences(incident: Incident, agent: AgentProfile) -> Iterator[str]:
    if incident.recording.prompt is None:
        yield "Prompt: the trace has none to compare with."
    elif agent.brief is None:
        if not find_kind(agent.kind).is_model:
            yield f"Prompt: the recorded one is in `case.messages`, but a {agent.kind} agent's own cannot be seen."
    elif incident.prompt_hash not in (digest(agent.brief), digest(agent.brief.strip())):
        recorded = short_digest(incident.prompt_hash)
        yield f"Prompt: {recorded} was recorded, and the brief is {short_digest(digest(agent.brief))}."


def _model_differences(recording: Recording, agent: AgentProfile) -> Iterator[str]:
    if not find_kind(agent.kind).is_model:
        model = recording.model or "no model"
        yield f"Model and settings: the trace has {model}, and a {agent.kind} agent's own cannot be seen."
        return
    if agent.target != recording.model:
        yield f"Model: {recording.model or 'none'} was recorded, and the agent is {agent.target}."
    for name in sorted(recording.settings | agent.settings):
        recorded = plain(recording.settings.get(name)) or "not set"
        current = plain(agent.settings.get(name)) or "not set"
        if recorded != current:
            yield f"Settings: {name} was {recorded}, and is {current}."


def _tool_differences(recording: Recording, tools: Toolset) -> Iterator[str]:
    definitions = {tool.name: tool for tool in recording.tools}
    if not definitions:
        yield "Tools: the trace has no definitions, so the live agent may have been given different ones."
        return
    added = [name for name in tools if name not in definitions]
    if added:
        yield f"Tools: the recording has no {listed(added)}."
    for name, tool in tools.items():
        recorded = definitions.get(name)
        if recorded and (tool.description != recorded.description or parameters_schema(tool) != recorded.parameters):
            yield f"Tools: the study defines {name} differently from the recording."


def describe_limits(incident: Incident, mode: Mode, *, has_follow_ups: bool) -> Iterator[str]:
    """Yields a sentence for each thing that a replay in this mode does not show."""
    yield _LIMIT_OF_MODE[mode]
    if mode == "action":
        return
    if incident.from_step > 1:
        yield f"The agent starts at step {incident.from_step}, so nothing shows what it would do before that."
    if has_follow_ups:
        yield "The customer's later turns are the recorded ones, whatever the agent says."


def short_digest(full_digest: str | None) -> str:
    """Returns the start of a prompt's digest, for a message."""
    if not full_digest:
        return "not recorded"
    return full_digest[:_SHORT_DIGEST_LENGTH]
