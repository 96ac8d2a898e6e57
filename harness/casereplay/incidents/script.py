"""From a recording to a scene: what the agent is told, what follows, and what answers its calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from casereplay.model.base import Digest, Json, compact, digest, strings_in
from casereplay.model.checks import REQUEST
from casereplay.model.incident import Incident
from casereplay.model.recording import RecordedCall, Recording, Rows, as_sent
from casereplay.model.scene import Chunk, ColumnType, Layout, RecordedAnswer, RecordedSession, Scene
from casereplay.model.trial import Call, Try
from casereplay.sandbox.arguments import read_arguments, to_json
from casereplay.sandbox.playback import same
from casereplay.sql.database import bindable


class ScriptEvent(NamedTuple):
    """A message's text, or one call, whose role is `tool`."""

    role: str
    text: str
    call: RecordedCall | None = None
    step: int | None = None

    def as_message(self) -> dict[str, Json]:
        called = {"tool": self.call.tool, "arguments": self.call.arguments} if self.call else {}
        return {"role": self.role, "content": self.text, **called}


@dataclass(frozen=True)
class Script:
    ticket: str
    recording: Recording
    from_step: int
    now: datetime
    zone: str

    @classmethod
    def of(cls, incident: Incident, zone: str) -> "Script":
        now = incident.recording.at or incident.imported_at
        return cls(incident.ticket, incident.recording, incident.from_step, now, zone)

    @cached_property
    def events(self) -> list[ScriptEvent]:
        quoting = "\n".join(strings_in([[m.content, [c.result for c in m.calls]] for m in self.recording.messages]))
        events, step = [], 0
        for message in self.recording.messages:
            unquoted = (f"{one.title}\n{one.text}".strip() for one in message.documents if one.text not in quoting)
            text = "\n\n".join(filter(None, [message.content, *unquoted]))
            if text or message.role == "user":
                events.append(ScriptEvent(message.role, text))
            for call in message.calls:
                events.append(ScriptEvent("tool", as_sent(call.result), call, step := step + 1))
        return events

    @cached_property
    def start(self) -> int:
        """The first of the events that are not context."""
        roles = [event.role for event in self.events]
        calls = [index for index, role in enumerate(roles) if role == "tool"]
        if not (self.from_step and calls):
            first = roles.index("user") if "user" in roles[: calls[0] if calls else None] else 0
            return next((n for n in range(first, len(roles)) if roles[n] in ("assistant", "tool")), len(roles))
        start = calls[self.from_step - 1] if self.from_step <= len(calls) else calls[-1] + 1
        while start and roles[start - 1] == "assistant":  # its words on the way to the call are the agent's own
            start -= 1
        return start

    @property
    def context(self) -> list[Call]:
        return [_made(event.call, 1) for event in self.events[: self.start] if event.call]

    @cached_property
    def request(self) -> dict[str, Json]:
        """The customer's first message: its fields if it is a JSON object, and else its text as `message`."""
        first = next((event.text for event in self.events if event.role == "user"), "")
        fields = to_json(read_arguments(first)[0], [])
        if isinstance(fields.get(REQUEST), dict) and fields.keys() <= {"id", "now", REQUEST}:
            fields = fields[REQUEST]  # as a model agent is given a case
        known = self.recording.tables.get(REQUEST)
        return {**(fields or {"message": first}), **(known.rows[0] if known and known.rows else {})}

    @cached_property
    def tables(self) -> dict[str, Chunk]:
        return {name: chunk_of(rows) for name, rows in self.recording.tables.items() if name != REQUEST}

    @property
    def layout(self) -> Layout:
        columns = {name: column_type([self.request[name]]) for name in sql_names(list(self.request))}
        return Layout(request=columns, tables={name: chunk.columns for name, chunk in self.tables.items()})

    def scene(self, *, answered: bool, tables: Mapping[str, Chunk] | None = None) -> tuple[Scene, dict[Digest, Chunk]]:
        """`answered`: the recording answers the agent's calls, where otherwise the study's tools do."""
        tables, columns = self.tables if tables is None else tables, self.layout.request
        later = (event for event in self.events[self.start :] if event.role != "system")
        turns = groupby(later, key=lambda event: event.role == "user")
        scene = Scene(
            id=self.ticket,
            now=self.now,
            timezone=self.zone,
            request={name: bindable(self.request[name]) for name in columns},
            request_columns=columns,
            tables={name: digest(chunk.text) for name, chunk in tables.items()},
            follow_ups=tuple("\n\n".join(event.text for event in run) for is_user, run in turns if is_user),
            recorded=RecordedSession(
                messages=tuple(event.as_message() for event in self.events[: self.start]),
                request=self.request,
                answers=tuple(self._answers()) if answered else None,
            ),
        )
        return scene, {scene.tables[name]: chunk for name, chunk in tables.items()}

    def _answers(self) -> Iterator[RecordedAnswer]:
        """Those from the start on, in order; and then the context's, for an agent that looks again, latest first."""
        lacking: list[RecordedCall] = []
        for event in (*self.events[self.start :], *self.events[: self.start][::-1]):
            if (call := event.call) is None or call.garbled is not None:
                continue
            if not call.answered:
                lacking.append(call)
            # The result of a later, equal call must not move up into the gap.
            elif not any(one.tool == call.tool and same(one.arguments, call.arguments) for one in lacking):
                yield RecordedAnswer(tool=call.tool, arguments=call.arguments, result=call.result)

    def from_the_top(self) -> "Script":
        return replace(self, from_step=0)

    def as_recorded(self, until: int | None = None) -> Try:
        """What the live agent did, in all or in the events before `until`."""
        replies, calls, has_spoken = [list[str]()], [], False
        for event in self.events[self.from_the_top().start : until]:
            if event.role == "user" and has_spoken:
                replies.append([])
            has_spoken = event.role != "user"
            replies[-1] += [event.text] * (event.role == "assistant")
            calls += [_made(event.call, len(replies))] if event.call else []
        *earlier, last = map("\n\n".join, replies)
        return Try(calls, last, finished=until is None, earlier_replies=earlier)


def chunk_of(table: Rows) -> Chunk:
    before, after = Chunk.frame(table.columns)
    rows = ",".join(compact([row.get(name) for name in table.columns]) for row in table.rows)
    return Chunk(before.decode() + rows + after.decode())


def column_type(values: Sequence[Json]) -> ColumnType:
    kinds = {type(value) for value in values if value is not None}
    if kinds and kinds <= {int, float}:
        return "number" if float in kinds else "integer"
    return "boolean" if kinds == {bool} else "text"


def sql_names(names: Sequence[str]) -> list[str]:
    """Those that SQL can hold and tell apart."""
    return list({name.lower(): name for name in names[::-1] if name and name.isprintable()}.values())[::-1]


def _made(call: RecordedCall, turn: int) -> Call:
    status = "ok" if call.garbled is None else "rejected"
    return Call(tool=call.tool, arguments=call.arguments, result=call.result, status=status, turn=turn)
