"""Finds the earlier calls that a recorded call depends on, because only their results had its arguments' values."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casereplay.model.base import Json
from casereplay.model.recording import Message

_SHORTEST_VALUE = 3
"""A shorter value could appear in an earlier text by chance."""


class CallPosition(NamedTuple):
    """The index of a call's message, and the call's index in that message."""

    message: int
    call: int


class _Source(NamedTuple):
    """A text in which the agent could have read a value."""

    position: CallPosition | None
    """The call that returned the text. It is None for a message or its documents."""
    text: str
    echoes: set[str]
    """The call's own arguments. A result that repeats one of them is not where that value came from."""


def find_call_sources(messages: Sequence[Message]) -> Iterator[tuple[CallPosition, list[CallPosition]]]:
    """Yields each call, with the earlier calls whose result is the only source of one of its arguments' values.

    The assistant's own text is not a source, since it only repeats values.
    """
    sources: list[_Source] = []
    for message_index, message in enumerate(messages):
        texts = [document.text for document in message.documents]
        if message.role != "assistant":
            texts.insert(0, message.content)
        sources.append(_Source(None, "\n".join(texts).casefold(), set()))

        # The calls of one message were made in parallel, so none of them is a source for another.
        results = []
        for call_index, call in enumerate(message.calls):
            position = CallPosition(message_index, call_index)
            values = {value for value in _texts_in(call.arguments) if len(value) >= _SHORTEST_VALUE}
            only_sources = {_only_source(value, sources) for value in values}
            yield position, sorted(source for source in only_sources if source is not None)
            results.append(_Source(position, "\n".join(_texts_in(call.result, with_keys=True)), values))
        sources += results


def _only_source(value: str, sources: Sequence[_Source]) -> CallPosition | None:
    """Returns the call whose result has the value, provided that no other result or message has it too."""
    positions = []
    for source in sources:
        if value not in source.echoes and _has_word(source.text, value):
            positions.append(source.position)
            if len(positions) > 1:
                return None
    return next(iter(positions), None)


def _has_word(text: str, value: str) -> bool:
    """Says whether the text has the value with no letter or digit directly before or after it."""
    return value in text and re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text) is not None


def _texts_in(value: Json, *, with_keys: bool = False) -> Iterator[str]:
    """Yields each text and number in a JSON value, in the form in which they are compared."""
    if isinstance(value, dict):
        if with_keys:
            yield from _texts_in(list(value))
        for item in value.values():
            yield from _texts_in(item, with_keys=with_keys)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, with_keys=with_keys)
    elif value is not None and not isinstance(value, bool):
        yield str(value).removesuffix(".0").casefold()
