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

import polars as pl

from casereplay.model.errors import InputError
from casereplay.records.raw import RawTable, as_text
from casereplay.study.load import fold
from casereplay.study.sources import SourceSettings

PLACEHOLDER = "__debezium_unavailable_value|X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1Z"
"""Matches the placeholder as text, and in base64."""
_ROW_FIELD = re.compile(r"(?P<envelope>payload\.|)(?P<side>before|after)\.(?P<field>.+)")
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - these are the database's own times, which have no zone
_DECODERS: dict[str, Callable[[str], object]] = {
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
    """Returns the name of the same field under `before` or `after`."""
    match = _ROW_FIELD.fullmatch(name)
    return f"{match['envelope']}{side}.{match['field']}" if match else name


def decoded(raw: RawTable, settings: SourceSettings) -> RawTable:
    """Decodes the columns that the study or the events' own schema describes, and adds any absent `before`."""
    names = row_columns(raw)
    if not names and not settings.scale:
        return raw
    columns = {column.name: column for column in raw.cells.iter_columns()}
    scales = {fold(on_side(name, "after")): scale for name, scale in settings.scale.items()}
    schemas = columns.get("schema.fields", pl.repeat("[]", raw.cells.height, eager=True)).fill_null("[]")
    decoders = {schema: dict(_schema_decoders(schema, settings)) for schema in schemas.unique()}
    for name in raw.cells.columns:
        scale = scales.get(fold(on_side(name, "after")))
        own_scales = columns.get(name.removesuffix(".value") + ".scale") if name.endswith(".value") else None
        if own_scales is not None:  # A decimal of variable scale is an object of the two.
            places = own_scales.cast(pl.Int16, strict=False).fill_null(0)
            columns[name] = _decoded_column(raw, name, [partial(_decimal, scale=number) for number in places])
        elif scale is not None:
            columns[name] = _decoded_column(raw, name, [partial(_decimal, scale=scale)] * raw.cells.height)
        elif any(name in by_column for by_column in decoders.values()):
            columns[name] = _decoded_column(raw, name, [decoders[schema].get(name, str) for schema in schemas])

    # Until a row is deleted, every `before` may be null. Only what the study mentions is added, so no scene gains it.
    mentioned = settings.model_dump_json().lower()
    for twin in (on_side(name, side) for name in names for side in ("before", "after")):
        if twin not in columns and twin.lower() in mentioned:
            columns[twin] = pl.repeat(None, raw.cells.height, dtype=pl.String, eager=True).alias(twin)
    return replace(raw, cells=pl.DataFrame(list(columns.values())))


def _decimal(text: str, scale: int) -> Decimal:
    unscaled = int.from_bytes(b64decode(text, validate=True), "big", signed=True)
    return Decimal(f"{unscaled}e{-scale}")


def _schema_decoders(schema: str, settings: SourceSettings) -> Iterator[tuple[str, Callable[[str], object]]]:
    """Yields a decoder for each encoded column, but for a time that the study already reads in its own way."""
    # A schema of another form describes nothing, and its columns are then checked like those with no schema.
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for side in json.loads(schema):
            for field in side["fields"] if side["field"] in ("before", "after") else ():
                name = f"payload.{side['field']}.{field['field']}"
                kind = field.get("name", "").rpartition(".")[2]
                if kind == "Decimal":
                    yield name, partial(_decimal, scale=int(field["parameters"]["scale"]))
                elif kind in _DECODERS and not _is_declared(name, settings):
                    yield name, _DECODERS[kind]


def _is_declared(name: str, settings: SourceSettings) -> bool:
    readers = {new: sql for new, sql in settings.columns.items() if f'"{name}"'.lower() in sql.lower()}
    declared = set(map(fold, [*settings.formats, *settings.types]))
    is_converted = any("unixepoch" in sql.lower() for sql in readers.values())
    return is_converted or not declared.isdisjoint(map(fold, [name, *readers]))


def _decoded_column(raw: RawTable, name: str, decoders: list[Callable[[str], object]]) -> pl.Series:
    texts = []
    for row, (text, decode) in enumerate(zip(raw.cells.get_column(name), decoders, strict=True)):
        try:
            texts.append(text if text is None or re.match(PLACEHOLDER, text) else as_text(decode(text)))
        except (ValueError, OverflowError):
            problem = f"{raw.row(row)}, column {name}: this value is not encoded as its schema or `scale` says."
            raise InputError(problem, "Correct `scale`, or export the topic again.") from None
    return pl.Series(name, texts, pl.String)
