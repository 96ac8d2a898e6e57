"""Checks the log against its links."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError
from sqlalchemy import null, select
from sqlmodel import col

from casereplay.model.base import Digest, Frozen, digest
from casereplay.store import log
from casereplay.store.database import Store
from casereplay.store.tables import EventRow, LinkRow


class LogCheck(Frozen):
    valid: bool
    problems: tuple[str, ...]
    entries: int
    head: Digest | None
    """None if no entry is sealed yet."""


class _Place(NamedTuple):
    number: int
    body: str | None
    salt: str = ""
    whole: Digest = ""
    bare: Digest = ""
    link: Digest | None = None

    @property
    def is_whole(self) -> bool:
        return self.body is not None and digest(f"{self.salt}{self.body}") == self.whole

    @property
    def entry(self) -> log.LogEntry | None:
        with suppress(ValidationError):
            return log.LogEntry.model_validate_json(self.body or "")
        return None


def check(store: Store, noted: Digest | None = None) -> LogCheck:
    """`noted` is a head from an earlier day, which the chain must still pass through."""
    places = _places(store)
    links = [place.link for place in places if place.link]
    is_older = not links and all((entry := place.entry) and entry.who is None for place in places)
    problems = [] if is_older else list(_faults(places))
    if noted is not None and f"sha256:{noted.strip().removeprefix('sha256:')}" not in links:
        problems.append(f"No entry has the head {noted}: the log was cut short or rewritten, or is another store's.")
    held = sum(place.body is not None for place in places)
    return LogCheck(valid=not problems, problems=tuple(problems), entries=held, head=links[-1] if links else None)


def _places(store: Store) -> list[_Place]:
    if not store.has(LinkRow):
        return [_Place(*row) for row in log.bodies(store)]
    seal = (col(LinkRow.salt), col(LinkRow.whole), col(LinkRow.bare), col(LinkRow.link))
    same = col(EventRow.id) == col(LinkRow.id)
    written = select(col(EventRow.id), col(EventRow.body), *seal).outerjoin_from(EventRow, LinkRow, same)
    removed = select(col(LinkRow.id), null(), *seal).where(col(LinkRow.id).not_in(select(col(EventRow.id))))
    # One statement, so that an entry which is being added is seen whole or not at all.
    return sorted((_Place(*row) for row in store.rows(written.union_all(removed))), key=lambda place: place.number)


def _faults(places: Sequence[_Place]) -> Iterator[str]:
    receipts = (one for place in places if place.is_whole and (one := place.entry) and one.kind in ("forget", "purge"))
    erased = {number for receipt in receipts for number in receipt.details.get("log_entries", ())}
    last, previous = 0, None
    for place in places:
        entry, gap = place.entry, place.number - last - 1
        name = f"Entry {place.number}" + (f" ({entry.kind}, {entry.at:%Y-%m-%d %H:%M:%S})" if entry else "")
        if gap > 0:
            yield f"Entry {last + 1} has been removed" + f", and so have those up to {last + gap}" * (gap > 1) + "."
        if place.body is None:
            yield f"{name} has been removed."
        elif place.link is None:
            yield f"{name} has no link: it was added from outside, or its link was removed."
        elif not place.is_whole and not (place.number in erased and digest(place.body) == place.bare):
            yield f"{name} has been edited or moved."
        elif not gap and place.link != log.link_of(previous, place.number, place.whole, place.bare):
            yield f"{name} does not follow from the entry before it: one of them has been moved or replaced."
        last, previous = place.number, place.link
