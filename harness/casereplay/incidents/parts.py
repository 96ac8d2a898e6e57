"""Splits a recording into the parts that the minimiser may remove, and puts back together those that it keeps."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice, zip_longest
from typing import Literal

from casereplay.incidents.fields import JsonPiece, pieces_of, without
from casereplay.model.base import Json, compact
from casereplay.model.recording import Message, Recording

MOST_FIELDS = 3000
_SHORTEST_VALUE, _SHORTEST_QUOTE = 3, 12


@dataclass(frozen=True)
class RecordingPart:
    kind: Literal["turn", "document", "call", "field"]
    name: str = field(compare=False)
    message: int
    """The index of its message, or of the first of a turn's."""
    index: int | None = None
    """Among that message's documents or calls. None for a field of the message itself."""
    piece: JsonPiece | None = None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class RecordingParts:
    recording: Recording
    start: int
    all: tuple[RecordingPart, ...]
    """Coarse before fine."""
    needs: Mapping[RecordingPart, Collection[RecordingPart]]

    def only(self, kept: Collection[RecordingPart]) -> tuple[Recording, int]:
        """The smaller recording, and its starting step."""
        gone, messages = set(self.all).difference(kept), self.recording.messages
        pieces: dict[tuple[int, int | None], list[JsonPiece]] = {}
        for part in gone:
            if part.piece:
                pieces.setdefault((part.message, part.index), []).append(part.piece)
        documents = {
            RecordingPart("document", "", m, n): one
            for m, x in enumerate(messages)
            for n, one in enumerate(x.documents)
        }
        texts = {one.text for part, one in documents.items() if part in gone}
        texts -= {"", *(one.text for part, one in documents.items() if part not in gone)}
        quotes = sorted(texts, key=lambda text: (-len(text), text))

        steps = [
            RecordingPart("call", "", m, n) for m, message in enumerate(messages) for n in range(len(message.calls))
        ]
        earlier, later = steps[: max(self.start - 1, 0)], steps[max(self.start - 1, 0) :]
        was = later[0].message if later and self.start else len(messages)
        now = next((step.message for step in later if step not in gone), len(messages))

        smaller: dict[int, Message] = {}
        for m, (message, turn) in enumerate(zip(messages, _turns(messages), strict=True)):
            calls = tuple(
                call.model_copy(update={"result": _unquoted(without(call.result, pieces.get((m, n), ())), quotes)})
                for n, call in enumerate(message.calls)
                if RecordingPart("call", "", m, n) not in gone
            )
            # When the start moves on, what the agent said after the old start must not become its context.
            silent = turn in gone or (message.role == "assistant" and was < now and was <= m <= now)
            content = "" if silent else _content(message, pieces.get((m, None), ()), quotes)
            attached = tuple(
                one for n, one in enumerate(message.documents) if RecordingPart("document", "", m, n) not in gone
            )
            emptied = message.role == "assistant" and not (content or attached) and (message.content or message.calls)
            if calls or not (turn in gone or emptied):
                smaller[m] = message.model_copy(update={"content": content, "documents": attached, "calls": calls})
        if now == len(messages):  # the start is then just after the last call
            now = next((step.message for step in reversed(earlier) if step not in gone), now)
        asked = [m for m, message in enumerate(messages[:now]) if message.role == "user"]
        if asked and smaller.keys().isdisjoint(asked):
            smaller[asked[0]] = Message(role="user")
        recording = self.recording.model_copy(update={"messages": tuple(smaller[m] for m in sorted(smaller))})
        return recording, self.start - sum(step in gone for step in earlier)


def parts_of(recording: Recording, start: int, *, fields: bool = True) -> RecordingParts:
    """`start` is the starting step: the calls before it are the agent's context. 0, the very beginning, stays 0."""
    messages, steps = recording.messages, count(1)
    turns = _turns(messages)
    needs: dict[RecordingPart, tuple[RecordingPart, ...]] = {turn: () for turn in turns if turn}
    for m, (message, turn) in enumerate(zip(messages, turns, strict=True)):
        for n in range(len(message.documents) if turn else 0):
            number = 1 + sum(above == (turn,) for above in needs.values())
            needs[RecordingPart("document", f"document {number} of {turn}", m, n)] = (turn,) if turn else ()
    # What holds fields: its part, its name, and its value.
    holders = [(t, t.name, _object(x.content)) for x, t in zip(messages, turns, strict=True) if t and x.role == "user"]
    calls: dict[tuple[int, int], RecordingPart] = {}
    for m, n, sources in _sources(messages):
        call, step = messages[m].calls[n], f"step {next(steps)}"
        calls[m, n] = RecordingPart("call", f"{step} ({call.tool})", m, n)
        needs[calls[m, n]] = tuple(calls[source] for source in sources)
        holders.append((calls[m, n], step, call.result))
    # They take turns, so that one huge result does not use up the bound.
    rounds = zip_longest(*(_fields(*holder) for holder in holders if fields))
    found = dict(islice((one for row in rounds for one in row if one), MOST_FIELDS))
    needs |= {part: found[part] for part in sorted(found, key=lambda part: (part.message, part.index or 0))}
    return RecordingParts(recording, start, tuple(needs), needs)


def _turns(messages: Sequence[Message]) -> list[RecordingPart | None]:
    """The part that each message's text belongs to. Calls belong to none, so that they can outlast their turn."""
    found: list[RecordingPart | None] = []
    turn, users, systems = None, count(1), count(1)
    for m, message in enumerate(messages):
        if message.role == "system":
            found.append(RecordingPart("turn", f"system message {next(systems)}", m))
            continue
        if message.role == "user":
            turn = RecordingPart("turn", f"turn {next(users)}", m)
        elif turn is None and (message.content or message.documents):
            turn = RecordingPart("turn", "the greeting", m)
        found.append(turn)
    return found


def _fields(holder: RecordingPart, name: str, value: Json) -> Iterator[tuple[RecordingPart, tuple[RecordingPart, ...]]]:
    parts: dict[JsonPiece, RecordingPart] = {}
    for piece, words, within in pieces_of(value):
        parts[piece] = RecordingPart("field", f"{words} of {name}", holder.message, holder.index, piece)
        yield parts[piece], (holder, *(parts[above] for above in within))


def _sources(messages: Sequence[Message]) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Each call, with the earlier calls whose result is the only source of one of its arguments' values.

    The assistant's text is no source, and nor is a result that echoes its arguments: each only repeats the value.
    """
    told: list[tuple[tuple[int, int] | None, str, set[str]]] = []
    for m, message in enumerate(messages):
        texts = [message.content] * (message.role != "assistant") + [one.text for one in message.documents]
        told.append((None, "\n".join(texts).casefold(), set()))
        given = [{one for one in _values(call.arguments) if len(one) >= _SHORTEST_VALUE} for call in message.calls]
        for n, values in enumerate(given):
            only = set()
            for value in values:
                holding = (at for at, text, echoes in told if value not in echoes and _holds(text, value))
                if len(first := list(islice(holding, 2))) == 1 and first[0]:
                    only.add(first[0])
            yield m, n, sorted(only)
        for n, call in enumerate(message.calls):
            told.append(((m, n), "\n".join(_values(call.result, keys=True)), given[n]))


def _holds(text: str, value: str) -> bool:
    return value in text and re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text) is not None


def _values(value: Json, *, keys: bool = False) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [*(value if keys else ()), *value.values()] if isinstance(value, dict) else value:
            yield from _values(item, keys=keys)
    elif value is not None and not isinstance(value, bool):
        yield str(value).removesuffix(".0").casefold()


def _object(text: str) -> dict[str, Json] | None:
    try:
        value = json.loads(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None
    return value


def _content(message: Message, pieces: Collection[JsonPiece], quotes: Sequence[str]) -> str:
    content = message.content
    if pieces:
        indent = 2 if "\n" in content.strip() else None
        content = json.dumps(without(_object(content), pieces), ensure_ascii=False, indent=indent)
    return str(_unquoted(content, quotes))


def _unquoted(value: Json, quotes: Sequence[str]) -> Json:
    if not quotes:
        return value
    if isinstance(value, dict):
        return {key: _unquoted(item, quotes) for key, item in value.items()}
    if isinstance(value, list):
        return [_unquoted(item, quotes) for item in value]
    for quote in quotes if isinstance(value, str) else ():
        for form in dict.fromkeys([quote, compact(quote)[1:-1], json.dumps(quote)[1:-1]]):
            if len(quote) >= _SHORTEST_QUOTE:
                value = value.replace(form, "")
            else:  # so short a text may be anywhere by chance, and is a quotation only on a line of its own
                value = re.sub(rf"(?m)^{re.escape(form)}$", "", value)
    return value
