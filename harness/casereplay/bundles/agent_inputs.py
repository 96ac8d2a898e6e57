"""Everything that a bundle's agent may see. Like a scene, it has no field that could hold an answer."""

from typing import Self

from pydantic import Field, model_validator

from casereplay.model.base import Digest, Frozen, Json, Scalar, compact, digest
from casereplay.model.scene import Chunk, ChunkSource, Columns, Scene
from casereplay.model.tools import Tool


class InlineTable(Frozen):
    """The columns and rows of one table of a scene."""

    columns: Columns
    rows: tuple[tuple[Scalar, ...], ...]

    @model_validator(mode="after")
    def _check_row_lengths(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("a row does not fit the columns")
        return self


class InlineScene(Frozen):
    """A scene that holds its rows instead of their digests, since a digest would be a hash of unredacted values."""

    scene: Scene
    tables: dict[str, InlineTable]

    @classmethod
    def from_scene(cls, scene: Scene, chunks: ChunkSource) -> "InlineScene":
        tables = {}
        for name, table_digest in scene.tables.items():
            tables[name] = InlineTable.model_validate_json(chunks(table_digest).text)
        return cls(scene=scene.model_copy(update={"tables": {}}), tables=tables)


class AgentInputs(Frozen):
    """The tools and scenes that the agent is given. The manifest calls this blob `stand_ins.stage`."""

    tools: dict[str, Tool]
    written: tuple[str, ...] = ()
    """The tables that the tools write to."""
    told: tuple[dict[str, Json], ...] | None = None
    """For an incident, the tools as the recording describes them."""
    settings: tuple[InlineScene, ...] = Field(min_length=1)
    """The subject's scene, followed by the scene of each regression."""

    def restore_scenes(self) -> tuple[list[Scene], ChunkSource]:
        """Returns ordinary scenes, which name their tables by digest, and the source of those tables."""
        chunks: dict[Digest, Chunk] = {}
        scenes = []
        for inline_scene in self.settings:
            table_digests = {}
            for name, table in inline_scene.tables.items():
                text = compact(table.model_dump())
                table_digest = digest(text)
                table_digests[name] = table_digest
                chunks[table_digest] = Chunk(text)
            scenes.append(inline_scene.scene.model_copy(update={"tables": table_digests}))
        return scenes, chunks.__getitem__
