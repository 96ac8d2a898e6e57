"""What the reader of any format hands on."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Literal, TypeAlias

from casereplay.model.base import Json
from casereplay.model.recording import Document, ToolDefinition
from casereplay.traces.values import Object

Role: TypeAlias = Literal["system", "user", "assistant"]


@dataclass(eq=False)
class TraceMessage:
    role: Role
    text: str
    documents: list[Document] = field(default_factory=list)

    @cached_property
    def key(self) -> tuple[str, ...]:
        return self.role, " ".join(self.text.split())


@dataclass
class TraceToolResult:
    """A tool's result."""

    value: Json
    id: str = ""
    tool: str = ""
    whole: bool = True
    failed: bool = False


@dataclass(eq=False)
class TraceCall:
    tool: str
    arguments: Object
    id: str = ""
    garbled: str | None = None
    joins: bool = False
    """It is part of the message before it."""
    seen: TraceToolResult | None = None
    """The result as a later request gave it to the model."""
    returned: TraceToolResult | None = None
    """The result as the tool's own span has it."""
    span: str | None = None
    carried: bool = False
    """A request has repeated it as history."""

    @cached_property
    def key(self) -> tuple[str, ...]:
        return "call", self.tool, self.garbled or json.dumps(self.arguments, sort_keys=True)


@dataclass(frozen=True)
class TraceGap:
    sentence: str


Step: TypeAlias = TraceMessage | TraceCall
Item: TypeAlias = Step | TraceToolResult | ToolDefinition | TraceGap


@dataclass
class ModelExchange:
    """A request to a model and its response; or what an agent as a whole was given and gave back."""

    asked: list[Item] = field(default_factory=list)
    answer: list[Item] = field(default_factory=list)
    model: str = ""
    settings: Object = field(default_factory=dict)
    tools: list[ToolDefinition] = field(default_factory=list)
    id: str = ""
    follows: str = ""
    """The response that it goes on from. The provider then holds the history, and the request has none."""

    @property
    def has_content(self) -> bool:
        return any(isinstance(item, TraceMessage | TraceCall | TraceToolResult) for item in (*self.asked, *self.answer))

    @property
    def prompt(self) -> list[TraceMessage]:
        prompt = []
        for item in self.asked:
            if isinstance(item, TraceMessage) and item.role == "system":
                prompt.append(item)
            elif not isinstance(item, TraceGap | ToolDefinition):
                break
        return prompt


@dataclass
class ToolRun:
    tool: str
    given: Json
    """None if the arguments were not captured."""
    answer: TraceToolResult | None
    id: str = ""
    definition: ToolDefinition | None = None


@dataclass
class Retrieval:
    documents: list[Document]


Event: TypeAlias = ModelExchange | ToolRun | Retrieval


class SpanKind(Enum):
    MODEL = auto()
    TOOL = auto()
    RETRIEVAL = auto()
    OTHER = auto()


@dataclass(eq=False)
class Span:
    """A span, a run, an observation or a line of a log. Only those of the chosen session have their content read."""

    format: str
    kind: SpanKind
    raw: Object
    read: Callable[[Object, SpanKind], Event]
    id: str = ""
    name: str = ""
    parent: str = ""
    trace: str = ""
    sessions: dict[int, str] = field(default_factory=dict)
    start: int | None = None
    end: int | None = None
    gaps: list[str] = field(default_factory=list)
    above: "Span | None" = None

    @cached_property
    def event(self) -> Event:
        return self.read(self.raw, self.kind)

    @property
    def ancestors(self) -> list["Span"]:
        """The nearest first."""
        found, span = [], self.above
        while span:
            found.append(span)
            span = span.above
        return found
