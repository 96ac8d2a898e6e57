"""Reads the arguments that a process owner typed, such as `amount: £41.90`."""

import re
import unicodedata
from decimal import Decimal

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Json
from casereplay.model.errors import nearest
from casereplay.model.patterns import PatternLimitError
from casereplay.model.tools import Tool, Toolset
from casereplay.model.words import listed, quoted
from casereplay.model.workbook_columns import VALUES
from casereplay.sandbox.arguments import ArgumentChecker
from casereplay.study.load import fold

_MOST_DIGITS = 15
"""A spreadsheet keeps no more."""


class BadRowError(Exception):
    """What is wrong with a row, and the mend."""


def typed_values(text: str, label: str, key: AnswerKey, tools: Toolset) -> dict[str, Json]:
    """A lone value needs no name where only one argument could be meant."""
    takers: dict[str, Tool] = {}
    for name in key.arguments:
        own, dot, _ = name.rpartition(".")
        able = (
            [tools[own]]
            if dot and own in tools
            else [t for t in tools.values() if t.can_decide(label) and name in t.params]
        )
        takers |= {name: able[0]} if able else {}
    if not takers:
        raise BadRowError(f"{quoted(label)} has no value that the study compares. Empty {VALUES}.")
    likely = [name for name in takers if not key.arguments[name].in_request] or list(takers)
    values: dict[str, Json] = {}
    for part in filter(str.strip, re.split(r"[;\n]|,\s*(?=[^\W\d][\w.]* *[:=])", text)):
        named = re.fullmatch(r"\s*([^\W\d][\w.]*) *[:=](.*)", part)
        if named is None and len(likely) != 1:
            raise BadRowError(
                f"{VALUES} does not say which of {listed(likely)} is meant. Write {likely[0]}: {part.strip()}."
            )
        given, typed = (named[1], named[2].strip()) if named else (likely[0], part.strip())
        name = next((name for name in takers if fold(name) == fold(given)), "")
        if not name:
            raise BadRowError(f"{quoted(given)} is no value of {quoted(label)}. {nearest(given, takers)}")
        value = _value(typed, name.rpartition(".")[2], takers[name])
        if values.setdefault(name, value) != value:
            raise BadRowError(f"{VALUES} gives two values for {name}. Keep one of them.")
    return values


def _value(text: str, param: str, tool: Tool) -> Json:
    value: Json = text
    if tool.column_type(param) in ("integer", "number"):
        value = _number(text, param)
    elif tool.column_type(param) == "boolean":
        value = {"true": True, "yes": True, "false": False, "no": False}.get(text.lower(), text)
    try:
        fault = ArgumentChecker(Tool(params={param: tool.params[param]})).fault({param: value})
    except PatternLimitError as error:
        fault = str(error)
    if fault:
        raise BadRowError(f"{VALUES} does not fit, since {fault}. Write amounts as 1204.50, and dates as 2025-01-31.")
    return value


def _number(text: str, param: str) -> int | float | str:
    """Reads a number with either decimal mark, as an export's would be read. Any other text is returned as it is."""
    import polars as pl  # It is slow to load, and few rulings correct a number.

    from casereplay.records.numbers import read_numbers

    ascii_digits = "".join(str(unicodedata.decimal(character, character)) for character in text)
    texts = pl.Series([ascii_digits.replace("\uff0e", ".").replace("\uff0c", ",")])  # the full-width marks
    spellings = [read_numbers(texts, mark, padded=True).item() for mark in ".,"]
    readings = {Decimal(spelling) for spelling in spellings if spelling is not None}
    if not readings:
        return text
    if len(readings) > 1:
        fraction, whole = sorted(readings, key=abs)
        raise BadRowError(
            f"{VALUES} does not fit, since {quoted(text)} is read differently from one country to another. "
            f"Write {param}: {whole} or {param}: {fraction}0."
        )
    number = readings.pop()
    is_rounded = int(number.as_tuple().exponent) > 0  # A spreadsheet shows 123456789012 as 1.23457E+11.
    if is_rounded or number.adjusted() >= _MOST_DIGITS:
        return text
    return int(number) if number == int(number) else float(number)
