"""The JSON blobs that hold the criteria for judging an agent, and the recorded answers of services."""

from pydantic import Field

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Frozen
from casereplay.model.checks import GroundingSettings, Rule
from casereplay.model.recording import Recording
from casereplay.model.tools import Tool


class RecordedIncident(Frozen):
    """The recording of an incident, against which each round is judged."""

    recording: Recording
    from_step: int = Field(ge=0)
    watched: tuple[str, ...]
    """The tables that its rules read."""
    lacking: tuple[str, ...] = ()
    """In fresh mode, the tools that the live agent had and that the study lacks."""
    whole: Recording | None = None
    """For a minimised incident, the tools of the full recording. The rules still need their tables."""


class BundleCriteria(Frozen):
    """The rules and answer keys that judge the agent. The manifest calls this blob `oracle.standard`."""

    rules: dict[str, Rule]
    tools: dict[str, Tool] | None = None
    """For an incident, the study's own tools. The agent's inputs may have the recording's tools as well."""
    unjudged: tuple[str, ...] = ()
    """The rules that were left out, since a model judges them."""
    keys: tuple[AnswerKey, ...] = ()
    """The answer key of each case, in the order of the scenes."""
    incident: RecordedIncident | None = None
    turns: bool = False
    grounding: GroundingSettings = GroundingSettings()


class HttpExchange(Frozen):
    """One request to a service, and its answer."""

    method: str
    path: str
    request: str
    status: int = Field(ge=100, le=599)
    content_type: str = Field(pattern=r"^[ -~]*$")
    response: str


class HttpExchanges(Frozen):
    """All the recorded exchanges with one service, in order."""

    exchanges: tuple[HttpExchange, ...]
