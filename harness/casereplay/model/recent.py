"""A cache of the chunks that were used most recently."""

from casereplay.model.base import Digest
from casereplay.model.scene import Chunk

_LARGE_FROM_CHARACTERS = 50_000
_MAX_CHUNKS = 64
_MAX_LARGE_CHARACTERS = 128_000_000
_LARGE_CHUNKS_ALWAYS_KEPT = 4


class RecentChunks:
    """Keeps recent chunks by their digests, and drops the one that was used longest ago.

    Large and small chunks are kept apart. Otherwise each scene's own small tables would push out the large ones that
    many scenes share.
    """

    def __init__(self) -> None:
        # In each dictionary, the chunk that was used longest ago comes first.
        self._small: dict[Digest, Chunk] = {}
        self._large: dict[Digest, Chunk] = {}

    def get(self, name: Digest) -> Chunk | None:
        for chunks in (self._small, self._large):
            chunk = chunks.pop(name, None)
            if chunk is not None:
                chunks[name] = chunk
                return chunk
        return None

    def add(self, name: Digest, chunk: Chunk) -> list[Digest]:
        """Keeps a chunk, and returns the digests of those that were dropped to make room."""
        chunks = self._large if len(chunk.text) > _LARGE_FROM_CHARACTERS else self._small
        chunks[name] = chunk
        dropped = []
        while self._is_too_full(chunks):
            oldest = next(iter(chunks))
            del chunks[oldest]
            dropped.append(oldest)
        return dropped

    def _is_too_full(self, chunks: dict[Digest, Chunk]) -> bool:
        if len(chunks) > _MAX_CHUNKS:
            return True
        if chunks is self._small or len(chunks) <= _LARGE_CHUNKS_ALWAYS_KEPT:
            return False
        return sum(len(chunk.text) for chunk in chunks.values()) > _MAX_LARGE_CHARACTERS
