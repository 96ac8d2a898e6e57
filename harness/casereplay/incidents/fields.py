"""Finds the keys and rows of a JSON value that the minimiser may remove, and removes them."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from math import ceil
from typing import NamedTuple, TypeAlias

from casereplay.model.base import Json

JsonPath: TypeAlias = tuple[str | int, ...]

_MAX_DEPTH = 6
_MAX_RANGES_PER_LIST = 50
_PLAIN_KEY = re.compile(
    r"""
    (?!.*\d{3})   # It has no three digits in a row,
    [^\W\d]       # starts with a letter or an underscore,
    [\w -]{0,39}  # and is at most 40 characters long.
    """,
    re.VERBOSE,
)
"""Matches a key that is safe to quote. Any other key may itself be a value, such as an account's number."""


class JsonPiece(NamedTuple):
    """A removable piece of a JSON value. It is a range of rows of one list, or a key in all the rows that have it."""

    path: JsonPath
    """For a key, these are the keys that lead to it. For rows, they are the keys and indices that lead to the list."""
    rows: range | None = None


class NamedPiece(NamedTuple):
    """A piece, with its name for messages and the larger pieces that contain it."""

    piece: JsonPiece
    name: str
    within: tuple[JsonPiece, ...]


class _Node(NamedTuple):
    """A nested value that is waiting to be searched."""

    value: Json
    path: JsonPath
    name: str
    enclosing_rows: tuple[JsonPiece, ...]


def find_pieces(value: Json) -> Iterator[NamedPiece]:
    """Yields each piece once. Shallow pieces come first, so a piece always follows those that contain it."""
    key_names: dict[JsonPiece, str] = {}
    queue = deque([_Node(value, (), "", ())])
    while queue:
        node = queue.popleft()
        if len(node.path) >= _MAX_DEPTH:
            continue
        if isinstance(node.value, dict):
            yield from _visit_object(node, key_names, queue)
        elif isinstance(node.value, list) and node.value:
            yield from _visit_list(node, queue)


def _visit_object(node: _Node, key_names: dict[JsonPiece, str], queue: deque[_Node]) -> Iterator[NamedPiece]:
    """Yields the object's keys that are not in `key_names` yet, and queues its values."""
    keys = _keys_in(node.path)
    parent_name = key_names.get(JsonPiece(keys), "")
    for number, (key, item) in enumerate(node.value.items(), start=1):
        label = key if _PLAIN_KEY.fullmatch(key) else f"#{number}"
        piece = JsonPiece((*keys, key))
        if piece not in key_names:
            key_names[piece] = _join_names(parent_name, label)
            yield NamedPiece(piece, f"field {key_names[piece]}", _enclosing_key(node.path))
        queue.append(_Node(item, (*node.path, key), _join_names(node.name, label), node.enclosing_rows))


def _visit_list(node: _Node, queue: deque[_Node]) -> Iterator[NamedPiece]:
    """Yields the list's rows in ranges of equal size, and queues each row."""
    length = len(node.value)
    size = ceil(length / _MAX_RANGES_PER_LIST)
    for start in range(0, length, size):
        rows = range(start, min(start + size, length))
        piece = JsonPiece(node.path, rows)
        yield NamedPiece(piece, _name_rows(rows, node.name), _enclosing_key(node.path) + node.enclosing_rows)
        for index in rows:
            queue.append(_Node(node.value[index], (*node.path, index), f"{node.name}[{index + 1}]", (piece,)))


def _name_rows(rows: range, list_name: str) -> str:
    name = f"rows {rows.start + 1} to {rows.stop}"
    if len(rows) == 1:
        name = f"row {rows.stop}"
    if list_name:
        name += f" of {list_name}"
    return name


def _join_names(parent: str, key: str) -> str:
    if not parent:
        return key
    return f"{parent}.{key}"


def _enclosing_key(path: JsonPath) -> tuple[JsonPiece, ...]:
    """Returns the piece for the innermost key of a path, if the path has a key."""
    keys = _keys_in(path)
    if not keys:
        return ()
    return (JsonPiece(keys),)


def remove_pieces(value: Json, pieces: Collection[JsonPiece]) -> Json:
    """Returns the value without these pieces. The value itself is not changed."""
    if not pieces:
        return value
    removed_keys: set[JsonPath] = set()
    removed_rows: set[JsonPath] = set()
    for piece in pieces:
        if piece.rows is None:
            removed_keys.add(piece.path)
        else:
            removed_rows.update((*piece.path, index) for index in piece.rows)

    def prune(value: Json, path: JsonPath) -> Json:
        if len(path) >= _MAX_DEPTH:
            return value
        if isinstance(value, dict):
            keys = _keys_in(path)
            return {key: prune(item, (*path, key)) for key, item in value.items() if (*keys, key) not in removed_keys}
        if isinstance(value, list):
            return [prune(row, (*path, index)) for index, row in enumerate(value) if (*path, index) not in removed_rows]
        return value

    return prune(value, ())


def _keys_in(path: JsonPath) -> JsonPath:
    return tuple(step for step in path if isinstance(step, str))
