"""The fields of each answer that the code was given, by which a stand-in that has drifted shows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from casereplay.bundles.bootstrap.standins import normal
from casereplay.bundles.contents import HttpExchange
from casereplay.model.base import Json, digest_of
from casereplay.model.trial import Trial

Shapes: TypeAlias = dict[str, tuple[str, ...]]
_DEEPEST = 20


def shapes_of(trials: Sequence[Trial], exchanges: Sequence[HttpExchange]) -> Shapes:
    """Values are left out, since a Python tool may give a new reference each time."""
    found: dict[str, set[str]] = {}
    for trial in trials:
        so_far = trial.case  # an earlier effect may change what the same call gives
        for call in trial.calls:
            so_far = _short([so_far, call.tool, call.arguments])
            name = call.tool if call.status == "ok" else "a rejected call"
            found.setdefault(f"{name} {so_far}", set()).add(_short(sorted(set(_fields(call.result)))))
    for one in exchanges:
        answer: Json = None
        with suppress(ValueError, RecursionError):
            answer = json.loads(one.response)
        asked = f"{one.method} {_short([one.path, normal(one.request)])}"
        found.setdefault(asked, set()).add(_short(sorted(set(_fields(answer)))))
    return {asked: tuple(sorted(shapes)) for asked, shapes in sorted(found.items())}


def drifted(then: Mapping[str, Sequence[str]], now: Shapes) -> list[str]:
    moved = (asked for asked, shapes in now.items() if asked in then and not {*shapes} <= {*then[asked]})
    return list(dict.fromkeys(asked.rpartition(" ")[0] for asked in moved))


def _fields(value: Json, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield above
    if len(above) < _DEEPEST and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from _fields(item, (*above, key))


def _short(value: Json) -> str:
    return digest_of(value)[-16:]
