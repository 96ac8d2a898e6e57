"""One trial's tools. They are embedded in a worker, whichever engine holds the records."""

import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import pydantic_core

from casereplay.model.base import Json, Row
from casereplay.model.errors import OutageError
from casereplay.model.limits import SizeLimit, cut, shortened
from casereplay.model.patterns import PatternLimitError
from casereplay.model.scene import Chunk, Scene
from casereplay.model.tools import Toolset
from casereplay.model.trial import Call, CallStatus, repeats_an_attempt
from casereplay.model.words import listed, plain, quoted
from casereplay.privacy.secret_masks import masked_prose
from casereplay.sandbox.arguments import ArgumentChecker, parameters_schema, to_json, whole_text
from casereplay.sql.dialect import SqlError
from casereplay.sql.records import DatabasePool, Records
from casereplay.sql.results import LimitError, ToolOverruns, fits_in
from casereplay.sql.search import search_rows
from casereplay.sql.times import clock
from casereplay.user_code.loader import guarded

_MOST_UNKNOWN_ARGUMENTS = 50


class TrialEnded(BaseException):
    """Raised in an agent that goes on calling. It is no `Exception`, so that a retry loop lets it through."""


class GatewayAccess(NamedTuple):
    """How an agent reaches one trial's tools through the gateway."""

    gateway: str
    token: str

    @property
    def mcp_url(self) -> str:
        return f"{self.gateway}/mcp"

    @property
    def base_url(self) -> str:
        """It holds the token, so that a REST client needs nothing but this address."""
        return f"{self.gateway}/trials/{self.token}"


class ToolRuntime:
    """What all trials of a run have in common."""

    def __init__(
        self,
        tools: Toolset,
        written: Collection[str],
        max_calls: int,
        functions: Mapping[str, Callable[..., object]] | None = None,
        records: Callable[[str, Mapping[str, Chunk]], Records] | None = None,
        told: Sequence[dict[str, Json]] | None = None,
        timeout: float = math.inf,
    ) -> None:
        """`told` are the definitions that agents are given, where those come from a recording."""
        self.tools, self._told = tools, told
        self.max_calls = max_calls
        self.functions = functions or {}
        self.most_result = SizeLimit.RESULT.most
        self.most_argument = SizeLimit.ARGUMENT.most
        self.most_calls_size = SizeLimit.CALLS_SIZE.most
        self.most_name = SizeLimit.MESSAGE.most
        self.overruns = ToolOverruns()
        sql = [text for tool in tools.values() for text in (tool.read, tool.effect) if text]
        self.open_records = records or DatabasePool(written, None if self.functions else sql, timeout).open
        self.signatures = {name: ArgumentChecker(tool) for name, tool in tools.items()}

    def schemas(self) -> list[dict[str, Json]]:
        if self._told is not None:
            return deepcopy(list(self._told))
        return [
            {"name": name, "description": tool.description, "parameters": deepcopy(parameters_schema(tool))}
            for name, tool in self.tools.items()
        ]


@dataclass(frozen=True)
class ToolScene:
    """What a Python tool is given: the trial's tables as they are now, and the arrival."""

    now: datetime
    _query: Callable[[str, dict[str, object]], list[Row]]

    def query(self, sql: str, /, **params: object) -> list[Row]:
        return self._query(sql, params)


class Sandbox:
    def __init__(
        self,
        bench: ToolRuntime,
        scene: Scene,
        chunks: Mapping[str, Chunk],
        record: Callable[[Call], None],
        trying: Callable[[Call], None] = lambda _: None,
    ) -> None:
        """`trying` is told of a call to a Python tool beforehand, since that may never come back."""
        self.bench, self.recorded = bench, scene.recorded
        self.turn, self.calls_made = 1, 0
        self.is_open = True
        self.is_spent = False
        """It takes no more calls, so the agent may as well be stopped."""
        self.fault: str | None = None
        """Why this trial cannot be trusted, whatever the agent went on to do."""
        self.outage: OutageError | None = None
        self._clock, self._scene = clock(scene.now, scene.timezone), scene
        self.records = bench.open_records(scene.timezone, chunks)
        self._record, self._trying = record, trying
        self._calls: list[Call] = []
        self._room = bench.most_calls_size
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self.is_open = False
            self._calls.clear()
            self.records.close()

    def call(self, tool: object, given: Mapping[str, object], garbled: str | None = None) -> Call:
        """`garbled` says why the arguments could not be read at all. The call is then rejected."""
        unfit: list[str] = []
        name, arguments = whole_text(tool if isinstance(tool, str) else repr(tool)), to_json(given, unfit)
        if len(name) > self.bench.most_name:
            name = shortened(name, SizeLimit.MESSAGE)
        try:
            problem = self._rejection(
                name, arguments, garbled or (f"{unfit[0]} is not a JSON value" if unfit else None)
            )
        except PatternLimitError as error:
            problem = f"The arguments of {name} could not be checked: {error}."
            self._distrust(problem)
        status: CallStatus = "rejected" if problem else "ok"
        kept, cut_names = self._kept_arguments(name, arguments)

        def recorded(result: Json) -> Call:
            return Call(tool=name, arguments=kept, result=result, status=status, turn=self.turn, cut=cut_names)

        with self._lock:
            if not self.is_open:
                # Live, this would have gone through. So an attempt is still told to the parent.
                is_action = name in self.bench.tools and self.bench.tools[name].is_action
                if is_action and not self.is_spent and self.calls_made < self.bench.max_calls:
                    self.calls_made += 1
                    self.fault = self.fault or "The agent acted after it had returned."
                    self._record(recorded(None))
                raise TrialEnded("this trial is over")
            if self.calls_made >= self.bench.max_calls:
                self.fault = f"The agent went past {self.bench.max_calls:,} tool calls, its `max_calls`."
                self.is_spent = True
            if self._room < 0:
                self.is_spent = True
            if self.is_spent:
                raise TrialEnded(self.fault)
            self.calls_made += 1
            self._room -= len(pydantic_core.to_json(kept))
            if self._room < 0:
                self._distrust(f"The agent's arguments, taken together, {SizeLimit.CALLS_SIZE.overrun}.")
            if not problem and self.bench.tools[name].python:
                self._trying(recorded(None))
            result = (
                {"error": whole_text(cut(problem, SizeLimit.MESSAGE))} if problem else self._perform(name, arguments)
            )
            call = recorded(result)
            self._calls.append(call)
            self._record(call)
            if self.outage:
                # Whatever the agent did about a dead database would be held against it.
                self.is_spent = True
                raise TrialEnded(self.fault)
        return call

    def _kept_arguments(self, tool: str, arguments: dict[str, Json]) -> tuple[dict[str, Json], tuple[str, ...]]:
        """Returns the arguments as they are recorded, and the names of those that were cut."""
        if fits_in(arguments, min(self.bench.most_argument, self.bench.most_name)):
            return arguments, ()
        known = self.bench.tools[tool].params if tool in self.bench.tools else {}
        unknown = [name for name in arguments if name not in known]
        dropped = set(unknown[_MOST_UNKNOWN_ARGUMENTS:])
        if dropped:
            self._distrust(f"A call to {tool} had {len(unknown):,} unknown arguments, which were not all kept.")
        kept = {}
        cut_names = []
        for given_name, value in arguments.items():
            if given_name in dropped:
                continue
            name = cut(given_name, SizeLimit.MESSAGE)
            kept[name] = value
            if not fits_in(value, self.bench.most_argument + 1):
                kept[name] = shortened(masked_prose(plain(value)), SizeLimit.ARGUMENT)
                cut_names.append(name)
                self._distrust(f"The argument {quoted(name)} of {tool} was cut: it {SizeLimit.ARGUMENT.overrun}.")
        return kept, tuple(cut_names)

    def _rejection(self, name: str, arguments: dict[str, Json], garbled: str | None) -> str | None:
        if name not in self.bench.tools:
            return f"There is no tool {quoted(name)}. The tools are {listed(self.bench.tools, most=100) or 'none'}."
        problem = garbled or self.bench.signatures[name].fault(arguments)
        return problem and f"Bad arguments for {name}: {problem}."

    def _perform(self, name: str, arguments: dict[str, Json]) -> Json:
        tool = self.bench.tools[name]
        given = dict.fromkeys(tool.params) | arguments
        try:
            self.bench.overruns.check(name)
            if tool.read is not None:
                rows = self.records.query(tool.read, given | self._clock)
                self.bench.overruns.trust(name)
                return rows
            if tool.search is not None:
                return self._within_limit(name, search_rows(self.records, tool.search, *arguments.values()))
            if tool.effect is not None and not (tool.idempotency_key and self._is_repeat(name, arguments)):
                self.records.apply(tool.effect, given | self._clock)
                self.bench.overruns.trust(name)
        # The attempt still stands: an agent must not get a second decision because an effect broke.
        except SqlError as fault:
            self.bench.overruns.note(name, self._scene.id, fault)
            return self._broke(f"The SQL of {name} failed: {fault}.")
        except OutageError as outage:
            self.outage = outage
            return self._broke(str(outage))
        return self._compute(name, given) if tool.python else deepcopy(tool.returns)

    def _is_repeat(self, name: str, arguments: dict[str, Json]) -> bool:
        attempt = Call(tool=name, arguments=arguments, result=None, status="ok")
        return repeats_an_attempt(attempt, self._calls, self.bench.tools)

    def _within_limit(self, name: str, result: Json) -> Json:
        fits = fits_in(result, self.bench.most_result)
        return result if fits else self._broke(f"The tool {name} failed: {LimitError(SizeLimit.RESULT)}.")

    def _compute(self, name: str, arguments: dict[str, Json]) -> Json:
        value, crash = guarded(
            lambda: self.bench.functions[name](ToolScene(self._scene.local_now, self._query), **deepcopy(arguments))
        )
        unfit: list[str] = []
        result = to_json(self._within_limit(name, value), unfit)
        if crash or unfit:
            return self._broke(
                f"The tool {name} " + (f"raised {crash}." if crash else f"gave {unfit[0]}, which is no JSON.")
            )
        return result

    def _query(self, sql: str, params: dict[str, object]) -> list[Row]:
        # Both are noted here, since the tool may catch them and carry on with an answer that is wrong.
        try:
            return self.records.query(sql, self._clock | to_json(params, []))
        except SqlError as fault:
            self._broke(f"A Python tool's query failed: {fault}. {fault.mend}".strip())
            raise
        except OutageError as outage:
            self.outage = outage
            raise

    def _broke(self, fault: str) -> Json:
        self._distrust(fault)
        return {"error": whole_text(cut(fault, SizeLimit.MESSAGE))}

    def _distrust(self, reason: str) -> None:
        self.fault = self.fault or whole_text(reason)


class Tools:
    """What a Python agent is given to act with."""

    def __init__(self, sandbox: Sandbox, admit: Callable[[Sandbox], GatewayAccess] | None = None) -> None:
        self._sandbox, self._admit = sandbox, admit

    @property
    def schemas(self) -> list[dict[str, Json]]:
        """Each tool's `name`, `description` and `parameters`, the last a JSON Schema."""
        return self._sandbox.bench.schemas()

    @cached_property
    def gateway(self) -> GatewayAccess:
        """This trial's `mcp_url`, `token` and `base_url`, for an agent whose tools already speak MCP or HTTP."""
        assert self._admit is not None
        return self._admit(self._sandbox)

    def call(self, tool: str, /, **arguments: object) -> Json:
        """A read gives a list of rows. An unknown tool or bad arguments give `{"error": "…"}`."""
        return self._sandbox.call(tool, arguments).result

    async def acall(self, tool: str, /, **arguments: object) -> Json:
        import asyncio  # slow to import, and a plain agent needs none

        result = self.call(tool, **arguments)
        await asyncio.sleep(0)  # lets other trials on this loop have their turn
        return result
