"""All that a bundle's agent may see. Like a scene, it has no field that could hold an answer."""

from typing import Self

from pydantic import Field, model_validator

from casereplay.model.base import Digest, Frozen, Json, Scalar, compact, digest
from casereplay.model.scene import Chunk, ChunkSource, Columns, Scene
from casereplay.model.tools import Tool


class InlineTable(Frozen):
    columns: Columns
    rows: tuple[tuple[Scalar, ...], ...]

    @model_validator(mode="after")
    def _square(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("a row does not fit the columns")
        return self


class InlineScene(Frozen):
    """A scene with its rows in place of their digests, which would be hashes of what was redacted."""

    scene: Scene
    tables: dict[str, InlineTable]

    @classmethod
    def of(cls, scene: Scene, chunks: ChunkSource) -> "InlineScene":
        tables = {name: InlineTable.model_validate_json(chunks(held).text) for name, held in scene.tables.items()}
        return cls(scene=scene.model_copy(update={"tables": {}}), tables=tables)


class AgentInputs(Frozen):
    tools: dict[str, Tool]
    written: tuple[str, ...] = ()
    told: tuple[dict[str, Json], ...] | None = None
    """For an incident: the tools as the recording describes them."""
    settings: tuple[InlineScene, ...] = Field(min_length=1)
    """The subject's, and then each regression's."""

    def scenes(self) -> tuple[list[Scene], ChunkSource]:
        chunks: dict[Digest, Chunk] = {}
        scenes = []
        for setting in self.settings:
            texts = {name: compact(table.model_dump()) for name, table in setting.tables.items()}
            chunks |= {digest(text): Chunk(text) for text in texts.values()}
            scenes.append(setting.scene.model_copy(update={"tables": {n: digest(t) for n, t in texts.items()}}))
        return scenes, chunks.__getitem__
