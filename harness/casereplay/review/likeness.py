"""What makes two cases the same to a process owner."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256

from pydantic_core import to_json

from casereplay.model.base import Digest, Json
from casereplay.model.scene import ChunkSource, Columns, Scene
from casereplay.study.load import fold

Facts = Mapping[str, list[Json]]


class CaseSimilarity:
    """A scene without what merely says whose it is, and when. Or else the facts that the study lists, if it does."""

    def __init__(self, chunks: ChunkSource, ids: Collection[str], listed: Callable[[Scene], Facts] | None) -> None:
        self._chunks, self._listed = chunks, listed
        self._is_id = lru_cache(lambda name: fold(name) in ids)
        self.of_chunk = lru_cache(maxsize=4096)(self._of_chunk)

    def glance(self, scene: Scene) -> bytes:
        """A digest of the facts that need no table of their own, which spares most cases a closer look."""
        if self._listed:
            return _hashed(self._listed(scene))
        return _hashed([self._telling(scene.request_columns, [scene.request]), list(scene.tables)])

    def tables(self, chunks: Mapping[str, Digest]) -> Sequence[str]:
        """Those of a scene that hold the rest of its facts, the smallest first."""
        return () if self._listed else sorted(chunks, key=lambda table: len(self._chunks(chunks[table]).text))

    def facts(self, scene: Scene) -> Facts:
        if self._listed:
            return self._listed(scene)
        request = self._telling(scene.request_columns, [scene.request])
        return {"request": request} | {table: self._rows(name) for table, name in scene.tables.items()}

    def _of_chunk(self, name: Digest) -> bytes:
        return _hashed(self._rows(name))

    def _rows(self, name: Digest) -> list[Json]:
        chunk = self._chunks(name)
        return self._telling(chunk.columns, chunk.named_rows())

    def _telling(self, columns: Columns, rows: Iterable[Mapping[str, Json]]) -> list[Json]:
        kept = [name for name, kind in columns.items() if kind not in ("date", "time") and not self._is_id(name)]
        return [{name: row[name] for name in kept} for row in rows]


def _hashed(facts: Json) -> bytes:
    return sha256(to_json(facts)).digest()
