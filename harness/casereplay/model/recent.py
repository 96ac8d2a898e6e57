"""The chunks that were last used."""

from casereplay.model.base import Digest
from casereplay.model.scene import Chunk

_LARGE = 50_000
_MOST = 64
_MOST_CHARACTERS = 128_000_000


class RecentChunks:
    """Large ones are counted apart, or each scene's own small tables would push out those that many scenes share."""

    def __init__(self) -> None:
        self._small: dict[Digest, Chunk] = {}
        self._large: dict[Digest, Chunk] = {}

    def get(self, name: Digest) -> Chunk | None:
        kind = self._large if name in self._large else self._small
        if chunk := kind.pop(name, None):
            kind[name] = chunk
        return chunk

    def add(self, name: Digest, chunk: Chunk) -> list[Digest]:
        """Gives those that had to make room."""
        kind, dropped = self._large if len(chunk.text) > _LARGE else self._small, []
        kind[name] = chunk
        while len(kind) > _MOST or (kind is self._large and self._is_over()):
            dropped.append(next(iter(kind)))
            del kind[dropped[-1]]
        return dropped

    def _is_over(self) -> bool:
        return len(self._large) > 4 and sum(len(chunk.text) for chunk in self._large.values()) > _MOST_CHARACTERS
