"""Reads the arguments that a process owner typed, such as `amount: £41.90`."""

import re

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Json
from casereplay.model.errors import nearest
from casereplay.model.tools import Tool, Toolset
from casereplay.model.words import listed, quoted
from casereplay.review.columns import VALUES
from casereplay.sandbox.arguments import Signature
from casereplay.study.load import fold

_AMOUNT = re.compile(r"[£$€]? ?(-?(?:\d{1,3}(?:,\d{3}){1,4}\.\d+|\d{1,15}(?:\.\d+|,\d\d?)?)) ?[£$€]?")
"""1,204 is left out: it is a thousand in one country and one in another."""


class BadRow(Exception):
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
        raise BadRow(f"{quoted(label)} has no value that the study compares. Empty {VALUES}.")
    likely = [name for name in takers if not key.arguments[name].in_request] or list(takers)
    values = {}
    for part in filter(str.strip, re.split(r"[;\n]|,\s*(?=[^\W\d][\w.]* *[:=])", text)):
        named = re.fullmatch(r"\s*([^\W\d][\w.]*) *[:=](.*)", part)
        if named is None and len(likely) != 1:
            raise BadRow(
                f"{VALUES} does not say which of {listed(likely)} is meant. Write {likely[0]}: {part.strip()}."
            )
        given, typed = (named[1], named[2].strip()) if named else (likely[0], part.strip())
        name = next((name for name in takers if fold(name) == fold(given)), "")
        if not name:
            raise BadRow(f"{quoted(given)} is no value of {quoted(label)}. {nearest(given, takers)}")
        values[name] = _value(typed, name.rpartition(".")[2], takers[name])
    return values


def _value(text: str, param: str, tool: Tool) -> Json:
    value: Json = text
    if tool.column_type(param) in ("integer", "number") and (amount := _AMOUNT.fullmatch(text)):
        value = float(amount[1].replace(",", "" if "." in amount[1] else "."))
        value = int(value) if value.is_integer() else value
    elif tool.column_type(param) == "boolean":
        value = {"true": True, "yes": True, "false": False, "no": False}.get(text.lower(), text)
    if fault := Signature(Tool(params={param: tool.params[param]})).fault({param: value}):
        raise BadRow(f"{VALUES} does not fit, since {fault}. Write amounts as 1204.50, and dates as 2025-01-31.")
    return value
