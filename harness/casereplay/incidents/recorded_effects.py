"""Plays recorded calls against a reset sandbox, with no agent, to see what they do to the records."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from casereplay.incidents.script import Script, chunk_of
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
    calls: list[Call]
    """With the sandbox's results. One to a tool that the study lacks keeps the recorded result."""
    tables: dict[str, Chunk]
    """As the calls left them."""
    effects: list[str]
    twice: list[str]
    """The actions that took effect again, with nothing to tell them from an earlier one."""
    fault: str | None


def act(script: Script, calls: Sequence[Call], bench: ToolRuntime, written: Collection[str]) -> RecordedEffects:
    scene, _ = script.scene(answered=False)
    made, after = list[Call](), dict(script.tables)
    with closing(Sandbox(bench, scene, script.tables, lambda _: None)) as sandbox:
        with suppress(TrialEnded):
            for call in calls:
                sandbox.turn = call.turn
                is_playable = call.tool in bench.tools and call.status == "ok"
                made.append(sandbox.call(call.tool, call.arguments) if is_playable else call)
        for name in written:
            rows = sandbox.records.query(f"select * from {quote(name)}", {}, capped=False)
            after[name] = chunk_of(Rows(columns=after[name].columns, rows=tuple(rows)))
    took = [(step, call) for step, call in attempts(made, bench.tools) if call.status == "ok"]
    twice = [
        f"Step {step} did again what step {first} had done: {call.tool}({pairs(call.arguments)})."
        for step, call in took
        for first in [next(n for n, one in took if one.tool == call.tool and same(one.arguments, call.arguments))]
        if first < step
    ]
    effects = [said for name in sorted(written) if (said := _change(name, script.tables[name], after[name]))]
    return RecordedEffects(made, after, effects, twice, sandbox.fault)


def _change(table: str, before: Chunk, after: Chunk) -> str | None:
    old, new = (Counter(compact([_number(cell) for cell in row]) for row in chunk.rows) for chunk in (before, after))
    parts = [
        f"{verb} {count(rows.total(), 'row')}: {listed(rows.elements(), most=_ROWS_SHOWN)}"
        for verb, rows in (("lost", old - new), ("gained", new - old))
        if rows
    ]
    return f"{table} ({', '.join(before.columns)}) {'; and '.join(parts)}" if parts else None


def _number(cell: object) -> object:
    """SQLite gives 25 back from a money column as 25.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
