"""The blobs that are JSON: what the agent is held to, and what services answered."""

from pydantic import Field

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Frozen
from casereplay.model.checks import GroundingSettings, Rule
from casereplay.model.recording import Recording
from casereplay.model.tools import Tool


class RecordedIncident(Frozen):
    """What an incident's draws are judged against."""

    recording: Recording
    from_step: int = Field(ge=0)
    watched: tuple[str, ...]
    """The tables that its rules read."""
    lacking: tuple[str, ...] = ()
    """In fresh mode: the live agent's tools that the study has not."""
    whole: Recording | None = None
    """Of one that has been minimised: the tools that it had, which still give the rules their tables."""


class BundleCriteria(Frozen):
    rules: dict[str, Rule]
    tools: dict[str, Tool] | None = None
    """The study's own, where the stage has an incident's too."""
    unjudged: tuple[str, ...] = ()
    """The rules that were left out, since a model judges them."""
    keys: tuple[AnswerKey, ...] = ()
    """One for each case."""
    incident: RecordedIncident | None = None
    turns: bool = False
    grounding: GroundingSettings = GroundingSettings()


class HttpExchange(Frozen):
    method: str
    path: str
    request: str
    status: int = Field(ge=100, le=599)
    content_type: str = Field(pattern=r"^[ -~]*$")
    response: str


class HttpExchanges(Frozen):
    exchanges: tuple[HttpExchange, ...]
