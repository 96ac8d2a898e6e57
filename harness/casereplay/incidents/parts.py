"""Splits a recording into the parts that the minimiser may remove, and rebuilds it from the parts that are kept."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice, zip_longest
from typing import Literal, NamedTuple, TypeAlias

from casereplay.incidents.call_sources import CallPosition, find_call_sources
from casereplay.incidents.fields import JsonPiece, find_pieces, remove_pieces
from casereplay.model.base import Json, compact
from casereplay.model.recording import Document, Message, RecordedCall, Recording

MOST_FIELDS = 3000
_SHORTEST_QUOTE = 12
"""A shorter text may appear anywhere by chance, so it counts as a quotation only on a line of its own."""


@dataclass(frozen=True)
class RecordingPart:
    """A part of a recording that the minimiser may remove. Two parts are equal if they are at the same place."""

    kind: Literal["turn", "document", "call", "field"]
    name: str = field(compare=False)
    message: int
    """The index of the part's message. For a turn, it is that of the turn's first message."""
    index: int | None = None
    """The index among that message's documents or calls. It is None for a field of the message itself."""
    piece: JsonPiece | None = None

    def __str__(self) -> str:
        return self.name


_Needs: TypeAlias = dict[RecordingPart, tuple[RecordingPart, ...]]


@dataclass(frozen=True)
class RecordingParts:
    """A recording, and all the parts that it can be split into."""

    recording: Recording
    start: int
    """The starting step. The calls before it are the agent's context."""
    all: tuple[RecordingPart, ...]
    """The large parts come before the small ones."""
    needs: Mapping[RecordingPart, Collection[RecordingPart]]
    """For each part, these are the parts that must be kept as long as it is."""

    def only(self, kept: Collection[RecordingPart]) -> tuple[Recording, int]:
        """Returns the recording with only the kept parts, and its new starting step."""
        messages = self.recording.messages
        removed = set(self.all).difference(kept)
        remover = _PartRemover(messages, removed)
        steps = _call_parts(messages)
        context_steps = steps[: max(self.start - 1, 0)]
        agent_steps = steps[len(context_steps) :]

        # These are the indices of the messages at which the agent takes over, before and after the removal.
        old_start = len(messages)
        if agent_steps and self.start:
            old_start = agent_steps[0].message
        new_start = next((step.message for step in agent_steps if step not in removed), len(messages))

        smaller: dict[int, Message] = {}
        for index, turn in enumerate(_turn_of_each_message(messages)):
            # When the start moves later, what the agent said after the old start must not become its context.
            is_skipped = old_start < new_start and old_start <= index <= new_start
            message = remover.rebuild_message(index, turn, drops_reply=is_skipped)
            if message is not None:
                smaller[index] = message

        if new_start == len(messages):  # The agent then takes over just after the last call.
            new_start = next((step.message for step in reversed(context_steps) if step not in removed), new_start)
        # An agent needs a user's message before it starts, even if that is empty.
        user_messages = [index for index, message in enumerate(messages[:new_start]) if message.role == "user"]
        if user_messages and smaller.keys().isdisjoint(user_messages):
            smaller[user_messages[0]] = Message(role="user")

        recording = self.recording.model_copy(update={"messages": tuple(smaller[index] for index in sorted(smaller))})
        return recording, self.start - len(removed.intersection(context_steps))


class _PartRemover:
    """Rebuilds the messages of a recording without some of its parts."""

    def __init__(self, messages: Sequence[Message], removed: Collection[RecordingPart]) -> None:
        self._messages = messages
        self._removed = removed
        self._pieces: dict[tuple[int, int | None], list[JsonPiece]] = {}
        for part in removed:
            if part.piece:
                self._pieces.setdefault((part.message, part.index), []).append(part.piece)
        self._quotes = self._removed_document_texts()

    def _removed_document_texts(self) -> list[str]:
        """Returns the texts that only removed documents have, longest first. Their quotations are removed too."""
        texts: set[str] = set()
        kept_texts = {""}
        for index, message in enumerate(self._messages):
            texts.update(document.text for document in message.documents)
            kept_texts.update(document.text for document in self._kept_documents(index))
        return sorted(texts - kept_texts, key=lambda text: (-len(text), text))

    def rebuild_message(self, index: int, turn: RecordingPart | None, *, drops_reply: bool) -> Message | None:
        """Returns what is left of a message, or None if the whole message goes."""
        message = self._messages[index]
        is_reply = message.role == "assistant"
        calls = self._kept_calls(index)
        documents = self._kept_documents(index)
        loses_text = turn in self._removed or (is_reply and drops_reply)
        content = ""
        if not loses_text:
            content = self._kept_content(index)
        is_emptied = is_reply and not (content or documents) and bool(message.content or message.calls)
        if not calls and (turn in self._removed or is_emptied):
            return None
        return message.model_copy(update={"content": content, "documents": documents, "calls": calls})

    def _kept_documents(self, index: int) -> tuple[Document, ...]:
        return tuple(
            document
            for position, document in enumerate(self._messages[index].documents)
            if RecordingPart("document", "", index, position) not in self._removed
        )

    def _kept_calls(self, index: int) -> tuple[RecordedCall, ...]:
        calls = []
        for position, call in enumerate(self._messages[index].calls):
            if RecordingPart("call", "", index, position) not in self._removed:
                result = remove_pieces(call.result, self._pieces.get((index, position), ()))
                calls.append(call.model_copy(update={"result": _remove_quotes(result, self._quotes)}))
        return tuple(calls)

    def _kept_content(self, index: int) -> str:
        content = self._messages[index].content
        if pieces := self._pieces.get((index, None)):
            indent = 2 if "\n" in content.strip() else None
            content = json.dumps(remove_pieces(_parse_object(content), pieces), ensure_ascii=False, indent=indent)
        return str(_remove_quotes(content, self._quotes))


class _FieldHolder(NamedTuple):
    """A user's message or a call's result, whose JSON fields can be removed one by one."""

    part: RecordingPart
    name: str
    value: Json


def parts_of(recording: Recording, start: int, *, fields: bool = True) -> RecordingParts:
    """Splits a recording into turns, documents, calls and, unless `fields` is false, the fields of JSON values.

    `start` is the starting step. A start of 0, which is the very beginning, stays 0 whatever is removed.
    """
    messages = recording.messages
    turns = _turn_of_each_message(messages)
    needs: _Needs = {turn: () for turn in turns if turn}
    needs |= _document_needs(messages, turns)

    holders = []
    for message, turn in zip(messages, turns, strict=True):
        if turn and message.role == "user":
            holders.append(_FieldHolder(turn, turn.name, _parse_object(message.content)))

    call_parts: dict[CallPosition, RecordingPart] = {}
    for step, (position, sources) in enumerate(find_call_sources(messages), start=1):
        call = messages[position.message].calls[position.call]
        part = RecordingPart("call", f"step {step} ({call.tool})", position.message, position.call)
        call_parts[position] = part
        needs[part] = tuple(call_parts[source] for source in sources)
        holders.append(_FieldHolder(part, f"step {step}", call.result))

    if fields:
        needs |= _field_needs(holders)
    return RecordingParts(recording, start, tuple(needs), needs)


def _turn_of_each_message(messages: Sequence[Message]) -> list[RecordingPart | None]:
    """Returns the turn that each message's text belongs to. Calls belong to no turn, so they can stay when it goes."""
    turns: list[RecordingPart | None] = []
    turn = None
    turn_numbers = count(1)
    system_numbers = count(1)
    for index, message in enumerate(messages):
        if message.role == "system":
            turns.append(RecordingPart("turn", f"system message {next(system_numbers)}", index))
            continue
        if message.role == "user":
            turn = RecordingPart("turn", f"turn {next(turn_numbers)}", index)
        elif turn is None and (message.content or message.documents):
            turn = RecordingPart("turn", "the greeting", index)
        turns.append(turn)
    return turns


def _call_parts(messages: Sequence[Message]) -> list[RecordingPart]:
    parts: list[RecordingPart] = []
    for index, message in enumerate(messages):
        parts += [RecordingPart("call", "", index, position) for position in range(len(message.calls))]
    return parts


def _document_needs(messages: Sequence[Message], turns: Sequence[RecordingPart | None]) -> _Needs:
    """Returns a part for each document. A document needs its turn."""
    needs: _Needs = {}
    documents_in_turn: Counter[RecordingPart] = Counter()
    for index, turn in enumerate(turns):
        if turn is None:
            continue
        for position in range(len(messages[index].documents)):
            documents_in_turn[turn] += 1
            name = f"document {documents_in_turn[turn]} of {turn}"
            needs[RecordingPart("document", name, index, position)] = (turn,)
    return needs


def _field_needs(holders: Sequence[_FieldHolder]) -> _Needs:
    """Returns up to `MOST_FIELDS` fields. The holders take turns, so that a huge result cannot crowd out others."""
    rounds = zip_longest(*map(_fields_of, holders))
    interleaved = filter(None, chain.from_iterable(rounds))
    needs = dict(islice(interleaved, MOST_FIELDS))
    in_order = sorted(needs, key=lambda part: (part.message, part.index or 0))
    return {part: needs[part] for part in in_order}


def _fields_of(holder: _FieldHolder) -> Iterator[tuple[RecordingPart, tuple[RecordingPart, ...]]]:
    """Yields each field with the parts that it needs, which are its holder and the fields that contain it."""
    parts: dict[JsonPiece, RecordingPart] = {}
    for piece, name, within in find_pieces(holder.value):
        part = RecordingPart("field", f"{name} of {holder.name}", holder.part.message, holder.part.index, piece)
        parts[piece] = part
        yield part, (holder.part, *(parts[outer] for outer in within))


def _parse_object(text: str) -> Json:
    """Returns the JSON object that a text holds, or None if it holds none."""
    if not text.lstrip().startswith("{"):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _remove_quotes(value: Json, quotes: Sequence[str]) -> Json:
    """Removes these texts from every text in a JSON value."""
    if not quotes:
        return value
    if isinstance(value, dict):
        return {key: _remove_quotes(item, quotes) for key, item in value.items()}
    if isinstance(value, list):
        return [_remove_quotes(item, quotes) for item in value]
    if isinstance(value, str):
        for quote in quotes:
            value = _remove_quote(value, quote)
    return value


def _remove_quote(text: str, quote: str) -> str:
    """Removes a quotation, whether it is written plainly or with JSON's escapes."""
    spellings = dict.fromkeys([quote, compact(quote)[1:-1], json.dumps(quote)[1:-1]])
    for spelling in spellings:
        if len(quote) >= _SHORTEST_QUOTE:
            text = text.replace(spelling, "")
        else:
            text = re.sub(rf"(?m)^{re.escape(spelling)}$", "", text)
    return text
