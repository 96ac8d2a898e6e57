"""How incidents and their rates read in a terminal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from casereplay.cli.terminal import paragraph, say
from casereplay.model.words import count, listed, pairs, plain

if TYPE_CHECKING:
    from casereplay.incidents.commands.reproduce import Rate
    from casereplay.incidents.commands.show import IncidentView, StepView
    from casereplay.model.incident import DrawCounts

_WIDTH = 100


def failed(counts: DrawCounts) -> str:
    unresolved = f", and {counts.unresolved:,} unresolved" * bool(counts.unresolved)
    return f"{counts.failed:,} of {count(counts.draws, 'draw')} failed{unresolved}"


def rate(one: Rate) -> str:
    low, high = one.interval
    return f"{failed(one)}: {one.rate:.0%}, with a 95% interval of {low:.1%} to {high:.1%}"


def points(lines: Iterable[str], heading: str = "") -> None:
    for index, line in enumerate(lines):
        if heading and not index:
            say(heading)
        paragraph(line, "- ")


def clipped(text: str, most: int | None = _WIDTH) -> str:
    if most is None:
        return text.replace("\n", "\n" + " " * 13)
    return line if len(line := " ".join(text.split())) <= most else line[: most - 1] + "…"


def call_text(call: StepView, most: int | None = _WIDTH) -> str:
    result = clipped(plain(call.result) or "(empty)", most) if call.answered else "(no result was recorded)"
    return f"{call.tool}({clipped(pairs(call.arguments), most and 2 * most)})\n{' ' * 13}-> {result}"


def tell_frozen(view: IncidentView) -> None:
    from casereplay.incidents.differences import short

    sizes = {"message": view.messages, "call": view.calls, "tool definition": view.tools, "document": view.documents}
    say(f"Trace:   {view.format}, with {listed(count(len(items), noun) for noun, items in sizes.items() if items)}")
    say(f"Model:   {view.model or 'not recorded'}" + f" ({clipped(pairs(view.settings))})" * bool(view.settings))
    say(f"Prompt:  {short(view.prompt_hash)}")
    if view.tables:
        say("Records: " + listed(f"{name} ({count(rows, 'row')})" for name, rows in view.tables.items()))
    start = f"step {view.from_step}" if view.from_step and view.calls else "the first message"
    say(f"Replay:  {view.mode} mode, from {start}, held to {listed(view.rules) or 'any rule that fits it'}")
    points(view.gaps, "What it lacks:")


def tell_breaks(view: IncidentView) -> None:
    for one in view.breaks:
        where = f"At step {one.step}" if one.step else "By the end" if one.line is None else "In a reply"
        paragraph(f"{where}: {one.why}")
    if not view.breaks:
        say("The recording breaks no rule that can be judged without a model.")


def tell_conversation(view: IncidentView, *, in_full: bool) -> None:
    most, was_context = None if in_full else _WIDTH, True
    for index, line in enumerate(view.conversation):
        if was_context and not (was_context := line.is_context):
            say("  -- the agent starts here --")
        label = f"step {line.step}" if line.step else line.role
        text = call_text(view.calls[line.step - 1], most) if line.step else clipped(line.content, most)
        rules = [one.rule for one in view.breaks if one.line == index]
        say(f"{'!' if rules else ' '} {label:<10} {text}".rstrip())
        if rules:
            say(f"{' ' * 13}^ breaks {listed(rules)}")
    if was_context:
        say("  -- the agent starts here --")
