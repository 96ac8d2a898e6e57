"""Reads numbers as people write them."""

import re
from functools import partial

import polars as pl

from casereplay.records.bulk import in_batches

_CURRENCY = r"(?:[£$€¥₹]|(?:US|CA|AU|NZ|[CAR])\$)"
_CURRENCY_CODE = "(?:GBP|USD|EUR|CHF|JPY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|ZAR|SGD|HKD)"
_SPACES = " \u00a0\u202f"
DASH = rf"^{_CURRENCY}?\s*[-\u2013\u2014]\s*{_CURRENCY}?$"
"""Matches zero as a spreadsheet's Accounting format writes it."""
AMOUNT_HEADING = re.compile(r"amount|amt|balance|arrears|price|cost|fee(?!d)|premium|payment|paid|total|limit")
_THRESHOLD_HEADING = re.compile(r"limit|(?<![a-z])(rate|apr|cap|max|maximum|min|minimum)(?![a-z])")
_CODE_HEADING = re.compile(r"code|icd|diag|version|section|clause|paragraph")


def read_numbers(texts: pl.Series, decimal: str, *, padded: bool = False) -> pl.Series:
    """Each text as a plain number such as -1204.50, or null where it is none with this decimal mark.

    A leading zero marks a code such as 0042, and letters may mark one such as EUR 12. Those are numbers only if
    `padded`.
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
    currency = f"(?:{_CURRENCY}|{_CURRENCY_CODE})" if padded else _CURRENCY
    bare = (
        pl.col("text")
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.*)\)$", "-$1")  # an accountant's negative
        .str.replace(rf"^(-?){currency}[{_SPACES}]*", "$1")
        .str.replace(rf"[{_SPACES}]*{currency}$", "")
        .str.replace(r"^\((.*)\)$", "-$1")  # the same, with the currency outside the brackets
        .str.replace(r"^(.*[.,][0-9]+)-$", "-$1")  # SAP and mainframes put the sign last
        .str.replace(r"^\+([^-]*[.,].*)$", "$1")  # +447700900123 is a phone number
    )
    plain = pl.col("bare").str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    fits = pl.col("bare").str.contains(number)
    if decimal == ",":
        fits &= pl.col("bare").str.count_matches(",") < 2
    if not padded:  # 912 345 678 is a phone number
        fits &= ~pl.col("text").str.contains(r"^[0-9]{3}( [0-9]{3}){2,}$")
    return texts.to_frame("text").with_columns(bare=bare).select(pl.when(fits).then(plain))


def are_codes(texts: pl.Series, heading: str) -> bool:
    """Whether these texts, which can all be read as numbers, would then lose something that tells them apart."""
    if texts.str.contains(r"^\([0-9]+\)$").all():  # such as the paragraphs (1) and (2)
        return not AMOUNT_HEADING.search(heading)
    is_quantity = AMOUNT_HEADING.search(heading) or _THRESHOLD_HEADING.search(heading)
    is_amount = is_quantity and not _CODE_HEADING.search(heading)
    if is_amount or not texts.str.contains(r"^[0-9]+(\.[0-9]+)?$").all():
        return False
    fractions = texts.filter(texts.str.contains(r"\.[0-9]*[1-9]"))
    padded = fractions.filter(fractions.str.ends_with("0")).unique()
    if padded.is_empty() or _CODE_HEADING.search(heading):
        return not padded.is_empty()
    shortened = padded.str.strip_chars_end("0")
    return shortened.is_duplicated().any() or fractions.is_in(shortened.implode()).any()


def dash_is_zero(texts: pl.Series, heading: str) -> bool:
    """Whether a dash among these numbers is zero, as it is in amounts that never write zero as a figure."""
    if texts.str.contains("^[^1-9]*0[^1-9]*$").any():
        return False
    if _THRESHOLD_HEADING.search(heading):
        return False  # There a dash may mean that none applies, which is far from zero.
    return bool(AMOUNT_HEADING.search(heading)) or texts.str.contains(r"[£$€¥₹(]|[.,][0-9]{2}").any()


def sole_decimal_mark(texts: pl.Series) -> str | None:
    """The decimal mark, if all these texts are numbers with one mark and not with the other."""
    fitting = [mark for mark in ".," if not read_numbers(texts, mark).has_nulls()]
    return fitting[0] if len(fitting) == 1 else None
