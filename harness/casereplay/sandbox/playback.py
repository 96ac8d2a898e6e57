"""What the recording backend shares with the code that reads recordings and their replays."""

from casereplay.model.base import Json

UNANSWERED = {"error": "The recording has no result for this call."}
"""The result of a call that the recording cannot answer. Stored trials are compared with it, so it must not change."""


def same(first: Json, second: Json) -> bool:
    """Says whether two values are equal as JSON. So 5 equals 5.0, but true does not equal 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(value, second[key]) for key, value in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
