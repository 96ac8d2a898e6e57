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
_REMOVE_EXTRAS = "Remove any comment, ``` line or comma after a last item, since JSON allows none."


def read_json(request: ReadRequest) -> RawTable:
    return _from_document(_text(request), request)


def _from_document(text: str, request: ReadRequest) -> RawTable:
    """A list of objects, or an object with one such list in it, as most APIs answer."""
    try:
        content = _DECODER.decode(text)
    except json.JSONDecodeError as fault:
        if fault.msg == "Extra data":
            return _from_lines(text, request.file)
        problem = f"{request.file}, line {fault.lineno}: this is not JSON: {fault.msg}."
        raise InputError(problem, f"{_REMOVE_EXTRAS} If it has none, it may be cut short: export it again.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{request.file} is nested too deeply, or has an endless number.", "Export it flat.") from None
    if isinstance(content, dict):
        lists = [
            key for key, value in content.items() if value and isinstance(value, list) and isinstance(value[0], dict)
        ]
        lists = lists or [key for key, value in content.items() if value == []]
        if len(lists) != 1:
            found = f"it has {listed(map(quoted, lists))}" if lists else "it has none"
            raise InputError(f"{request.file} should hold one list of records, but {found}.", "Save that list alone.")
        records = content.pop(lists[0])
        return as_page(_from_list(records, request), _flattened(content))
    return _from_list(content, request)


def _from_list(content: Json, request: ReadRequest) -> RawTable:
    if content == [] and request.wanted:  # nothing happened in the period, as with a header and no rows
        return from_records(
            request.file, [dict.fromkeys({fold(name): name for name in request.wanted}.values())], "record"
        )
    return _table(request.file, content if isinstance(content, list) else [content], "record")


def read_json_lines(request: ReadRequest) -> RawTable:
    text = _text(request)
    return _from_document(text, request) if text.lstrip().startswith("[") else _from_lines(text, request.file)


def _text(request: ReadRequest) -> str:
    with open_unpacked(request.path, request.file) as stream:
        text = decode_text(stream.read(), request.file, declared=request.settings.encoding, warn=request.warn)
    if not text or text.isspace():
        raise InputError(f"{request.file} is empty.", "Export it again.")
    return text


def _from_lines(text: str, file: str) -> RawTable:
    records, faults = [], []
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        try:
            records.append(_DECODER.decode(line) if line.strip() else None)
        except (ValueError, RecursionError):
            faults.append(f"{file}, line {number}: this is not JSON.")
    if faults:
        raise several(faults, f"Put one whole JSON object on each line. {_REMOVE_EXTRAS}")
    return _table(file, records, "line")


def _table(file: str, records: list[Json], unit: str) -> RawTable:
    odd = (n for n, record in enumerate(records) if not isinstance(record, dict | None))
    if faults := [f"{file}, {unit} {n + 1}: this is not an object." for n in odd]:
        raise several(faults, 'Give each record as {"column": value}.')
    table = from_records(file, (_flattened(record or {}) for record in records), unit)
    # Where an object is null in one record and filled in another, its fields are the columns.
    parents = {name.rsplit(".", depth)[0] for name in table.cells.columns for depth in range(1, name.count(".") + 1)}
    empty = [c.name for c in table.cells.iter_columns() if c.name in parents and c.null_count() == len(c)]
    return replace(table, cells=table.cells.drop(empty))


def _flattened(record: dict[str, Json]) -> dict[str, str | None]:
    fields = list(_fields(record, ""))
    flat = dict(fields)
    if len(flat) == len(fields):
        return flat
    # A key with a dot in it has the same name as a field of a nested object.
    names = unique_names([name for name, _ in fields])
    return {name: text for name, (_, text) in zip(names, fields, strict=True)}


def _fields(record: dict[str, Json], prefix: str) -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 20:
            yield from _fields(value, f"{prefix}{key}.")
        else:
            text = as_text(value)
            yield whole_text(prefix + key), text if text is None or text.isascii() else whole_text(text)
