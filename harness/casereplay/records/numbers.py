"""Reads numbers as people write them."""

import re
from functools import partial

import polars as pl

from casereplay.records.bulk import in_batches

_CURRENCY = r"(?:[£$€¥₹]|(?:US|CA|AU|NZ|[CAR])\$)"
_CURRENCY_CODE = "(?:GBP|USD|EUR|CHF|JPY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|ZAR|SGD|HKD)"
_SPACES = " \u00a0\u202f"
_APOSTROPHES = "'\u2019"
DASH = rf"^{_CURRENCY}?\s*[-\u2013\u2014]\s*{_CURRENCY}?$"
"""Matches zero as a spreadsheet's Accounting format writes it."""
AMOUNT_HEADING = re.compile(r"amount|amt|balance|arrears|price|cost|fee(?!d)|premium|payment|paid|total|limit")
_THRESHOLD_HEADING = re.compile(r"limit|(?<![a-z])(rate|apr|cap|max|maximum|min|minimum)(?![a-z])")
_CODE_HEADING = re.compile(r"code|icd|diag|version|section|clause|paragraph")


def read_numbers(texts: pl.Series, decimal: str, *, padded: bool = False) -> pl.Series:
    """Returns each text as a plain number such as -1204.50, or null if it is not one with this decimal mark.

    A leading zero marks a code such as 0042, and letters may mark one such as EUR 12. Those count as numbers only
    with `padded`.
    """
    fraction = r"(?:\.[0-9]+)?" if decimal == "." else ""
    if texts.str.contains(rf"^-?(?:0|[1-9][0-9]*){fraction}$").all():
        return texts
    return in_batches(partial(_to_plain_numbers, decimal=decimal, padded=padded), texts).to_series()


def _to_plain_numbers(texts: pl.Series, decimal: str, *, padded: bool) -> pl.DataFrame:
    thousands = "," if decimal == "." else "."
    bare = pl.col("bare")
    is_number = bare.str.contains(_number_pattern(decimal, thousands, padded=padded))
    if decimal == ",":
        is_number &= bare.str.count_matches(",") < 2
    if not padded:  # 912 345 678 is a phone number.
        is_number &= ~pl.col("text").str.contains(r"^[0-9]{3}( [0-9]{3}){2,}$")
    ungrouped = bare.str.replace_all(f"[{thousands}{_APOSTROPHES}{_SPACES}]", "")
    plain = ungrouped.str.replace(",", ".", literal=True)
    frame = texts.to_frame("text").with_columns(bare=_without_currency(pl.col("text"), padded=padded))
    return frame.select(pl.when(is_number).then(plain))


def _number_pattern(decimal: str, thousands: str, *, padded: bool) -> str:
    """Returns a pattern that matches a signed number, whose digits may be grouped with one kind of mark."""
    ungrouped = "[0-9]+" if padded else "0|[1-9][0-9]*"
    groups = "|".join(f"(?:[{marks}][0-9]{{3}})+" for marks in (thousands, _APOSTROPHES, _SPACES))
    in_thousands = f"[1-9][0-9]{{0,2}}(?:{groups})"
    in_lakhs = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # India writes 12,34,567.
    whole = f"(?:{ungrouped}|{in_thousands}|{in_lakhs})"
    fraction = f"{re.escape(decimal)}[0-9]+"
    exponent = "[eE][-+][0-9]{1,2}"
    return f"^-?(?:{whole}(?:{fraction})?|{fraction})(?:{exponent})?$"


def _without_currency(text: pl.Expr, *, padded: bool) -> pl.Expr:
    """Removes the currency, and writes every form of a negative number with a leading minus."""
    currency = _CURRENCY
    if padded:
        currency = f"(?:{_CURRENCY}|{_CURRENCY_CODE})"
    return (
        text.str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.*)\)$", "-$1")  # Accountants put a negative number in brackets.
        .str.replace(rf"^(-?){currency}[{_SPACES}]*", "$1")
        .str.replace(rf"[{_SPACES}]*{currency}$", "")
        .str.replace(r"^\((.*)\)$", "-$1")  # The currency may have been outside the brackets.
        .str.replace(r"^(.*[.,][0-9]+)-$", "-$1")  # SAP and mainframes put the sign last.
        .str.replace(r"^\+([^-]*[.,].*)$", "$1")  # With no decimal mark, +447700900123 is a phone number.
    )


def are_codes(texts: pl.Series, heading: str) -> bool:
    """Says whether these texts, which can all be read as numbers, would then lose what tells them apart."""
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
    """Says whether a dash among these numbers is zero, as it is in amounts that never write the figure 0."""
    if texts.str.contains("^[^1-9]*0[^1-9]*$").any():
        return False
    if _THRESHOLD_HEADING.search(heading):
        return False  # There a dash may mean that none applies, which is far from zero.
    return bool(AMOUNT_HEADING.search(heading)) or texts.str.contains(r"[£$€¥₹(]|[.,][0-9]{2}").any()


def sole_decimal_mark(texts: pl.Series) -> str | None:
    """Returns the decimal mark, if all these texts are numbers with one mark and not with the other."""
    fitting = [mark for mark in ".," if not read_numbers(texts, mark).has_nulls()]
    if len(fitting) == 1:
        return fitting[0]
    return None
