"""Every place in a recording where a personal value may be."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from casereplay.model.base import Frozen, strings_in
from casereplay.model.recording import Recording
from casereplay.privacy.detector import Method
from casereplay.privacy.finder import Finder
from casereplay.privacy.replacer import Replacer
from casereplay.privacy.walk import Change, changed_json

_Model = TypeVar("_Model", bound=Frozen)


def personal_values(
    recording: Recording,
    *,
    regions: Sequence[str],
    fields: Collection[str] = (),
    texts: Collection[str] = (),
    method: Method = "patterns",
) -> dict[str, set[str]]:
    """By their key or column, or else by their kind. `fields` and `texts` are more keys and values to take."""
    finder = Finder(regions, fields, method)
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
    texts = texts_of(recording)
    # What would not have been found was named by the user, who knows better than a guess that it is an amount.
    insisted = set(values).difference(*personal_values(recording, regions=()).values())
    return changed_recording(recording, Replacer(values, texts, key, insisted).text)


def texts_of(recording: Recording) -> list[str]:
    """Returns every text and number of a recording that could be personal."""
    texts: list[str] = []

    def noted(text: str, _key: str) -> str:
        texts.append(text)
        return text

    changed_recording(recording, noted)
    return texts


def changed_recording(recording: Recording, change: Change) -> Recording:
    """Returns the recording with `change` applied to everything in it that could be personal."""

    def within(model: _Model, *names: str, **others: object) -> _Model:
        return model.model_copy(update={name: changed_json(getattr(model, name), change) for name in names} | others)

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
        name: within(table, rows=tuple({c: changed_json(v, change, c) for c, v in row.items()} for row in table.rows))
        for name, table in recording.tables.items()
    }
    tools = tuple(within(tool, "description", "parameters") for tool in recording.tools)
    return within(recording, "session", "settings", messages=messages, tables=tables, tools=tools)
