"""From a file's bytes to its JSON values, or to one message that says what it is instead."""

import json
import re
from pathlib import Path

from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import count
from casereplay.system.archives import unpacked_content
from casereplay.traces.values import check_depth, ends_early

WHAT_TO_LOG = (
    "Log the session itself, as JSON: the last request to the model, with its messages, tool calls, results and "
    "tool definitions, and the response. OpenAI's and Anthropic's formats are read, and so are traces from "
    "OpenTelemetry, Langfuse and LangSmith."
)
_AGAIN = "Export the trace again, whole."
_OTHER_FILES = {
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|BM....\0\0|II\*\0|MM\0\*|....ftyp": "an image, such as a screenshot",
    rb"%PDF": "a PDF",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a zip archive or an Office document",
    rb"PAR1": "a Parquet file",
    rb"\s*<[!?a-zA-Z]": "a web page or XML",
}
_SPACE = re.compile(r"[\s\ufeff]*")
_BYTES_A_VALUE = 10


def read_values(path: Path) -> list[Json]:
    """One value, or one for each line of JSON Lines."""
    text = _text(_bytes(path), path)
    # A value takes some 70 bytes of memory, however few it takes in the file.
    if sum(map(text.count, ",[{\n")) > max(SizeLimit.TRACE_SIZE.most // _BYTES_A_VALUE, 1_000_000):
        raise SizeLimit.TRACE_SIZE.refusal(f"{path}, at {_BYTES_A_VALUE} bytes for each of its values,")
    values: list[Json] = []
    decode, at = json.JSONDecoder().raw_decode, _skip(text, 0)
    if at == len(text):
        raise InputError(f"{path} is empty.", WHAT_TO_LOG)
    if not re.match(r'\{\s*(["}\']|$)|\[\s*([\[\]{"]|$|[\d\s,.-]*\]\s*$)', text[at : at + 10_000]):
        if inner := re.search(r'^(\[\s*)?\{\s*"', text[:10_000], re.MULTILINE):
            line = text.count("\n", 0, inner.start()) + 1
            raise InputError(f"{path} has other text before the JSON on line {line}.", "Keep only the trace's JSON.")
        found = f"text that is not JSON ({count(len(text.strip().splitlines()), 'line')})"
        raise InputError(f"{path} is {found}. A ticket or a paraphrase cannot be replayed.", WHAT_TO_LOG)
    try:
        while at < len(text):
            value, at = decode(text, at)
            values.append(value)
            at = _skip(text, at)
    except json.JSONDecodeError as fault:
        raise _broken(path, fault, len(values)) from None
    except ValueError:
        raise InputError(f"{path} holds a number of thousands of digits.", _AGAIN) from None
    except RecursionError:
        raise SizeLimit.TRACE_DEPTH.refusal(str(path)) from None
    check_depth([item for value in values for item in _inside(value)], str(path))
    return values


def _inside(value: Json) -> Json:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _skip(text: str, at: int) -> int:
    return match.end() if (match := _SPACE.match(text, at)) else at


def _bytes(path: Path) -> bytes:
    try:
        return unpacked_content(path, SizeLimit.TRACE_SIZE)
    except OSError as fault:
        raise InputError(f"{path} cannot be read: {fault.strerror}.", "Give the path of the trace's file.") from None


def _text(data: bytes, path: Path) -> str:
    for start, what in _OTHER_FILES.items():
        if re.match(start, data[:100], re.DOTALL):
            raise InputError(f"{path} is {what}, which cannot be replayed.", WHAT_TO_LOG)
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding, "surrogatepass")
    except UnicodeDecodeError as fault:
        if fault.reason in ("unexpected end of data", "truncated data"):
            raise InputError(f"{path} is truncated: it ends in the middle of a character.", _AGAIN) from None
        if not data.lstrip().startswith((b"{", b"[")):
            raise InputError(f"{path} is not JSON: it is binary, or text that is not Unicode.", WHAT_TO_LOG) from None
        line = data.count(b"\n", 0, fault.start) + 1
        raise InputError(f"{path}, line {line}: this is not {encoding.upper()}.", "Save it as UTF-8.") from None


def _broken(path: Path, fault: json.JSONDecodeError, whole: int) -> InputError:
    after = f", after {count(whole, 'whole record')}" if whole else ""
    if ends_early(fault):
        line = fault.doc.rstrip().count("\n") + 1
        return InputError(f"{path} is truncated: its JSON stops unfinished on line {line}{after}.", _AGAIN)
    place = f"{path}, line {fault.lineno}, column {fault.colno}"
    return InputError(f"{place}: the JSON is broken or cut here{after} ({fault.msg.removesuffix(' at')}).", _AGAIN)
