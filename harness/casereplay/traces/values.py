"""Reads values whose type a trace does not promise."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from casereplay.model.base import Json, strings_in
from casereplay.model.limits import SizeLimit

Object = dict[str, Json]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_SESSION_KEYS = (
    *("session_id", "sessionId", "session.id", "langfuse.session.id", "langfuse_session_id", "session"),
    *("conversation_id", "conversationId", "gen_ai.conversation.id", "conversation", "thread_id", "threadId"),
    *("gcp.vertex.agent.session_id", "traceloop.association.properties.session_id", "langsmith.metadata.thread_id"),
)
_CUT = re.compile(
    r"(?i)(?:[\[<(][^\[\]<>()]{0,40}\btruncated\b[^\[\]<>()]{0,60}[\]>)]|(?:\.\.\.|…) ?truncated|__REDACTED__"
    r"|[\[(]\+?\d+ (?:more )?(?:chars|characters|bytes)(?: omitted)?[\])]|<not serializable>)[\s.…]*$"
)
MASK = re.compile(r"(?i)[\[<_*]*(?:redacted|masked|scrubbed|filtered)[\]>_*]+|REDACTED|\*{3,}|\[Scrubbed due to .*\]")
_WITHHELD = re.compile(r"<not specified>|<fully masked .*>")


def as_object(value: Json) -> Object:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    value = decoded(value)
    return value if isinstance(value, list) else []


def objects(value: Json) -> list[Object]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: Json) -> str:
    """A name or an id."""
    return str(value) if type(value) in (str, int) else ""


def first(source: Object, *keys: str) -> Json:
    return next((source[key] for key in keys if source.get(key) is not None), None)


def session_ids(*sources: Object) -> dict[int, str]:
    """By rank: the lowest names the session."""
    given = ((rank, source[key]) for source in sources for rank, key in enumerate(_SESSION_KEYS) if key in source)
    named = ((rank, as_text(value.get("id") if isinstance(value, dict) else value)) for rank, value in given)
    return {rank: name for rank, name in named if name}


def check_depth(value: Json, subject: str) -> None:
    level, most = [value] if isinstance(value, dict | list) else [], SizeLimit.TRACE_DEPTH.most
    while level and most:
        inner = (item for outer in level for item in (outer.values() if type(outer) is dict else outer))
        level, most = [item for item in inner if type(item) in (dict, list)], most - 1
    if level:
        raise SizeLimit.TRACE_DEPTH.refusal(subject)


def decoded(value: Json) -> Json:
    """The object or list that a text holds, if reading it loses nothing. Anything else comes back as it is."""
    if not (isinstance(value, str) and re.match(r"\s*[\[{]", value)):
        return value
    subject = "A text in the trace holds JSON that"
    try:
        inner = json.loads(value, object_pairs_hook=_unrepeated, parse_float=_exact, parse_constant=_exact)
    except (ValueError, ArithmeticError):
        return value
    except RecursionError:
        raise SizeLimit.TRACE_DEPTH.refusal(subject) from None
    check_depth(inner, subject)
    return inner


def unquoted(value: Json) -> Json:
    """Exports write a value as JSON, and some then write that as JSON again."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _unrepeated(pairs: list[tuple[str, Json]]) -> Object:
    if len(whole := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return whole


def _exact(number: str) -> float:
    if not Decimal(number).is_finite() or Decimal(repr(float(number))) != Decimal(number):
        raise ValueError("A float cannot hold it.")
    return float(number)


def is_cut(value: Json) -> bool:
    """Whether a tracer visibly kept only part of it, or none."""
    if isinstance(value, str):
        if MASK.fullmatch(value.strip()) or _WITHHELD.fullmatch(value) or _stops_short(value):
            return True
        value = decoded(value)
    return any(_CUT.search(text[-160:]) for text in strings_in(value))


def _stops_short(text: str) -> bool:
    if not re.match(r'\s*(\[\s*)*(\{\s*"|\[\s*["{]|\[\s*-?[\d.]+,)', text):
        return False
    try:
        json.loads(text)
    except json.JSONDecodeError as fault:
        return ends_early(fault) or (fault.msg != "Extra data" and text.endswith(("...", "…")))
    except (ValueError, RecursionError):
        pass
    return False


def ends_early(fault: json.JSONDecodeError) -> bool:
    rest = fault.doc[fault.pos :].strip()
    is_open = fault.msg.startswith("Unterminated") or (fault.msg.startswith("Invalid control") and not rest)
    return is_open or (fault.msg != "Extra data" and bool(re.fullmatch(r"[\w.+\\-]{0,6}", rest)))


def instant(value: Json) -> int | None:
    """In nanoseconds. A number's size tells its unit, and a time with no zone is UTC."""
    with suppress(ValueError, TypeError, ArithmeticError):
        if isinstance(value, list):
            seconds, nanoseconds = value
            value = int(seconds) * 10**9 + int(nanoseconds)
        if isinstance(value, str) and not re.fullmatch(r"[\d.]+", value):
            time = datetime.fromisoformat(value)
            value = (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
        number = Decimal(str(value))
        if 0 < number < 10**19:
            return int(number * next((10**n for n in (9, 6, 3) if number < 10 ** (19 - n)), 1))
    return None
