"""The door through which a trial's calls, replies and errors leave its worker. No secret passes it."""

from collections.abc import Callable, Mapping

from casereplay.model.base import Json, compact
from casereplay.model.scene import Chunk, Scene
from casereplay.model.tools import Toolset
from casereplay.privacy.secret_masks import TrialMask, masked
from casereplay.replay.conversation import TrialEnding


class MaskedTrial:
    """Sends one trial's messages to the parent. The agent and its tools always have the true text."""

    def __init__(
        self, send: Callable[[str, Json], None], tools: Toolset, scene: Scene, chunks: Mapping[str, Chunk]
    ) -> None:
        self._send = send
        self._tools = tools
        self._scene = scene
        self._chunks = chunks
        self._mask = TrialMask(self._is_public)

    def tell(self, kind: str, detail: Json = None) -> None:
        if kind in ("call", "trying"):
            detail = self._call(detail)
        elif kind == "reply":
            detail = self._mask.json(detail)
        elif isinstance(detail, TrialEnding):
            detail = detail._replace(reply=self._mask.json(detail.reply), error=detail.error and masked(detail.error))
        self._send(kind, detail)

    def _call(self, call: dict[str, Json]) -> dict[str, Json]:
        name, arguments = self._mask.json([call["tool"], call["arguments"]])
        result = call["result"]
        tool = self._tools.get(call["tool"])
        # Any other result is made of the study's own text, and may be large.
        if self._mask.has_masked or (tool and tool.python):
            result = self._mask.json(result)
        return call | {"tool": name, "arguments": arguments, "result": result}

    def _is_public(self, text: str) -> bool:
        """Whether it is part of the scene or of a tool's definition, such as a name, an id or an outcome."""
        tools = compact({name: tool.model_dump(mode="json") for name, tool in self._tools.items()})
        sources = [tools, self._scene.canonical(), *(chunk.text for chunk in self._chunks.values())]
        as_json = compact(text)[1:-1]
        return any(as_json in source for source in sources)
