"""Reads Parquet. A struct's fields become columns, as a nested JSON object's do."""

from collections.abc import Iterator

import polars as pl

from casereplay.model.errors import InputError
from casereplay.records.raw import RawTable, Request, as_text, from_texts


def read_parquet(request: Request) -> RawTable:
    try:
        with request.path.open("rb") as stream:
            frame = pl.read_parquet(stream)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{request.file} is not a Parquet file, or is damaged.", "Export it again.") from None
    columns = dict(pair for column in frame.iter_columns() for pair in _texts(column.name, column))
    body = pl.DataFrame([column.alias(str(n)) for n, column in enumerate(columns.values())])
    return from_texts(request.file, list(columns), body, 1)


def _texts(name: str, column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    kind, column = column.dtype, column.alias("value")
    if isinstance(kind, pl.Struct):
        for field in column.struct.unnest().iter_columns():
            yield from _texts(f"{name}.{field.name}", field)
    elif isinstance(kind, pl.Datetime):
        yield name, column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "%:z" * bool(kind.time_zone))
    elif kind.is_float():
        # By way of text, so that a 32-bit 41.9 stays 41.9.
        texts = column.fill_nan(None).cast(pl.String)
        odd = texts.filter(~texts.str.contains(r"^-?[0-9]{1,11}\.(?:0|[0-9]{0,3}[1-9])$"))  # such as 1e-7
        plain = {text: as_text(float(text)) for text in odd.unique()}
        yield name, (texts.replace(plain) if plain else texts).str.strip_suffix(".0")
    elif kind.is_nested() or kind in (pl.Binary, pl.Duration, pl.Time):
        yield name, pl.Series(list(map(as_text, column.to_list())), dtype=pl.String)
    else:
        yield name, column.cast(pl.String)
