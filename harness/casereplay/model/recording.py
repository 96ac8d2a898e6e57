"""A live session as its trace tells it, whatever the trace's format."""

from typing import Literal

from pydantic import AwareDatetime

from casereplay.model.base import Digest, Frozen, Json, Row, compact, digest
from casereplay.model.scene import Columns


def as_sent(result: Json) -> str:
    """A result as the text that a model was given."""
    return result if isinstance(result, str) else compact(result)


class RecordedCall(Frozen):
    tool: str
    arguments: dict[str, Json] = {}
    result: Json = None
    """A text that holds a JSON object or list is read as that. Any other text stays a text."""
    answered: bool = True
    """False if the trace has no result for it, or only part of one. It is then never replayed."""
    garbled: str | None = None
    """The arguments as they were sent, where they are no JSON object."""
    span_id: str | None = None


class Document(Frozen):
    """Retrieved for a message, or attached to it. The message's content may quote it too."""

    text: str
    title: str = ""


class Message(Frozen):
    role: Literal["system", "user", "assistant"]
    content: str = ""
    documents: tuple[Document, ...] = ()
    calls: tuple[RecordedCall, ...] = ()
    """The assistant made these after its text. Several were made in parallel."""


class ToolDefinition(Frozen):
    """A tool as the model was told of it."""

    name: str
    description: str = ""
    parameters: dict[str, Json] = {}


class Rows(Frozen):
    columns: Columns
    rows: tuple[Row, ...] = ()


class Recording(Frozen):
    format: str
    """Of the trace, in words."""
    session: str | None = None
    trace_ids: tuple[str, ...] = ()
    at: AwareDatetime | None = None
    model: str | None = None
    settings: dict[str, Json] = {}
    gaps: tuple[str, ...] = ()
    """What the trace lacks, a sentence for each. They quote none of its content."""
    messages: tuple[Message, ...]
    tools: tuple[ToolDefinition, ...] = ()
    tables: dict[str, Rows] = {}
    """The study's records as they were known at the time. They come from the exports, and not from the trace."""

    @property
    def calls(self) -> list[RecordedCall]:
        """Step N is the Nth."""
        return [call for message in self.messages for call in message.calls]

    @property
    def prompt(self) -> str | None:
        return "\n\n".join(message.content for message in self.messages if message.role == "system") or None

    @property
    def prompt_hash(self) -> Digest | None:
        return digest(self.prompt) if self.prompt else None
