"""The record of who did what. Each entry is sealed by a link that covers all those before it."""

import json
import secrets
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, Field, ValidationError
from sqlmodel import col, func, select

from casereplay.model.base import Digest, Frozen, Json, compact, digest, digest_of, is_empty
from casereplay.store.database import Store
from casereplay.store.holder import user
from casereplay.store.owner import StudyIdentity
from casereplay.store.tables import EventRow, LinkRow

Kind = Literal["version", "ruling", "run", "score", "export", "pin", "forget", "purge", "incident", "adopt"]
ERASED = "(erased)"


class LogEntry(Frozen):
    at: AwareDatetime
    kind: Kind
    summary: str
    details: dict[str, Json]
    who: str | None = None
    """None in an entry from before the log was a chain."""
    study: StudyIdentity | None = Field(default=None, exclude_if=is_empty)
    """The study that wrote the entry, if it is the first to come from that place with those settings."""


def record(store: Store, kind: Kind, summary: str, details: dict[str, Json]) -> LogEntry:
    now = datetime.now(UTC).replace(microsecond=0)
    with store.writing():
        entry = LogEntry(at=now, kind=kind, summary=summary, details=details, who=user(), study=store.newcomer)
        store.newcomer = None
        # Both tables are asked, so that a removed entry's number is not used again.
        number = 1 + max(store.rows(select(func.max(table.id)))[0][0] or 0 for table in (EventRow, LinkRow))
        previous = head(store)
        # An entry that names someone was sealed once. To seal it again would hide that its link is gone.
        older = [] if previous else [(n, body) for n, body in bodies(store) if _parsed(store, n, body).who is None]
        for n, body in [*older, (number, entry.canonical())]:
            salt = secrets.token_hex(16)
            whole, left = digest(salt + body), digest(bare(body))
            previous = link_of(previous, n, whole, left)
            store.insert(LinkRow, [{"id": n, "salt": salt, "whole": whole, "bare": left, "link": previous}])
        store.insert(EventRow, [{"id": number, "body": entry.canonical()}])
    return entry


def entries(store: Store) -> list[LogEntry]:
    return [_parsed(store, number, body) for number, body in bodies(store)]


def studies(store: Store) -> list[StudyIdentity]:
    """Gives the studies that the log records, oldest first. The first release recorded none."""
    query = select(EventRow.id, EventRow.body).where(col(EventRow.body).contains('"study":{'))
    found = (_parsed(store, number, body) for number, body in store.rows(query.order_by(col(EventRow.id))))
    return [entry.study for entry in found if entry.study]


def bodies(store: Store) -> list[tuple[int, str]]:
    """Each entry's number, and its text as stored."""
    return [(n, body) for n, body in store.rows(select(EventRow.id, EventRow.body).order_by(col(EventRow.id)))]


def head(store: Store) -> str | None:
    """The last link of the chain. A store whose entries are not sealed yet has none."""
    query = select(LinkRow.link).order_by(col(LinkRow.id).desc()).limit(1)
    return next((link for (link,) in store.rows(query)), None) if store.has(LinkRow) else None


def link_of(previous: Digest | None, number: int, whole: Digest, left: Digest) -> Digest:
    return digest_of([previous, number, whole, left])


def bare(body: str) -> str:
    """An entry without what it may quote from a case.

    Its link covers this form too, so erasure keeps the chain whole and can change nothing else. That makes it part
    of the stored format: it must go on giving the same text for the entries that exist.
    """
    entry = json.loads(body)
    details = entry["details"]
    if entry["kind"] == "ruling":
        details |= {"reason": ERASED, "arguments": {}}
        entry["summary"] = f"{details.get('case')}: {details.get('kind')} {ERASED}"
    elif entry["kind"] == "run" and "stopped" in details:
        details["stopped"] = ERASED
        entry["summary"] = f"Stopped run {details.get('run')}. {ERASED}"
    else:
        return body
    return compact(entry)


def _parsed(store: Store, number: int, body: str) -> LogEntry:
    try:
        return LogEntry.model_validate_json(body)
    except ValidationError:
        raise store.damaged(f"entry {number} of its log cannot be read") from None
