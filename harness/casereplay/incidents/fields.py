"""The keys and rows of a JSON value that the minimiser may remove."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from math import ceil
from typing import NamedTuple, TypeAlias

from casereplay.model.base import Json

Path: TypeAlias = tuple[str | int, ...]

_DEEPEST, _MOST_RUNS = 6, 50
_PLAIN_KEY = re.compile(r"(?!.*\d{3})[^\W\d][\w -]{0,39}")


class JsonPiece(NamedTuple):
    """A key, in every row of the lists that lead to it; or a run of rows of one list."""

    path: Path
    """For a key, the keys down to it. For rows, the keys and indices down to their list."""
    rows: range | None = None


class NamedPiece(NamedTuple):
    piece: JsonPiece
    name: str
    within: tuple[JsonPiece, ...]


def pieces_of(value: Json) -> Iterator[NamedPiece]:
    """Each once, the shallow ones first, and always after those that it lies within."""
    seen: dict[JsonPiece, str] = {}
    waiting: deque[tuple[Json, Path, str, tuple[JsonPiece, ...]]] = deque([(value, (), "", ())])
    while waiting:
        value, path, place, rows = waiting.popleft()
        keys = _keys(path)
        above = (JsonPiece(keys),) if keys else ()
        if isinstance(value, dict) and len(path) < _DEEPEST:
            for n, (key, item) in enumerate(value.items(), 1):
                # A key may itself be a value, such as an account's number.
                shown = key if _PLAIN_KEY.fullmatch(key) else f"#{n}"
                if (piece := JsonPiece((*keys, key))) not in seen:
                    seen[piece] = f"{seen[above[0]]}.{shown}" if above else shown
                    yield NamedPiece(piece, f"field {seen[piece]}", above)
                waiting.append((item, (*path, key), f"{place}.{shown}" if place else shown, rows))
        elif isinstance(value, list) and value and len(path) < _DEEPEST:
            size = ceil(len(value) / _MOST_RUNS)
            for run in (range(len(value))[n : n + size] for n in range(0, len(value), size)):
                piece = JsonPiece(path, run)
                name = f"row {run.stop}" if len(run) == 1 else f"rows {run.start + 1} to {run.stop}"
                yield NamedPiece(piece, f"{name} of {place}" if place else name, above + rows)
                waiting += ((value[n], (*path, n), f"{place}[{n + 1}]", (piece,)) for n in run)


def without(value: Json, pieces: Collection[JsonPiece]) -> Json:
    keys = {piece.path for piece in pieces if piece.rows is None}
    rows = {(*piece.path, n) for piece in pieces for n in piece.rows or ()}

    def pruned(value: Json, path: Path) -> Json:
        if isinstance(value, dict) and len(path) < _DEEPEST:
            above = _keys(path)
            return {key: pruned(item, (*path, key)) for key, item in value.items() if (*above, key) not in keys}
        if isinstance(value, list) and len(path) < _DEEPEST:
            return [pruned(item, (*path, n)) for n, item in enumerate(value) if (*path, n) not in rows]
        return value

    return pruned(value, ()) if pieces else value


def _keys(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))
