"""Reads JSON and JSON Lines. A nested object's fields become columns such as `source.ts_ms`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from casereplay.model.base import Json
from casereplay.model.errors import InputError, several
from casereplay.model.names import unique_names
from casereplay.model.words import listed, quoted
from casereplay.records.parts import as_page
from casereplay.records.raw import RawTable, ReadRequest, as_text, from_records
from casereplay.sandbox.arguments import whole_text
from casereplay.study.load import fold
from casereplay.system.archives import open_unpacked
from casereplay.system.text_files import decode_text

_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None)
_MAX_FLATTENED_DEPTH = 20
_REMOVE_EXTRAS = "Remove any comment, ``` line or comma after a last item, since JSON allows none."


def read_json(request: ReadRequest) -> RawTable:
    return _from_document(_read_text(request), request)


def _from_document(text: str, request: ReadRequest) -> RawTable:
    """Reads a list of objects, or an object that holds one such list, as most APIs answer."""
    try:
        content = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _from_lines(text, request.file)
        problem = f"{request.file}, line {error.lineno}: this is not JSON: {error.msg}."
        raise InputError(problem, f"{_REMOVE_EXTRAS} If it has none, it may be cut short: export it again.") from None
    except (ValueError, RecursionError):
        problem = f"{request.file} is nested too deeply, or has a number of thousands of digits."
        raise InputError(problem, "Export it with flat records.") from None
    if not isinstance(content, dict):
        return _from_list(content, request)
    records = content.pop(_key_of_records(content, request.file))
    return as_page(_from_list(records, request), _flatten(content))


def _key_of_records(answer: dict[str, Json], file: str) -> str:
    """Returns the key of the one list of objects in an API's answer or, if it has none, of its one empty list."""
    lists = {key: value for key, value in answer.items() if isinstance(value, list)}
    keys = [key for key, items in lists.items() if items and isinstance(items[0], dict)]
    if not keys:
        keys = [key for key, items in lists.items() if not items]
    if len(keys) == 1:
        return keys[0]
    held = listed(map(quoted, keys)) if keys else "none"
    raise InputError(f"{file} should hold one list of records, but it has {held}.", "Save that list alone.")


def _from_list(content: Json, request: ReadRequest) -> RawTable:
    if content == [] and request.wanted:
        # Nothing happened in the period. The table gets the wanted columns, like a CSV file with only a header.
        spellings = {fold(name): name for name in request.wanted}
        return from_records(request.file, [dict.fromkeys(spellings.values())], "record")
    if not isinstance(content, list):
        content = [content]
    return _to_table(request.file, content, "record")


def read_json_lines(request: ReadRequest) -> RawTable:
    """Reads a file with one object on each line. One that holds a JSON list is accepted too."""
    text = _read_text(request)
    if text.lstrip().startswith("["):
        return _from_document(text, request)
    return _from_lines(text, request.file)


def _read_text(request: ReadRequest) -> str:
    with open_unpacked(request.path, request.file) as stream:
        text = decode_text(stream.read(), request.file, declared=request.settings.encoding, warn=request.warn)
    if not text or text.isspace():
        raise InputError(f"{request.file} is empty.", "Export it again.")
    return text


def _from_lines(text: str, file: str) -> RawTable:
    records = []
    problems = []
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        try:
            records.append(_DECODER.decode(line) if line.strip() else None)
        except (ValueError, RecursionError):
            problems.append(f"{file}, line {number}: this is not JSON.")
    if problems:
        raise several(problems, f"Put one whole JSON object on each line. {_REMOVE_EXTRAS}")
    return _to_table(file, records, "line")


def _to_table(file: str, records: list[Json], unit: str) -> RawTable:
    """Builds a table from objects. A null among them is an empty row, which keeps the other rows' numbers right."""
    problems = [
        f"{file}, {unit} {number}: this is not an object."
        for number, record in enumerate(records, start=1)
        if not isinstance(record, dict | None)
    ]
    if problems:
        raise several(problems, 'Give each record as {"column": value}.')
    table = from_records(file, (_flatten(record or {}) for record in records), unit)
    # Where an object is null in one record and filled in another, its fields are the columns.
    parents: set[str] = set()
    for name in table.cells.columns:
        parents.update(name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1))
    empty = [column.name for column in table.cells if column.name in parents and column.null_count() == len(column)]
    return replace(table, cells=table.cells.drop(empty))


def _flatten(record: dict[str, Json]) -> dict[str, str | None]:
    fields = list(_fields(record, ""))
    flat = dict(fields)
    if len(flat) == len(fields):
        return flat
    # A key with a dot in it has the same name as a field of a nested object.
    names = unique_names([name for name, _ in fields])
    return {name: text for name, (_, text) in zip(names, fields, strict=True)}


def _fields(record: dict[str, Json], prefix: str) -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < _MAX_FLATTENED_DEPTH:
            yield from _fields(value, f"{prefix}{key}.")
        else:
            text = as_text(value)
            if text is not None and not text.isascii():
                text = whole_text(text)
            yield whole_text(prefix + key), text
