"""Reads the trace of a live session, whatever its format."""

import re
from pathlib import Path

from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.recording import Recording
from casereplay.model.words import count, quoted
from casereplay.privacy.secrets import text_without_secrets
from casereplay.traces.events import SpanKind
from casereplay.traces.files import WHAT_TO_LOG, read_values
from casereplay.traces.formats import find_spans
from casereplay.traces.recordings import freeze
from casereplay.traces.sessions import pick
from casereplay.traces.timeline import weave

__all__ = ["read_trace"]

_CAPTURE = (
    "Have the tracer capture the content of messages and tool calls, and export the whole trace. For OpenTelemetry, "
    "see OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
)


def read_trace(path: Path, session: str | None = None) -> Recording:
    """`session` is the id of a session, a conversation, a thread or one of its traces."""
    try:
        return _read(path, session)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read.", f"Lower {SizeLimit.TRACE_DEPTH.variable}.") from None


def _read(path: Path, session: str | None) -> Recording:
    values = read_values(path)
    spans = find_spans(values)
    if not spans:
        problem = (
            f"{path} is {_described(values)}, with no messages or spans. A ticket or a paraphrase cannot be replayed."
        )
        raise InputError(problem, WHAT_TO_LOG)
    chosen = pick(spans, session, path)
    recording = freeze(chosen, weave(chosen.spans))
    said = [message for message in recording.messages if message.content or message.documents]
    if not recording.calls and all(message.role == "system" for message in said):
        models = sum(span.kind is SpanKind.MODEL for span in chosen.spans)
        found = f"{count(len(chosen.spans), 'record')} and {count(models, 'call')} to a model"
        raise InputError(f"{path} is {recording.format}, with {found}, but has no conversation in it.", _CAPTURE)
    if not (recording.calls or recording.model or any(message.role != "user" for message in said)):
        raise InputError(f"{path} holds what a user said, and nothing of the agent.", WHAT_TO_LOG)
    return recording


def _described(values: list[Json]) -> str:
    """By its keys, of which only plain names are shown: anything else may be a secret."""
    value = values[0]
    what = f"JSON Lines of {count(len(values), 'record')}" if len(values) > 1 else "a JSON object"
    if len(values) == 1 and isinstance(value, list):
        what, value = f"a JSON list of {count(len(value), 'item')}", next(iter(value), None)
    keys = [key for key in value if re.fullmatch(r"[A-Za-z_. -]{1,24}", key)] if isinstance(value, dict) else []
    shown = [quoted(text_without_secrets(key)[0]) for key in keys[:8]]
    return f"{what} (keys: {', '.join(shown)})" if shown else what if value else f"{what} that is empty"
