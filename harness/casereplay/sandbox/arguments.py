"""Checks an agent's arguments against a tool's parameters."""

import json
import math
import numbers
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING

from casereplay.model.base import Json
from casereplay.model.tools import Tool
from casereplay.model.words import plain, quoted

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

_MOST_DEPTH = 40
_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def parameters_schema(tool: Tool) -> dict[str, Json]:
    return {
        "type": "object",
        "properties": {name: tool.schema_of(name) for name in tool.params},
        "required": [name for name in tool.params if name not in tool.optional],
        "additionalProperties": False,
    }


class ArgumentChecker:
    def __init__(self, tool: Tool) -> None:
        self._tool, self._optional = tool, frozenset(tool.optional)
        self._required = frozenset(tool.params) - self._optional
        self._tests = {name: _plain_test(tool.schema_of(name)) for name in tool.params}

    def fault(self, arguments: Mapping[str, Json]) -> str | None:
        tests = self._tests
        for name, value in arguments.items():
            if name not in tests or not (tests[name](value) or (value is None and name in self._optional)):
                return self._in_full(arguments)
        return None if arguments.keys() >= self._required else self._in_full(arguments)

    @cached_property
    def _validator(self) -> "Draft202012Validator":
        from jsonschema import FormatChecker  # slow to import, and most calls are plainly right
        from referencing import Registry

        from casereplay.sandbox.schema_patterns import validator_class

        # The empty registry keeps a `$ref` from being fetched.
        validator: Draft202012Validator = validator_class()(
            parameters_schema(self._tool), format_checker=FormatChecker(["date"]), registry=Registry()
        )
        return validator

    def _in_full(self, arguments: Mapping[str, Json]) -> str | None:
        from jsonschema.exceptions import best_match

        given = {name: v for name, v in arguments.items() if v is not None or name not in self._optional}
        error = best_match(self._validator.iter_errors(given))
        if error is None:
            return None
        return f"{error.absolute_path[0]}: {error.message}" if error.absolute_path else str(error.message)


def is_plain(schema: Mapping[str, Json]) -> bool:
    """Whether it is a sound schema that asks for no more than a simple type, or one of some texts."""
    kind, choices = schema.get("type", "string" if "enum" in schema else None), schema.get("enum", [])
    return (
        schema.keys() <= {"type", "enum", "description"}
        and isinstance(kind, str)
        and kind in _TYPES
        and isinstance(schema.get("description", ""), str)
        and isinstance(choices, list)
        and all(isinstance(choice, str) for choice in choices)
    )


def _plain_test(schema: Mapping[str, Json]) -> Callable[[Json], bool]:
    """True for a value that is sure to fit. jsonschema has the last word on any other."""
    if not is_plain(schema):
        return lambda _: False
    types, choices = _TYPES[schema.get("type", "string")], schema.get("enum")
    return lambda value: type(value) in types and (choices is None or value in choices)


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
    if type(text) is str and text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_json(value: object, unfit: list[str], depth: int = 0) -> Json:
    """A copy of the value in JSON's own types. What JSON cannot hold becomes text, and is added to `unfit`."""
    # The usual cases first: asking an abstract class takes many times longer.
    if type(value) is dict and depth < _MOST_DEPTH:
        return {whole_text(str(key)): to_json(item, unfit, depth + 1) for key, item in value.items()}
    if (type(value) is int or type(value) is float) and -1e299 < value < 1e299:
        return value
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
