"""Options that several `incident` commands share."""

from typing import Annotated, Literal

import typer

Ticket = Annotated[str, typer.Argument(metavar="TICKET", help="The incident.")]
Agent = Annotated[str, typer.Argument(metavar="AGENT", help="A name under `agents` in the study.")]
AnyAgent = Annotated[
    str | None, typer.Argument(metavar="AGENT", help="A name under `agents` in the study. Action mode needs none.")
]
Mode = Annotated[
    Literal["observation", "action", "fresh"] | None,
    typer.Option(help="How it is replayed. An incident's own is observation, until that is changed."),
]
Rules = Annotated[
    list[str] | None, typer.Option("--rule", metavar="NAME", help="A rule that it is held to. It may be repeated.")
]
FromStep = Annotated[
    int | None, typer.Option(metavar="N", help="Start the agent at this call, with all before it as context.")
]
Concurrency = Annotated[int, typer.Option(metavar="N", help="Draws at once.")]
Minimal = Annotated[bool, typer.Option("--minimal", help="The minimised recording, in place of the whole.")]
