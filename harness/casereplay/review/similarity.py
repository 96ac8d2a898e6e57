"""This module decides which facts make two cases the same to a process owner."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256

from pydantic_core import to_json

from casereplay.model.base import Digest, Json
from casereplay.model.scene import ChunkSource, Columns, Scene
from casereplay.study.load import fold

Facts = Mapping[str, list[Json]]
_TABLE_DIGESTS_CACHED = 4096


class CaseSimilarity:
    """Extracts the facts by which cases are compared.

    If the study has `review.facts`, `study_facts` gives them. Otherwise the facts are the whole scene, without its
    dates, its times and its `id_columns`, which only say whose case it is and when it arrived.
    """

    def __init__(
        self, chunks: ChunkSource, id_columns: Collection[str], study_facts: Callable[[Scene], Facts] | None
    ) -> None:
        self._chunks = chunks
        self._study_facts = study_facts
        self._is_id = lru_cache(lambda column: fold(column) in id_columns)
        self.table_digest = lru_cache(maxsize=_TABLE_DIGESTS_CACHED)(self._table_digest)

    def quick_digest(self, scene: Scene) -> bytes:
        """Returns a digest of the facts that can be had without comparing tables. It tells most cases apart."""
        if self._study_facts:
            return _digest(self._study_facts(scene))
        return _digest([self._request_facts(scene), list(scene.tables)])

    def tables_to_compare(self, chunks: Mapping[str, Digest]) -> Sequence[str]:
        """Returns the names of a scene's tables that hold the rest of its facts, the smallest first."""
        if self._study_facts:
            return ()
        return sorted(chunks, key=lambda table: len(self._chunks(chunks[table]).text))

    def facts(self, scene: Scene) -> Facts:
        """Returns all of a scene's facts, under their headings."""
        if self._study_facts:
            return self._study_facts(scene)
        table_facts = {table: self._table_facts(chunk) for table, chunk in scene.tables.items()}
        return {"request": self._request_facts(scene), **table_facts}

    def _table_digest(self, chunk_digest: Digest) -> bytes:
        return _digest(self._table_facts(chunk_digest))

    def _request_facts(self, scene: Scene) -> list[Json]:
        return self._without_ids_and_times(scene.request_columns, [scene.request])

    def _table_facts(self, chunk_digest: Digest) -> list[Json]:
        chunk = self._chunks(chunk_digest)
        return self._without_ids_and_times(chunk.columns, chunk.named_rows())

    def _without_ids_and_times(self, columns: Columns, rows: Iterable[Mapping[str, Json]]) -> list[Json]:
        kept = [name for name, kind in columns.items() if kind not in ("date", "time") and not self._is_id(name)]
        return [{name: row[name] for name in kept} for row in rows]


def _digest(facts: Json) -> bytes:
    return sha256(to_json(facts)).digest()
