"""The embedded sandbox: one trial's tools, over its own in-memory records."""

import asyncio
import threading
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy

from casereplay.model.base import Json
from casereplay.model.scene import Chunk, Scene
from casereplay.model.tools import Toolset
from casereplay.model.trial import Call, CallStatus, repeats_an_attempt
from casereplay.model.words import listed, quoted
from casereplay.sandbox.arguments import Signature, parameters_schema, to_json, whole_text
from casereplay.sandbox.dialect import SqlError
from casereplay.sandbox.records import open_records
from casereplay.sandbox.search import search_rows
from casereplay.sandbox.times import clock


class TrialEnded(BaseException):
    """Raised in an agent that goes on calling. It is no `Exception`, so that a retry loop lets it through."""


class Workbench:
    """What all trials of a run have in common."""

    def __init__(self, tools: Toolset, written: Collection[str], max_calls: int) -> None:
        self.tools = tools
        self.written = written
        self.max_calls = max_calls
        self.signatures = {name: Signature(tool) for name, tool in tools.items()}


class Sandbox:
    def __init__(
        self, bench: Workbench, scene: Scene, chunks: Mapping[str, Chunk], record: Callable[[Call], None]
    ) -> None:
        self.bench = bench
        self.fault: str | None = None
        """Why this trial cannot be trusted, whatever the agent went on to do."""
        self._clock = clock(scene.now, scene.timezone)
        self._database = open_records(scene.timezone, chunks, bench.written)
        self._record = record
        self._calls: list[Call] = []
        self._lock = threading.Lock()
        self._open = True

    def close(self) -> None:
        with self._lock:
            self._open = False
            self._database.close()

    def call(self, tool: object, given: Mapping[str, object]) -> Json:
        unfit: list[str] = []
        name, arguments = whole_text(tool if isinstance(tool, str) else repr(tool)), to_json(given, unfit)
        with self._lock:
            if not self._open:
                # Live, this would have gone through. So an attempt is still told to the parent, once.
                if name in self.bench.tools and self.bench.tools[name].is_action and not self.fault:
                    self.fault = "The agent acted after it had returned."
                    late: CallStatus = "rejected" if self._rejection(name, arguments, unfit) else "ok"
                    self._record(Call(tool=name, arguments=arguments, result=None, status=late))
                raise TrialEnded("this trial is over")
            if len(self._calls) >= self.bench.max_calls:
                self.fault = f"The agent went past {self.bench.max_calls:,} tool calls, its `max_calls`."
                raise TrialEnded(self.fault)
            status: CallStatus = "ok"
            if problem := self._rejection(name, arguments, unfit):
                status, result = "rejected", {"error": problem}
            else:
                result = self._perform(name, arguments)
            call = Call(tool=name, arguments=arguments, result=result, status=status)
            self._calls.append(call)
            self._record(call)
        return result

    def _rejection(self, name: str, arguments: dict[str, Json], unfit: list[str]) -> str | None:
        if name not in self.bench.tools:
            return f"There is no tool {quoted(name)}. The tools are {listed(self.bench.tools, most=100) or 'none'}."
        problem = f"{unfit[0]} is not a JSON value" if unfit else self.bench.signatures[name].fault(arguments)
        return problem and f"Bad arguments for {name}: {problem}."

    def _perform(self, name: str, arguments: dict[str, Json]) -> Json:
        tool = self.bench.tools[name]
        params = dict.fromkeys(tool.params) | arguments | self._clock
        try:
            if tool.read is not None:
                return self._database.query(tool.read, params)
            if tool.search is not None:
                return search_rows(self._database, tool.search, *arguments.values())
            attempt = Call(tool=name, arguments=arguments, result=None, status="ok")
            if tool.effect is not None and not repeats_an_attempt(attempt, self._calls, self.bench.tools):
                self._database.apply(tool.effect, params)
        except SqlError as fault:
            # The attempt still stands: an agent must not get a second decision because an effect broke.
            self.fault = f"The SQL of {name} failed: {fault}."
            return {"error": self.fault}
        return deepcopy(tool.returns)


class Tools:
    """What a Python agent is given to act with."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    @property
    def schemas(self) -> list[dict[str, Json]]:
        """Each tool's `name`, `description` and `parameters`, the last a JSON Schema."""
        return [
            {"name": name, "description": tool.description, "parameters": deepcopy(parameters_schema(tool))}
            for name, tool in self._sandbox.bench.tools.items()
        ]

    def call(self, tool: str, /, **arguments: object) -> Json:
        """A read gives a list of rows. An unknown tool or bad arguments give `{"error": "…"}`."""
        return self._sandbox.call(tool, arguments)

    async def acall(self, tool: str, /, **arguments: object) -> Json:
        result = self._sandbox.call(tool, arguments)
        await asyncio.sleep(0)  # lets other trials on this loop have their turn
        return result
