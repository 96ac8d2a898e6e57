"""Records which fields were in each answer of a tool or service, so that a replay notices if a stand-in has changed.

Values are left out, because a Python tool may return a new reference number each time.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from casereplay.bundles.bootstrap.standins import normalise_body
from casereplay.bundles.contents import HttpExchange
from casereplay.model.base import Json, digest_of
from casereplay.model.trial import Trial

AnswerFields: TypeAlias = dict[str, tuple[str, ...]]
"""Maps "NAME DIGEST" of a request to the digests of its answers' fields. It is the manifest's `stand_ins.shapes`."""
_MAX_DEPTH = 20
_DIGEST_LENGTH = 16


def collect_answer_fields(trials: Sequence[Trial], exchanges: Sequence[HttpExchange]) -> AnswerFields:
    digests_by_request: dict[str, set[str]] = defaultdict(set)
    for trial in trials:
        # A call is identified by all the calls up to it, since an earlier effect may change what it returns.
        history = trial.case
        for call in trial.calls:
            history = _short_digest([history, call.tool, call.arguments])
            name = call.tool if call.status == "ok" else "a rejected call"
            digests_by_request[f"{name} {history}"].add(_digest_fields(call.result))
    for exchange in exchanges:
        answer: Json = None
        with suppress(ValueError, RecursionError):
            answer = json.loads(exchange.response)
        request_digest = _short_digest([exchange.path, normalise_body(exchange.request)])
        digests_by_request[f"{exchange.method} {request_digest}"].add(_digest_fields(answer))
    return {request: tuple(sorted(digests)) for request, digests in sorted(digests_by_request.items())}


def find_changed_stand_ins(recorded: Mapping[str, Sequence[str]], current: AnswerFields) -> list[str]:
    """Returns the tools and HTTP methods that now answer a recorded request with different fields."""
    names = []
    for request, digests in current.items():
        if request in recorded and not set(digests).issubset(recorded[request]):
            names.append(request.rpartition(" ")[0])
    return list(dict.fromkeys(names))


def _digest_fields(answer: Json) -> str:
    return _short_digest(sorted(set(_field_paths(answer))))


def _field_paths(value: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield path
    if len(path) >= _MAX_DEPTH:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _field_paths(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _field_paths(item, (*path, ""))


def _short_digest(value: Json) -> str:
    return digest_of(value)[-_DIGEST_LENGTH:]
