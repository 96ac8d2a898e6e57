"""Plays recorded calls against a reset sandbox, with no agent, to see what they do to the records."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from casereplay.incidents.script import Script, rows_to_chunk
from casereplay.model.base import compact
from casereplay.model.recording import Rows
from casereplay.model.scene import Chunk
from casereplay.model.trial import Call, attempts
from casereplay.model.words import count, listed, pairs
from casereplay.sandbox.playback import same
from casereplay.sandbox.trial_sandbox import Sandbox, ToolRuntime, TrialEnded
from casereplay.sql.dialect import quote

_ROWS_SHOWN = 3


class RecordedEffects(NamedTuple):
    """What happened when recorded calls were played against the study's tools."""

    calls: list[Call]
    """The calls, with the sandbox's results. A call to a tool that the study lacks keeps its recorded result."""
    tables: dict[str, Chunk]
    """The tables as the calls left them."""
    effects: list[str]
    """There is a sentence for each table that changed."""
    repeats: list[str]
    """There is a sentence for each action that took effect again, with the same arguments as an earlier one."""
    error: str | None


def act(script: Script, calls: Sequence[Call], runtime: ToolRuntime, written: Collection[str]) -> RecordedEffects:
    """Plays the calls in a new sandbox. `written` names the tables that the study's tools can change."""
    scene, _ = script.scene(answered=False)
    played = []
    tables = dict(script.tables)
    with closing(Sandbox(runtime, scene, script.tables, lambda _: None)) as sandbox:
        with suppress(TrialEnded):
            for call in calls:
                sandbox.turn = call.turn
                if call.tool in runtime.tools and call.status == "ok":
                    played.append(sandbox.call(call.tool, call.arguments))
                else:
                    played.append(call)
        for name in written:
            rows = sandbox.records.query(f"select * from {quote(name)}", {}, capped=False)
            tables[name] = rows_to_chunk(Rows(columns=tables[name].columns, rows=tuple(rows)))
    changes = [_describe_change(name, script.tables[name], tables[name]) for name in sorted(written)]
    return RecordedEffects(
        calls=played,
        tables=tables,
        effects=[change for change in changes if change],
        repeats=_describe_repeats(played, runtime),
        error=sandbox.error,
    )


def _describe_repeats(calls: Sequence[Call], runtime: ToolRuntime) -> list[str]:
    actions = [(step, call) for step, call in attempts(calls, runtime.tools) if call.status == "ok"]
    sentences = []
    for step, call in actions:
        first_step = next(
            other_step
            for other_step, other in actions
            if other.tool == call.tool and same(other.arguments, call.arguments)
        )
        if first_step < step:
            action = f"{call.tool}({pairs(call.arguments)})"
            sentences.append(f"Step {step} did again what step {first_step} had done: {action}.")
    return sentences


def _describe_change(table: str, before: Chunk, after: Chunk) -> str | None:
    old_rows = _count_rows(before)
    new_rows = _count_rows(after)
    changes = []
    for verb, rows in (("lost", old_rows - new_rows), ("gained", new_rows - old_rows)):
        if rows:
            changes.append(f"{verb} {count(rows.total(), 'row')}: {listed(rows.elements(), most=_ROWS_SHOWN)}")
    if not changes:
        return None
    return f"{table} ({', '.join(before.columns)}) {'; and '.join(changes)}"


def _count_rows(chunk: Chunk) -> Counter[str]:
    return Counter(compact([_normalise_number(cell) for cell in row]) for row in chunk.rows)


def _normalise_number(cell: object) -> object:
    """Turns a whole float into an integer, because SQLite returns 25 from a money column as 25.0."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell
