"""Checks that the parts of an export make a whole, in which no page is missing and no row is counted twice."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from casereplay.model.errors import InputError, Place
from casereplay.model.words import count
from casereplay.records.raw import RawTable
from casereplay.study.load import fold
from casereplay.study.sources import SourceSettings
from casereplay.study.tables import Events, Table

# The fields by which APIs describe a page. They are in lower case, without punctuation.
_NEXT_PAGE = r"(odata)?next(records|page)?(url|uri|link|token|cursor|href|after)?|continuationtoken|lastevaluatedkey.*"
_HAS_MORE = r"(has)?more(records|results)?|hasnext(page)?"
_IS_LAST = r"done|(is)?last(page)?|endofstream"
_TOTAL = r"total(size|count|results|records|elements|items|entries|rows)|odatacount"
_POSITION = r"startat|maxresults|offset|page|perpage|pagesize|next|previous"


@dataclass(frozen=True)
class Page(RawTable):
    """The records of one answer from an API, with what the answer says about the other pages."""

    has_more: bool = False
    total: int = 0


def as_page(table: RawTable, envelope: Mapping[str, str | None]) -> Page:
    """Reads the fields that stand beside an answer's list of records, such as `done` and `totalSize`."""

    def values(pattern: str) -> list[str]:
        found = []
        for path, text in envelope.items():
            names = re.sub(r"[^a-z.]", "", path.lower()).split(".")
            if text and any(re.fullmatch(pattern, "".join(names[start:])) for start in range(len(names))):
                found.append(text)
        return found

    # A bare `total` may be a sum of money, so it counts records only beside a page's position.
    totals = values(f"{_TOTAL}|total|count" if values(_POSITION) else _TOTAL)
    flags = [text == "true" for text in values(_HAS_MORE)] + [text == "false" for text in values(_IS_LAST)]
    # Some APIs give a cursor on the last page too, so a flag outranks it.
    has_more = any(flags) if flags else any(text not in ("false", "0") for text in values(_NEXT_PAGE))
    total = max((int(text) for text in totals if re.fullmatch("[0-9]{1,15}", text)), default=0)
    return Page(**vars(table), has_more=has_more, total=total)


def check_pages(parts: Sequence[RawTable]) -> None:
    """Refuses the pages of an answer unless all of them are there."""
    fix = 'Save every page, and name them all with a glob, as in `source: "history-*.json"`.'
    pages = [part for part in parts if isinstance(part, Page)]
    partial = [page for page in pages if page.total > page.cells.height]
    found = sum(page.cells.height for page in partial)
    total = max((page.total for page in partial), default=0)
    if found < total:
        problem = f"{partial[-1].file} is one page of {count(total, 'record')}, and the source has only {found:,}."
        raise InputError(problem, fix)
    if pages and not partial and all(page.has_more and not page.total for page in pages):
        raise InputError(f"{pages[-1].file} is one page of a longer answer, and the next page is missing.", fix)


def without_repeats(
    parts: Sequence[RawTable], settings: SourceSettings, place: Place, warn: Callable[[str], None]
) -> list[RawTable]:
    """Leaves out a part that is a copy of another, and asks about events that are in two parts."""
    if len(parts) == 1 or settings.repeated_rows == "keep":
        return list(parts)
    has_events = isinstance(settings, Table) and isinstance(settings.history, Events)
    kept = []
    first_with: dict[bytes, str] = {}
    seen = pl.Series(dtype=pl.UInt64)
    for part in parts:
        hashes = _row_hashes(part)
        original = first_with.setdefault(hashes.sort().to_numpy().tobytes(), part.file)
        if original != part.file and len(hashes):
            warn(f"{part.file} has the same rows as {original}, so they were read once.")
            continue
        if has_events or settings.repeated_rows == "drop":
            repeated = hashes.is_in(seen.implode())
            seen = pl.concat([seen, hashes])
            if repeated.any() and settings.repeated_rows is None:
                raise InputError(
                    f"{part.row(repeated.arg_true()[0])}: an earlier part has the same row, so the parts may overlap.",
                    f"Add `repeated_rows: drop` or `repeated_rows: keep` beside {place}.",
                )
            if repeated.any():
                kept.append(replace(part, cells=part.cells.filter(~repeated), origins=part.origins.filter(~repeated)))
                continue
        kept.append(part)
    return kept


def _row_hashes(part: RawTable) -> pl.Series:
    """Returns a hash of each row, which does not depend on the order of the columns."""
    columns = sorted(part.cells.iter_columns(), key=lambda column: fold(column.name))
    return pl.DataFrame({str(number): column for number, column in enumerate(columns)}).hash_rows()
