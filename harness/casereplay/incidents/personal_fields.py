"""Finds and replaces personal values, in every place of a recording where one may be."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from casereplay.model.base import Frozen, strings_in
from casereplay.model.recording import Message, Recording, Rows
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
    """Returns the personal values, grouped by their key or column, or else by their kind.

    `fields` names more keys whose values are personal, and `texts` gives more personal values.
    """
    finder = Finder(regions, fields, method)
    finder.read([recording.session, recording.settings, [tool.description for tool in recording.tools]])
    # A schema's keys say nothing about its values, so only the texts are read.
    finder.read(list(strings_in([tool.parameters for tool in recording.tools])))
    for message in recording.messages:
        finder.read([message.content, [[document.title, document.text] for document in message.documents]])
    for call in recording.calls:
        finder.read([call.arguments, call.garbled, call.result], (call.tool,), first=1)
    for name, table in recording.tables.items():
        finder.read(table.rows, (name,), first=1)
    values_by_field = {field: set(values) for field, values in finder.found().items()}
    named_values = {text for text in texts if text.strip()}
    if named_values:
        values_by_field["named values"] = named_values
    return values_by_field


def redacted(recording: Recording, values: Collection[str], key: bytes) -> Recording:
    """Returns the recording with a stand-in for each value, wherever it is. Names of tools, tables and columns stay."""
    texts = recording_texts(recording)
    # The user must have named any value that the search does not find. It is replaced even if it looks like an amount.
    named_by_user = set(values).difference(*personal_values(recording, regions=()).values())
    return change_recording(recording, Replacer(values, texts, key, named_by_user).text)


def recording_texts(recording: Recording) -> list[str]:
    """Returns every text and number of a recording that could be personal."""
    texts: list[str] = []

    def collect(text: str, _key: str) -> str:
        texts.append(text)
        return text

    change_recording(recording, collect)
    return texts


def change_recording(recording: Recording, change: Change) -> Recording:
    """Returns the recording with `change` applied to everything in it that could be personal."""
    messages = tuple(_change_message(message, change) for message in recording.messages)
    tables = {name: _change_table(table, change) for name, table in recording.tables.items()}
    tools = tuple(_change_fields(tool, change, "description", "parameters") for tool in recording.tools)
    recording = _change_fields(recording, change, "session", "settings")
    return recording.model_copy(update={"messages": messages, "tables": tables, "tools": tools})


def _change_message(message: Message, change: Change) -> Message:
    documents = tuple(_change_fields(document, change, "text", "title") for document in message.documents)
    calls = tuple(_change_fields(call, change, "arguments", "garbled", "result") for call in message.calls)
    content = changed_json(message.content, change)
    return message.model_copy(update={"content": content, "documents": documents, "calls": calls})


def _change_table(table: Rows, change: Change) -> Rows:
    rows = []
    for row in table.rows:
        rows.append({column: changed_json(value, change, column) for column, value in row.items()})
    return table.model_copy(update={"rows": tuple(rows)})


def _change_fields(model: _Model, change: Change, *names: str) -> _Model:
    return model.model_copy(update={name: changed_json(getattr(model, name), change) for name in names})
