"""Reads what Debezium writes by default: encoded numbers and dates, and a placeholder for an unchanged value."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import product

import polars as pl

from casereplay.model.errors import InputError
from casereplay.records.raw import RawTable, as_text
from casereplay.study.load import fold
from casereplay.study.sources import SourceSettings

PLACEHOLDER = "__debezium_unavailable_value|X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1Z"
"""Matches the placeholder as text, and in base64."""
_ROW_FIELD = re.compile(r"(?P<envelope>payload\.|)(?P<side>before|after)\.(?P<field>.+)")
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - these are the database's own times, which have no zone
_Decoder = Callable[[str], object]
_SIDES = ("before", "after")
_DECODERS: dict[str, _Decoder] = {
    "Date": lambda text: date(1970, 1, 1) + timedelta(days=int(text)),
    "Timestamp": lambda text: _EPOCH + timedelta(milliseconds=int(text)),
    "MicroTimestamp": lambda text: _EPOCH + timedelta(microseconds=int(text)),
    "NanoTimestamp": lambda text: _EPOCH + timedelta(microseconds=int(text) // 1000),
}


def row_columns(raw: RawTable) -> list[str]:
    """Returns the columns that hold the captured row. A table that Debezium did not write has none."""
    names = raw.cells.columns
    if {"__op", "__deleted", "__source_ts_ms"}.intersection(names):  # The events were flattened.
        return [name for name in names if not name.startswith("__")]
    if {"op", "payload.op"}.intersection(names):
        return [name for name in names if _ROW_FIELD.fullmatch(name)]
    return []


def on_side(name: str, side: str) -> str:
    """Returns the name of the same field under `before` or `after`. Any other column keeps its name."""
    match = _ROW_FIELD.fullmatch(name)
    if match is None:
        return name
    return f"{match['envelope']}{side}.{match['field']}"


def decode_debezium(raw: RawTable, settings: SourceSettings) -> RawTable:
    """Decodes the columns that the study or the events' own schema describes, and adds any absent `before`."""
    names = row_columns(raw)
    if not names and not settings.scale:
        return raw
    columns = {column.name: column for column in raw.cells.iter_columns()}
    scales = {fold(on_side(name, "after")): scale for name, scale in settings.scale.items()}
    schemas = columns.get("schema.fields", pl.repeat("[]", raw.cells.height, eager=True)).fill_null("[]")
    by_schema = {schema: dict(_schema_decoders(schema, settings)) for schema in schemas.unique()}
    for name in raw.cells.columns:
        scale = scales.get(fold(on_side(name, "after")))
        scale_column = name.removesuffix(".value") + ".scale"
        decoders: list[_Decoder]
        if name.endswith(".value") and scale_column in columns:
            # A decimal of variable scale is an object with a `value` and a `scale`.
            row_scales = columns[scale_column].cast(pl.Int16, strict=False).fill_null(0)
            decoders = [partial(_decimal, scale=row_scale) for row_scale in row_scales]
        elif scale is not None:
            decoders = [partial(_decimal, scale=scale)] * raw.cells.height
        elif any(name in by_column for by_column in by_schema.values()):
            decoders = [by_schema[schema].get(name, str) for schema in schemas]
        else:
            continue
        columns[name] = _decode_column(raw, name, decoders)

    # Until a row is deleted, every `before` may be null. Only what the study mentions is added, so no scene gains it.
    mentioned = settings.model_dump_json().lower()
    for name, side in product(names, _SIDES):
        twin = on_side(name, side)
        if twin not in columns and twin.lower() in mentioned:
            columns[twin] = pl.repeat(None, raw.cells.height, dtype=pl.String, eager=True).alias(twin)
    return replace(raw, cells=pl.DataFrame(list(columns.values())))


def _decimal(text: str, scale: int) -> Decimal:
    unscaled = int.from_bytes(b64decode(text, validate=True), "big", signed=True)
    return Decimal(f"{unscaled}e{-scale}")


def _schema_decoders(schema: str, settings: SourceSettings) -> Iterator[tuple[str, _Decoder]]:
    """Yields a decoder for each encoded column, except a time that the study already reads in its own way."""
    # A schema of another form describes nothing, and its columns are then checked like those with no schema.
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for side in json.loads(schema):
            if side["field"] not in _SIDES:
                continue
            for field in side["fields"]:
                name = f"payload.{side['field']}.{field['field']}"
                kind = field.get("name", "").rpartition(".")[2]
                if kind == "Decimal":
                    yield name, partial(_decimal, scale=int(field["parameters"]["scale"]))
                elif kind in _DECODERS and not _is_declared(name, settings):
                    yield name, _DECODERS[kind]


def _is_declared(name: str, settings: SourceSettings) -> bool:
    """Says whether the study gives a format or a type for a column, or converts it in SQL."""
    readers = {new: sql for new, sql in settings.columns.items() if f'"{name}"'.lower() in sql.lower()}
    declared = set(map(fold, [*settings.formats, *settings.types]))
    is_converted = any("unixepoch" in sql.lower() for sql in readers.values())
    return is_converted or not declared.isdisjoint(map(fold, [name, *readers]))


def _decode_column(raw: RawTable, name: str, decoders: list[_Decoder]) -> pl.Series:
    """Decodes each cell of a column with the decoder for its row."""
    texts = []
    for row, (text, decode) in enumerate(zip(raw.cells.get_column(name), decoders, strict=True)):
        if text is None or re.match(PLACEHOLDER, text):
            texts.append(text)
            continue
        try:
            texts.append(as_text(decode(text)))
        except (ValueError, OverflowError):
            problem = f"{raw.row(row)}, column {name}: this value is not encoded as its schema or `scale` says."
            raise InputError(problem, "Correct `scale`, or export the topic again.") from None
    return pl.Series(name, texts, pl.String)
