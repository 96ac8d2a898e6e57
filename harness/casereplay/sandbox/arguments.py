"""Checks an agent's arguments against a tool's parameters."""

import json
import math
import numbers
from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import best_match
from referencing import Registry

from casereplay.model.base import Json
from casereplay.model.tools import Tool
from casereplay.model.words import plain, quoted

_MOST_DEPTH = 40


def parameters_schema(tool: Tool) -> dict[str, Json]:
    return {
        "type": "object",
        "properties": {name: tool.schema_of(name) for name in tool.params},
        "required": [name for name in tool.params if name not in tool.optional],
        "additionalProperties": False,
    }


class Signature:
    def __init__(self, tool: Tool) -> None:
        self._optional = tool.optional
        # The empty registry keeps a `$ref` from being fetched.
        self._validator = Draft202012Validator(
            parameters_schema(tool), format_checker=FormatChecker(["date"]), registry=Registry()
        )

    def fault(self, arguments: Mapping[str, Json]) -> str | None:
        given = {name: v for name, v in arguments.items() if v is not None or name not in self._optional}
        error = best_match(self._validator.iter_errors(given))
        if error is None:
            return None
        return f"{error.absolute_path[0]}: {error.message}" if error.absolute_path else str(error.message)


def read_arguments(given: object) -> tuple[dict[str, Json], str | None]:
    """Arguments as a model or a client sent them, in JSON or as its text; and why they are garbled, if they are."""
    try:
        value = json.loads(given.strip() or "{}", parse_constant=_refuse) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        value = given
    if value is None or isinstance(value, dict):
        return value or {}, None
    return {}, f"{quoted(plain(given), most=200)} is not a JSON object"


def _refuse(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")


def whole_text(text: str) -> str:
    """UTF-8 cannot hold half of a surrogate pair, so it becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_json(value: object, unfit: list[str], depth: int = 0) -> Json:
    """A copy of the value in JSON's own types. What JSON cannot hold becomes text, and is added to `unfit`."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return whole_text(value)
    if isinstance(value, numbers.Integral):
        if abs(int(value)) < 10**300:
            return int(value)
        value = math.inf
    if isinstance(value, numbers.Real | Decimal) and math.isfinite(value):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | tuple) and depth < _MOST_DEPTH:
        return [to_json(item, unfit, depth + 1) for item in value]
    if isinstance(value, Mapping) and depth < _MOST_DEPTH:
        return {whole_text(str(key)): to_json(item, unfit, depth + 1) for key, item in value.items()}
    unfit.append(str(value) if isinstance(value, float | Decimal) else f"<{type(value).__name__}>")
    return unfit[-1]
