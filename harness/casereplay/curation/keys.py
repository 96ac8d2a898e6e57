"""Each case's answer key, as the exports and the study's standing rulings give it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache

from casereplay.answers.keys import AnswerKey, Argument
from casereplay.model.base import Digest, Scalar
from casereplay.model.scene import Chunk, Layout
from casereplay.model.words import quoted
from casereplay.records.past import Past
from casereplay.records.values import rows_of
from casereplay.sandbox.check import CLOCK, sql_at
from casereplay.sandbox.dialect import SqlError, parse, quote
from casereplay.sandbox.records import empty_records, open_records
from casereplay.study.cases import Override
from casereplay.study.load import fold
from casereplay.study.references import OVERTURNED

_ROW = "this row"


def exported_keys(past: Past) -> Iterator[AnswerKey]:
    """Cases whose keys are equal get the same object."""
    cases, settings = past.cases, past.study.settings.cases
    outcome, height, compared = settings.outcome, cases.rows.height, settings.outcome.compared()
    columns = cases.source.typed([*outcome.argument_columns(), *outcome.reveals], cases.rows["decided"])
    for param, one in compared.items():
        for name in (name for name in (one.column, one.overturned_to) if name and one.within):
            if columns[name].type not in ("integer", "number", "money") and columns[name].values.drop_nulls().len():
                place = past.study.place / "cases" / "outcome" / "arguments" / param / "within"
                raise place.error(
                    f"{quoted(name)} does not hold numbers alone.", f"Add `types: {{{name}: money}}` to see where."
                )
    shown = set(map(fold, settings.show))

    @cache
    def key_of(
        original: str, overturned: str | None, also: str | None, tags: frozenset[str], *cells: tuple[str, Scalar]
    ) -> AnswerKey:
        row = dict(cells)
        arguments = {
            param: Argument(
                value=row[one.column],
                in_request=fold(one.column) in shown,
                within=one.within,
                overturned=row.get(one.overturned_to or ""),
            )
            for param, one in sorted(compared.items())
        }
        was_appealed = overturned or any(argument.overturned is not None for argument in arguments.values())
        return AnswerKey(
            original=original,
            expected=overturned or original,
            also=(also,) if also and also != (overturned or original) else (),
            arguments=arguments,
            tags=tuple(sorted(tags | {OVERTURNED} if was_appealed else tags)),
            reveals={column: row[column] for column in outcome.reveals if row[column] is not None},
        )

    labels = cases.rows.select("original", "overturned", "also").iter_rows()
    for three, row, tags in zip(labels, rows_of(columns, height), rows_of(cases.tags, height), strict=True):
        yield key_of(*three, frozenset(name for name, holds in tags.items() if holds), *row.items())


def overrides_met(
    past: Past, layout: Layout, chunks: Mapping[str, Sequence[Digest]], read: Callable[[Digest], Chunk]
) -> list[Override | None]:
    """For each case, the first standing ruling whose condition it meets. `chunks` has each table's, case by case."""
    met: list[Override | None] = [None] * past.cases.rows.height
    for index, override in enumerate(past.study.settings.cases.outcome.override):
        place = past.study.place / "cases" / "outcome" / "override" / index / "when"
        with sql_at(place, override.when):
            holds = list(_holds(override.when, past, layout, chunks, read))
        met = [earlier or (override if now else None) for earlier, now in zip(met, holds, strict=True)]
        if holds and not any(holds):
            past.exports.warn(f"{place}: no case meets this condition, so the standing ruling changes nothing.")
    return met


def _holds(
    condition: str, past: Past, layout: Layout, chunks: Mapping[str, Sequence[Digest]], read: Callable[[Digest], Chunk]
) -> Iterator[bool]:
    cases, zone = past.cases, past.study.settings.timezone
    if len(statements := parse(condition).statements) != 1:
        raise SqlError("this is not one expression", "Give one, such as status = 'open'.")
    query = f"select 1 from {quote(_ROW)} where ({statements[0]})"
    with closing(empty_records(layout)) as database:
        database.load("request", layout.request)
        database.load(_ROW, dict.fromkeys(cases.source.names, "text"))
        reads = database.inspect(query, CLOCK).reads
    own = cases.source.typed(sorted({c for table, c in reads if table == _ROW and c}), cases.rows["decided"])
    tables = [name for name in chunks if any(table.lower() == name.lower() for table, _ in reads)]
    clocks = cases.rows.select(CLOCK).iter_rows(named=True)
    rows = zip(rows_of(own, cases.rows.height), rows_of(past.request, cases.rows.height), clocks, strict=True)
    for index, (row, request, clock) in enumerate(rows):
        with closing(open_records(zone, {name: read(chunks[name][index]) for name in tables})) as database:
            database.load("request", layout.request, [list(request.values())])
            database.load(_ROW, {name: column.type for name, column in own.items()}, [list(row.values())])
            yield bool(database.query(query, clock, most=1))
