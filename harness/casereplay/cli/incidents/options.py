"""Defines the options that several `incident` commands share."""

from typing import Annotated, Literal

import typer

Ticket = Annotated[str, typer.Argument(metavar="TICKET", help="The ticket that names the incident.")]
Agent = Annotated[str, typer.Argument(metavar="AGENT", help="A name under `agents` in the study.")]
AnyAgent = Annotated[
    str | None, typer.Argument(metavar="AGENT", help="A name under `agents` in the study. Action mode needs none.")
]
Mode = Annotated[
    Literal["observation", "action", "fresh"] | None,
    typer.Option(help="How the incident is replayed. Its own mode is observation until you change it."),
]
Rules = Annotated[
    list[str] | None,
    typer.Option("--rule", metavar="NAME", help="A rule that judges the incident. It may be repeated."),
]
FromStep = Annotated[
    int | None, typer.Option(metavar="N", help="Start the agent at this call, with all before it as context.")
]
Concurrency = Annotated[int, typer.Option(metavar="N", help="How many draws to make at once.")]
Minimal = Annotated[bool, typer.Option("--minimal", help="Use the minimised recording instead of the whole one.")]
