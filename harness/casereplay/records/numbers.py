"""Reads numbers as people write them."""

from functools import partial

import polars as pl

from casereplay.records.bulk import in_batches

_CURRENCY = r"(?:[£$€¥₹]|(?:US|CA|AU|NZ|[CAR])\$)"
_SPACES = " \u00a0\u202f"


def read_numbers(texts: pl.Series, decimal: str, *, padded: bool = False) -> pl.Series:
    """Each text as a plain number such as -1204.50, or null where it is none with this decimal mark.

    A leading zero marks a code such as 0042, which is a number only if `padded`.
    """
    fraction = r"(?:\.[0-9]+)?" if decimal == "." else ""
    if texts.str.contains(rf"^-?(?:0|[1-9][0-9]*){fraction}$").all():
        return texts
    return in_batches(partial(_respelt, decimal=decimal, padded=padded), texts).to_series()


def _respelt(texts: pl.Series, decimal: str, *, padded: bool) -> pl.DataFrame:
    point, other = (r"\.", ",") if decimal == "." else (",", ".")
    grouping = f"[{other}'\u2019{_SPACES}]"
    ungrouped = "[0-9]+" if padded else "0|[1-9][0-9]*"
    groups = "|".join(f"(?:[{marks}][0-9]{{3}})+" for marks in (other, "'\u2019", _SPACES))  # one kind to a number
    whole = rf"(?:{ungrouped}|[1-9][0-9]{{0,2}}(?:{groups})|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
    number = rf"^-?(?:{whole}(?:{point}[0-9]+)?|{point}[0-9]+)(?:[eE][-+][0-9]{{1,2}})?$"
    bare = (
        pl.col("text")
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.*[.,£$€¥₹].*)\)$", "-$1")  # an accountant's negative
        .str.replace(rf"^(-?){_CURRENCY}[{_SPACES}]?", "$1")
        .str.replace(rf"[{_SPACES}]?{_CURRENCY}$", "")
        .str.replace(r"^\+([^-]*[.,].*)$", "$1")  # +447700900123 is a phone number
    )
    plain = pl.col("bare").str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    fits = pl.col("bare").str.contains(number)
    if decimal == ",":
        fits &= pl.col("bare").str.count_matches(",") < 2
    if not padded:  # 912 345 678 is a phone number
        fits &= ~pl.col("text").str.contains(r"^[0-9]{3}( [0-9]{3}){2,}$")
    return texts.to_frame("text").with_columns(bare=bare).select(pl.when(fits).then(plain))


def sole_decimal_mark(texts: pl.Series) -> str | None:
    """The decimal mark, if all these texts are numbers with one mark and not with the other."""
    fitting = [mark for mark in ".," if not read_numbers(texts, mark).has_nulls()]
    return fitting[0] if len(fitting) == 1 else None
