"""Reads the trace of a live session, whatever its format.

The steps are: `files` parses the JSON, `formats` finds the spans in it, `sessions` picks one session, `timeline` puts
its messages and calls in order, and `recordings` makes the recording. The sentences about a trace's gaps are stored in
the recording and go into its digest, so they must not be reworded.
"""

import re
from pathlib import Path

from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.recording import Recording
from casereplay.model.words import count, quoted
from casereplay.privacy.secrets import text_without_secrets
from casereplay.traces.events import Span, SpanKind
from casereplay.traces.files import WHAT_TO_LOG, read_values
from casereplay.traces.formats import find_spans
from casereplay.traces.recordings import make_recording
from casereplay.traces.sessions import pick_session
from casereplay.traces.timeline import build_timeline

__all__ = ["read_trace"]

_CAPTURE = (
    "Have the tracer capture the content of messages and tool calls, and export the whole trace. For OpenTelemetry, "
    "see OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
)
_MOST_KEYS_SHOWN = 8


def read_trace(path: Path, session: str | None = None) -> Recording:
    """Reads one session from a trace file. `session` is the id of a session, a conversation, a thread or a trace."""
    try:
        return _read_recording(path, session)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read.", f"Lower {SizeLimit.TRACE_DEPTH.variable}.") from None


def _read_recording(path: Path, session_id: str | None) -> Recording:
    values = read_values(path)
    spans = find_spans(values)
    if not spans:
        raise InputError(
            f"{path} is {_describe_json(values)}, with no messages or spans. "
            "A ticket or a paraphrase cannot be replayed.",
            WHAT_TO_LOG,
        )
    session = pick_session(spans, session_id, path)
    recording = make_recording(session, build_timeline(session.spans))
    _require_conversation(recording, session.spans, path)
    return recording


def _require_conversation(recording: Recording, spans: list[Span], path: Path) -> None:
    if recording.calls:
        return
    roles = {message.role for message in recording.messages if message.content or message.documents}
    if roles <= {"system"}:
        model_calls = sum(span.kind is SpanKind.MODEL for span in spans)
        contents = f"{count(len(spans), 'record')} and {count(model_calls, 'call')} to a model"
        raise InputError(f"{path} is {recording.format}, with {contents}, but has no conversation in it.", _CAPTURE)
    if roles == {"user"} and not recording.model:
        raise InputError(f"{path} holds what a user said, and nothing of the agent.", WHAT_TO_LOG)


def _describe_json(values: list[Json]) -> str:
    """Describes a file by its first record's keys. Only plain names are shown, since anything else may be a secret."""
    record = values[0]
    if len(values) > 1:
        description = f"JSON Lines of {count(len(values), 'record')}"
    elif isinstance(record, list):
        description = f"a JSON list of {count(len(record), 'item')}"
        record = next(iter(record), None)
    else:
        description = "a JSON object"
    if not record:
        return f"{description} that is empty"
    keys = []
    if isinstance(record, dict):
        keys = [key for key in record if re.fullmatch(r"[A-Za-z_. -]{1,24}", key)]
    if not keys:
        return description
    shown = [quoted(text_without_secrets(key)[0]) for key in keys[:_MOST_KEYS_SHOWN]]
    return f"{description} (keys: {', '.join(shown)})"
