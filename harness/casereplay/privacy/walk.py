"""The walk over JSON that every replacement of personal data uses."""

from collections.abc import Callable
from typing import TypeAlias

from casereplay.model.base import Json

Change: TypeAlias = Callable[[str, str], str | None]
"""Takes a text and the key that it stands under. Returns the new text, or None to empty the value."""


def changed_json(value: Json, change: Change, key: str = "") -> Json:
    """Returns the value with `change` applied to each key, text and number. A number stays a number."""
    if isinstance(value, dict):
        return {change(name, "") or name: changed_json(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [changed_json(item, change, key) for item in value]
    if isinstance(value, str):
        return change(value, key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    digits = str(value).removesuffix(".0")
    if any(map(str.isalpha, digits)):  # An exponent or an infinity is nobody's number.
        return value
    changed = change(digits, key)
    if changed is None:
        return None
    return type(value)(changed)
