"""All that a worker is told about a run."""

from casereplay.model.base import Frozen
from casereplay.model.code import Agent
from casereplay.model.tools import Tool


class Setup(Frozen):
    agent: Agent
    file: str
    function: str
    place: str
    """Where the study names the agent, for messages."""
    tools: dict[str, Tool]
    written: tuple[str, ...] = ()
    """The tables that effects write."""
