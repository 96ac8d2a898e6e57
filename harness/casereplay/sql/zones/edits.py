"""Collects changes to a statement by their position, and applies them all at once."""

from typing import NamedTuple

from casereplay.sql.zones.syntax import Node


class _Edit(NamedTuple):
    """A text that replaces one span of the statement. Edits sort in the order in which their texts must stand."""

    start: int
    order: tuple[int, ...]
    end: int
    text: str


# At one position, what closes an expression comes first, then its alias, then what opens the next, then that itself.
_CLOSING = 0
_ALIAS = 1
_OPENING = 2
_CONTENT = 3


class Edits:
    """The changes to one statement. Of two wraps around one expression, the later is the outer."""

    def __init__(self, statement: str) -> None:
        self._statement = statement
        self._edits: list[_Edit] = []
        self._edited: list[tuple[int, int]] = []
        self._names: list[tuple[Node, str]] = []

    def wrap(self, node: Node, before: str, after: str, through: Node | None = None) -> None:
        """Puts text before and after an expression, or around everything from `node` to `through`."""
        start = node.start
        end = (through or node).end
        number = len(self._edits)
        # The spaces keep the new text apart from a neighbouring keyword, as in `where(a)`.
        self._edits.append(_Edit(start, (_OPENING, -end, -number), start, f" {before}"))
        self._edits.append(_Edit(end, (_CLOSING, -start, number), end, f"{after} "))
        self._edited.append((start, end))

    def replace(self, node: Node, text: str) -> None:
        self._edits.append(_Edit(node.start, (_CONTENT,), node.end, text))
        self._edited.append((node.start, node.end))

    def prefix_name(self, call: Node, prefix: str) -> None:
        """Puts a prefix on the name of the function that is called."""
        start = call.start
        if self._statement[start] in "`[":
            start += 1
        self._edits.append(_Edit(start, (_CONTENT,), start, prefix))
        self._edited.append((call.start, call.end))

    def name_if_edited(self, column: Node, name: str) -> None:
        """Gives a result column this alias if any edit, earlier or later, falls within it."""
        self._names.append((column, name))

    def touches(self, node: Node) -> bool:
        """Says whether any edit so far falls within the expression."""
        return any(node.start <= start and end <= node.end for start, end in self._edited)

    def apply(self) -> str:
        """Returns the statement with all the edits made."""
        aliases = [
            _Edit(column.end, (_ALIAS,), column.end, f" as {name} ")
            for column, name in self._names
            if self.touches(column)
        ]
        pieces = []
        position = 0
        for edit in sorted(self._edits + aliases):
            pieces += [self._statement[position : edit.start], edit.text]
            position = edit.end
        return "".join(pieces) + self._statement[position:]
