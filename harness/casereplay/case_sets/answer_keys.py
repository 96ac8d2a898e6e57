"""Each case's answer key, as the exports and the study's standing rulings give it."""

import re
from collections.abc import Iterator
from functools import cache

import polars as pl

from casereplay.answers.keys import AnswerKey, Argument
from casereplay.case_sets.attributes import attribute_values, exposures
from casereplay.case_sets.case_queries import cases_meeting, real_scope, scene_scope
from casereplay.case_sets.customers import case_groups
from casereplay.model.base import Scalar
from casereplay.model.words import quoted
from casereplay.records.cases import meets
from casereplay.records.history import RebuiltHistory
from casereplay.records.values import rows_of
from casereplay.study.cases import Override
from casereplay.study.load import fold
from casereplay.study.references import OVERTURNED

_SUBQUERY = re.compile(r"\bselect\b", re.IGNORECASE)


def exported_keys(past: RebuiltHistory) -> list[AnswerKey]:
    """Returns each case's answer key. Cases whose keys are equal get the same object."""
    keys = list(_decided_keys(past))
    settings = past.study.settings.cases
    if not (settings.group or settings.attributes or settings.exposure):
        return keys
    attributes = attribute_values(past)
    described: dict[tuple[object, ...], AnswerKey] = {}
    found = []
    for key, group, exposure, *values in zip(
        keys, case_groups(past), exposures(past), *attributes.values(), strict=True
    ):
        identity = (id(key), group, exposure, *values)
        if identity not in described:
            own = dict(zip(attributes, values, strict=True))
            described[identity] = key.model_copy(update={"group": group, "attributes": own, "exposure": exposure})
        found.append(described[identity])
    return found


def _decided_keys(past: RebuiltHistory) -> Iterator[AnswerKey]:
    """Yields each case's decision, arguments, tags and notes."""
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
    for three, row, tags in zip(labels, rows_of(columns, height), rows_of(_tags(past), height), strict=True):
        yield key_of(*three, frozenset(name for name, holds in tags.items() if holds), *row.items())


def _tags(past: RebuiltHistory) -> dict[str, pl.Series]:
    """Says for each tag whether each case has it."""
    found = {}
    for name, sql in past.study.settings.cases.tags.items():
        place = past.study.place / "cases" / "tags" / name
        if _SUBQUERY.search(sql):
            found[name] = pl.Series(cases_meeting(sql, place, past, real_scope(past)), dtype=pl.Boolean)
        else:
            found[name] = meets(past.cases.source, past.cases.rows, sql, place)
    return found


def overrides_met(past: RebuiltHistory) -> list[Override | None]:
    """Returns, for each case, the first standing ruling whose condition it meets."""
    met: list[Override | None] = [None] * past.cases.rows.height
    for index, override in enumerate(past.study.settings.cases.outcome.override):
        place = past.study.place / "cases" / "outcome" / "override" / index / "when"
        holds = cases_meeting(override.when, place, past, scene_scope(past))
        met = [earlier or (override if now else None) for earlier, now in zip(met, holds, strict=True)]
        if holds and not any(holds):
            past.exports.warn(f"{place}: no case meets this condition, so the standing ruling changes nothing.")
    return met
