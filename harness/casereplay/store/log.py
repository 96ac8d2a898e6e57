"""The record of versions, rulings and runs."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime
from sqlmodel import col, select

from casereplay.model.base import Frozen, Json
from casereplay.store.database import Store
from casereplay.store.tables import EventRow, LinkRow

Kind = Literal["version", "ruling", "run", "score", "export", "pin", "forget", "purge"]


class LogEntry(Frozen):
    at: AwareDatetime
    kind: Kind
    summary: str
    details: dict[str, Json]


def record(store: Store, kind: Kind, summary: str, details: dict[str, Json]) -> None:
    entry = LogEntry(at=datetime.now(UTC).replace(microsecond=0), kind=kind, summary=summary, details=details)
    store.insert(EventRow, [{"body": entry.canonical()}])


def entries(store: Store) -> list[LogEntry]:
    query = select(EventRow.body).order_by(col(EventRow.id))
    return [LogEntry.model_validate_json(body) for (body,) in store.rows(query)]


def head(store: Store) -> str | None:
    """The last link of the chain. A store whose entries are not sealed yet has none."""
    query = select(LinkRow.link).order_by(col(LinkRow.id).desc()).limit(1)
    return next((link for (link,) in store.rows(query)), None) if store.has(LinkRow) else None
