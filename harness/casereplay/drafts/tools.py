"""Drafts the tools, and a starter agent that uses them."""

from casereplay.drafts.document import DraftSection

_MOST_ACTIONS = 25
_AGENT = '''\
"""A starter agent. It reads every table, and then always gives the commonest outcome: put yours in its place."""


def starter(case, tools):
    # case.request is the request, case.now its arrival, and tools.schemas describes the tools.
    look_ups = {reads!r}  # These are the tools that read the records.
    records = {{name: tools.call(name) for name in look_ups}}
    tools.call({action!r}, {label}reason=f"The commonest outcome; {{sum(map(len, records.values()))}} rows were read.")
    return "We have dealt with your request."
'''


def draft_tools(tables: DraftSection, labels: list[str]) -> DraftSection:
    """Drafts a tool to read each table, and the actions that decide a case."""
    tools = DraftSection()
    for name in tables.values:
        reader = DraftSection(description=f"The rows of {name}, as known at arrival.", read=f'select * from "{name}"')
        tools.put(f"get_{name}", reader)
    if len(labels) > _MOST_ACTIONS:
        params = {"outcome": {"type": "string", "enum": labels}, "reason": "string"}
        decide = DraftSection(description="Decide the case.", params=params, decides={"param": "outcome"})
        tools.put("decide", decide, f"{len(labels)} outcomes are too many for an action each")
        return tools
    for label in labels:
        action = DraftSection(description=f"Decide: {label}.", params={"reason": "string"}, decides=label)
        tools.put(f"decide_{label}", action)
    return tools


def starter_agent(tables: DraftSection, labels: list[str]) -> str:
    """Returns the source of an agent that always gives the first label."""
    reads = [f"get_{name}" for name in tables.values]
    if len(labels) > _MOST_ACTIONS:
        return _AGENT.format(reads=reads, action="decide", label=f"outcome={labels[0]!r}, ")
    return _AGENT.format(reads=reads, action=f"decide_{labels[0]}", label="")
