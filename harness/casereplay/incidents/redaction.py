"""Every place in a recording where a personal value may be."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias, TypeVar

from casereplay.model.base import Frozen, Json, strings_in
from casereplay.model.recording import Recording
from casereplay.privacy.finding import Finder
from casereplay.privacy.replacing import Replacer

_Change: TypeAlias = Callable[[str, str], str]
"""From a text, and the key that it stands under, to a text."""
_Model = TypeVar("_Model", bound=Frozen)


def personal_values(
    recording: Recording, *, regions: Sequence[str], fields: Collection[str] = (), texts: Collection[str] = ()
) -> dict[str, set[str]]:
    """By their key or column, or else by their kind. `fields` and `texts` are more keys and values to take."""
    finder = Finder(regions, fields)
    finder.read([recording.session, recording.settings, [tool.description for tool in recording.tools]])
    finder.read(list(strings_in([tool.parameters for tool in recording.tools])))  # their keys name no values
    for message in recording.messages:
        finder.read([message.content, [[one.title, one.text] for one in message.documents]])
    for call in recording.calls:
        finder.read([call.arguments, call.garbled, call.result], (call.tool,), first=1)
    for name, table in recording.tables.items():
        finder.read(table.rows, (name,), first=1)
    found = {field: set(values) for field, values in finder.found().items()}
    return found | ({"named values": named} if (named := {text for text in texts if text.strip()}) else {})


def redacted(recording: Recording, values: Collection[str], key: bytes) -> Recording:
    """With a stand-in for each of the values, wherever it is. Names of tools, tables and columns stay."""
    texts: list[str] = []

    def noted(text: str, _: str) -> str:
        texts.append(text)
        return text

    _changed(recording, noted)
    # What would not have been found was named by the user, who knows better than a guess that it is an amount.
    insisted = set(values).difference(*personal_values(recording, regions=()).values())
    return _changed(recording, Replacer(values, texts, key, insisted).text)


def _changed(recording: Recording, change: _Change) -> Recording:
    def within(model: _Model, *names: str, **others: object) -> _Model:
        return model.model_copy(update={name: _json(getattr(model, name), change) for name in names} | others)

    messages = tuple(
        within(
            message,
            "content",
            documents=tuple(within(one, "text", "title") for one in message.documents),
            calls=tuple(within(call, "arguments", "garbled", "result") for call in message.calls),
        )
        for message in recording.messages
    )
    tables = {
        name: within(table, rows=tuple({c: _json(v, change, c) for c, v in row.items()} for row in table.rows))
        for name, table in recording.tables.items()
    }
    tools = tuple(within(tool, "description", "parameters") for tool in recording.tools)
    return within(recording, "session", "settings", messages=messages, tables=tables, tools=tools)


def _json(value: Json, change: _Change, key: str = "") -> Json:
    if isinstance(value, dict):
        return {change(name, ""): _json(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_json(item, change, key) for item in value]
    if isinstance(value, str):
        return change(value, key)
    if isinstance(value, int | float) and not isinstance(value, bool) and "e" not in (text := str(value)):
        return type(value)(change(text.removesuffix(".0"), key))
    return value
