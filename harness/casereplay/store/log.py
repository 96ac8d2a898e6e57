"""The record of versions, rulings and runs."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime
from sqlmodel import col, select

from casereplay.model.base import Frozen, Json
from casereplay.store.database import Store
from casereplay.store.tables import EventRow

Kind = Literal["version", "ruling", "run", "score"]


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
