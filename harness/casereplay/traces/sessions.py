"""Sorts a file's spans into sessions, and picks one."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import accumulate
from pathlib import Path

from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import count, listed, quoted
from casereplay.privacy.secrets import text_without_secrets
from casereplay.sandbox.arguments import whole_text
from casereplay.traces.events import Item, ModelExchange, Span, SpanKind, TraceCall, TraceMessage

_MOST_LISTED = 5
_ORPHANS = "Some spans' parents are missing, so the trace may be only part of the session."


@dataclass
class Session:
    name: str
    """Its own id, or else what `--session` can call it."""
    is_named: bool
    spans: list[Span] = field(default_factory=list)

    @property
    def ids(self) -> set[str]:
        own = {name for span in self.spans for name in (span.trace, *span.sessions.values())}
        return {self.name, *own, *(span.name for span in self.spans if not span.id)} - {""}


def pick(spans: list[Span], wanted: str | None, path: Path) -> Session:
    sessions = _sessions(_linked(_joined(spans), path))
    sessions = [one for one in sessions if any(span.kind is not SpanKind.OTHER for span in one.spans)] or sessions
    matches = sessions if wanted is None else _matching(sessions, wanted.strip())
    if len(matches) == 1:
        matches[0].spans = _in_order(matches[0].spans)
        return matches[0]
    names = [one.name for one in matches]
    if wanted is None:
        raise InputError(
            f"{path} holds {count(len(names), 'session')}: {_shown(names)}.", "Pick one with --session ID."
        )
    if matches:
        problem = f"{_shown([wanted])} matches {count(len(names), 'session')} in {path}: {_shown(names)}."
        raise InputError(problem, "Give --session one of those.")
    problem = f"{path} has no session or trace {_shown([wanted])}."
    if len(sessions) == 1 and sessions[0].ids == {"#1"}:
        raise InputError(f"{problem} It holds one session, with no id.", "Leave out --session.")
    ids = {id for one in sessions for id in one.ids}
    starting = sorted(id for id in ids if id.casefold().startswith(wanted.casefold()))
    close = get_close_matches(wanted[:200], [id for id in ids if len(id) <= 200], _MOST_LISTED, 0.5)
    nearest = list(dict.fromkeys(starting + close))[:_MOST_LISTED] or [one.name for one in sessions]
    raise InputError(f"{problem} The nearest: {_shown(nearest)}.", "Give --session a whole session id or trace id.")


def _matching(sessions: list[Session], wanted: str) -> list[Session]:
    named = [one for one in sessions if one.name == wanted]
    return named or [one for one in sessions if not {wanted, wanted.lower().removeprefix("0x")}.isdisjoint(one.ids)]


def _shown(names: list[str]) -> str:
    shown = [quoted(whole_text(text_without_secrets(name)[0])) for name in names[:_MOST_LISTED]]
    return listed([*shown, *names[_MOST_LISTED:]], _MOST_LISTED)


def _joined(spans: list[Span]) -> list[Span]:
    """A span may be exported twice, or as a start and an end, or with its events in log records of their own."""
    whole: dict[object, Span] = {}
    for span in sorted(spans, key=lambda span: "logged" in span.raw):
        kept = whole.setdefault((span.trace, span.id) if span.id else span, span)
        if kept is span:
            continue
        if "logged" in span.raw:
            kept.raw["events"] = [*kept.raw.get("events", []), *span.raw["events"]]
        elif (span.start not in (None, kept.start) and kept.start) or span.format != kept.format:
            whole[span] = span
        else:
            kept.raw = kept.raw | {key: value for key, value in span.raw.items() if value or key not in kept.raw}
            kept.end, kept.gaps = kept.end or span.end, kept.gaps + span.gaps
    return list(whole.values())


def _linked(spans: list[Span], path: Path) -> list[Span]:
    by_id = {(span.trace, span.id): span for span in spans if span.id}
    anywhere = {span.id: span for span in spans if span.id}
    most = SizeLimit.TRACE_DEPTH.most
    for span in spans:
        parent = by_id.get((span.trace, span.parent)) if span.trace else anywhere.get(span.parent)
        if span.parent and parent is None:
            span.gaps.append(_ORPHANS)
        elif parent and span not in (line := [parent, *parent.ancestors]):
            span.above = parent
            if len(line) > most:
                raise SizeLimit.TRACE_DEPTH.refusal(f"The tree of spans in {path}")
    for span in spans:
        if len(line := [span, *span.ancestors]) > most:
            raise SizeLimit.TRACE_DEPTH.refusal(f"The tree of spans in {path}")
        span.trace = span.trace or line[-1].trace
    return spans


def _sessions(spans: list[Span]) -> list[Session]:
    traces: dict[object, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace if span.trace or span.id else span].append(span)
    sessions: dict[tuple[str, bool], Session] = {}
    loose = []
    for trace in traces.values():
        rank = min((rank for span in trace for rank in span.sessions), default=0)
        # A sub-agent may have a conversation of its own, so the outermost id counts.
        own = [
            next((s.sessions[rank] for s in [*span.ancestors[::-1], span] if rank in s.sessions), "") for span in trace
        ]
        names = set(own) - {""}
        only = names.pop() if len(names) == 1 else ""
        for span, name in zip(trace, own, strict=True):
            if name or only or span.trace or span.id:
                key = (name or only or span.trace or "#0", bool(name or only))
                sessions.setdefault(key, Session(*key)).spans.append(span)
            else:
                loose.append(span)
    return [*sessions.values(), *_threads(loose)]


def _threads(spans: list[Span]) -> list[Session]:
    """Requests with no ids are one session as long as each goes on from an earlier one."""
    threads: list[Session] = []
    ends: dict[object, list[Session]] = defaultdict(list)
    for span in _in_order(spans):
        exchange = span.event if isinstance(span.event, ModelExchange) else ModelExchange()
        marks = _marks([*exchange.asked, *exchange.answer])
        asked = marks[: len(_marks(exchange.asked))]
        mark = next((mark for mark in [exchange.follows, *reversed(asked)] if mark and ends.get(mark)), None)
        if mark:
            thread = ends[mark].pop()
        else:
            threads.append(thread := Session(span.name or f"#{len(threads) + 1}", False))
        thread.spans.append(span)
        for end in (exchange.id, *marks[-1:]):
            ends[end].append(thread)
    names = [thread.name for thread in threads]
    for n, thread in enumerate(threads, 1) if len(set(names)) < len(names) else ():
        thread.name = f"#{n}"
    return threads


def _marks(items: list[Item]) -> list[int]:
    """One for each step, which stands for the conversation up to it."""
    keys = [item.key for item in items if isinstance(item, TraceMessage | TraceCall) and item.key[0] != "system"]
    return list(accumulate(keys, lambda mark, key: hash((mark, key)), initial=0))[1:]


def _in_order(spans: list[Span]) -> list[Span]:
    """By time. A span with none stays behind the one before it in the file."""
    keys: dict[Span, tuple[int, float]] = {}
    start = 0
    for span in spans:
        start = span.start or start
        keys[span] = (start, span.end or start) if span.start else (start, math.inf)
    return sorted(spans, key=keys.__getitem__)
