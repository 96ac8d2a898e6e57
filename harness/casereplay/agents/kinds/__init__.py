"""Holds one file for each kind of agent.

To add a kind called `NAME`:

1. Write `NAME.py` here. It subclasses `AgentKind`, and sets `KIND` to an instance of that class.
2. Add the field `NAME` to `model.agent.Agent`, marked with `KindKey`. That is its key in the study file.

`tests/agents/test_new_kind.py` has a short example, and `command.py` a full one.
"""

from functools import cache
from importlib import import_module

from casereplay.agents.kinds.base import AgentKind


@cache
def find_kind(name: str) -> AgentKind:
    """Returns the kind of agent with this name. Only that kind's file is imported."""
    kind: AgentKind = import_module(f"{__name__}.{name}").KIND
    return kind
