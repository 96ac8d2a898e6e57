"""Checks that no entry of the log has been edited, moved, added or removed."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import ValidationError
from sqlalchemy import null, select
from sqlmodel import col

from casereplay.model.base import Digest, Frozen, digest
from casereplay.store import log
from casereplay.store.database import Store
from casereplay.store.tables import EventRow, LinkRow


class LogCheck(Frozen):
    """The result of checking the log against its chain of links."""

    valid: bool
    problems: tuple[str, ...]
    entries: int
    head: Digest | None
    """The last link of the chain. It is None if no entry has a link yet."""


class _LogRow(NamedTuple):
    """An entry and its link, as they are stored. Either may be missing. `LinkRow` explains the fields."""

    number: int
    body: str | None
    salt: str = ""
    whole: Digest = ""
    bare: Digest = ""
    link: Digest | None = None

    def is_as_written(self) -> bool:
        return self.body is not None and digest(f"{self.salt}{self.body}") == self.whole

    def parse(self) -> log.LogEntry | None:
        try:
            return log.LogEntry.model_validate_json(self.body or "")
        except ValidationError:
            return None

    def describe(self) -> str:
        entry = self.parse()
        if entry is None:
            return f"Entry {self.number}"
        return f"Entry {self.number} ({entry.kind}, {entry.at:%Y-%m-%d %H:%M:%S})"


def check(store: Store, noted_head: Digest | None = None) -> LogCheck:
    """Checks the whole log. If a head was noted on an earlier day, the chain must still pass through it."""
    rows = _read_rows(store)
    links = [row.link for row in rows if row.link]
    problems = []
    if links or not all(_predates_chain(row) for row in rows):
        problems = _find_problems(rows)
    if noted_head is not None:
        noted_link = "sha256:" + noted_head.strip().removeprefix("sha256:")
        if noted_link not in links:
            problems.append(
                f"No entry has the head {noted_head}: the log was cut short or rewritten, or is another store's."
            )
    return LogCheck(
        valid=not problems,
        problems=tuple(problems),
        entries=sum(row.body is not None for row in rows),
        head=links[-1] if links else None,
    )


def _predates_chain(row: _LogRow) -> bool:
    """An entry that names no user was written by a release whose log had no links."""
    entry = row.parse()
    return entry is not None and entry.who is None


def _read_rows(store: Store) -> list[_LogRow]:
    if not store.has(LinkRow):
        return [_LogRow(number, body) for number, body in log.bodies(store)]
    link_columns = (col(LinkRow.salt), col(LinkRow.whole), col(LinkRow.bare), col(LinkRow.link))
    entries = select(col(EventRow.id), col(EventRow.body), *link_columns)
    entries = entries.outerjoin_from(EventRow, LinkRow, col(EventRow.id) == col(LinkRow.id))
    links_without_entry = select(col(LinkRow.id), null(), *link_columns)
    links_without_entry = links_without_entry.where(col(LinkRow.id).not_in(select(col(EventRow.id))))
    # This is one statement, so that an entry which is being added is seen whole or not at all.
    rows = [_LogRow(*row) for row in store.rows(entries.union_all(links_without_entry))]
    return sorted(rows, key=lambda row: row.number)


def _find_problems(rows: Sequence[_LogRow]) -> list[str]:
    erased = _find_erased_numbers(rows)
    problems = []
    previous = _LogRow(number=0, body=None)
    for row in rows:
        first_missing = previous.number + 1
        last_missing = row.number - 1
        if last_missing > first_missing:
            problems.append(f"Entry {first_missing} has been removed, and so have those up to {last_missing}.")
        elif last_missing == first_missing:
            problems.append(f"Entry {first_missing} has been removed.")
        if problem := _check_row(row, previous, may_be_erased=row.number in erased):
            problems.append(f"{row.describe()} {problem}.")
        previous = row
    return problems


def _find_erased_numbers(rows: Sequence[_LogRow]) -> set[int]:
    """Gives the entries whose content was erased, going by the receipts that are themselves unchanged."""
    numbers: set[int] = set()
    for row in rows:
        entry = row.parse()
        if entry and entry.kind in ("forget", "purge") and row.is_as_written():
            numbers.update(entry.details.get("log_entries", ()))
    return numbers


def _check_row(row: _LogRow, previous: _LogRow, *, may_be_erased: bool) -> str | None:
    """Says what is wrong with a row, in words that follow the entry's name."""
    if row.body is None:
        return "has been removed"
    if row.link is None:
        return "has no link: it was added from outside, or its link was removed"
    is_erased = may_be_erased and digest(row.body) == row.bare
    if not (row.is_as_written() or is_erased):
        return "has been edited or moved"
    follows_directly = row.number == previous.number + 1
    if follows_directly and row.link != log.link_of(previous.link, row.number, row.whole, row.bare):
        return "does not follow from the entry before it: one of them has been moved or replaced"
    return None
