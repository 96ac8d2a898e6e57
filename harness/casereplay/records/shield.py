"""Stands between the rebuilt past and all that reads it, so that no reader has to remember to protect a value."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import get_args

import polars as pl

from casereplay.privacy.kinds import Kind
from casereplay.privacy.known import Identifiers, Names, names_in
from casereplay.privacy.scrubber import Scrubber
from casereplay.privacy.standins import StandIns
from casereplay.records.exports import Exports
from casereplay.records.protected import Where, protected_columns
from casereplay.records.source import Role, Source
from casereplay.records.values import Typed
from casereplay.records.views import Views
from casereplay.study.links import CASE
from casereplay.study.load import StudyFile, fold
from casereplay.study.phone_regions import phone_regions
from casereplay.study.protect_key import keyed_digest, read_key
from casereplay.study.protected_sql import check_queries

_QUOTED_CELL = re.compile(r'(, column .+?: |for the header, and )"(?:[^"\\]|\\.)*"')
_FEWEST_FOR_A_PREFIX = 3


class Shield:
    def __init__(self, study: StudyFile, cases: Source, tables: Mapping[str, Views]) -> None:
        self._key, protect = read_key(study), study.settings.protect
        self.sources = {CASE: cases, **{name: views.timeline.source for name, views in tables.items()}}
        self.columns = protected_columns(study, self.sources)
        columns = (self.sources[owner][name] for owner, name in self.columns)
        held = [(c.name, c.distinct) for c in columns if c.type in ("text", "integer")]
        names = (
            word
            for name, values in held
            for value in values
            for word in names_in(value, headed_as_name="name" in fold(name))
        )
        stand_ins = StandIns(self._key, {prefix for _, values in held for prefix in _prefix(values)})
        shown = {CASE: study.settings.cases.show, **{name: views.timeline.shown for name, views in tables.items()}}
        self.scrubber = Scrubber(
            stand_ins=stand_ins,
            identifiers=Identifiers(value for _, values in held for value in values),
            names=Names(names, protect.not_names),
            kinds=protect.in_text,
            regions=phone_regions(study),
            spared={*cases[study.settings.cases.id].distinct, *self._open_ids(shown)},
        )
        self._stand_in, self.scrub = cache(stand_ins.of), cache(self.scrubber.scrub)
        self._with_names = replace(self.scrubber, kinds={*protect.in_text, "names"})
        check_queries(study, self.columns, self.scrub)

    def cover(self, exports: Exports) -> None:
        """From here on, the sources give protected values, and the exports' notes for the census hold none."""
        for owner, source in self.sources.items():
            source.protect = partial(self._protected, owner)
        strict = replace(self.scrubber, kinds=get_args(Kind))
        exports.censor(
            lambda text: strict.scrub(_QUOTED_CELL.sub(r"\1a value", text)), partial(keyed_digest, self._key)
        )

    def as_free_text(self, column: Typed) -> Typed:
        return Typed("text", _mapped(column.values, self.scrub)) if column.type == "text" else column

    def is_derived(self, where: Where) -> bool:
        """Whether it is made from a protected column."""
        owner, name = where
        return owner in self.sources and any((owner, part) in self.columns for part in self.sources[owner].parts(name))

    def _protected(self, owner: str, name: str, column: Typed) -> Typed:
        how = self.columns.get(where := (owner, fold(name)))
        if how == "drop":
            return Typed(column.type, column.values.clear(len(column.values)))
        if how:
            return Typed(column.type, _mapped(column.values.cast(pl.String), self._stand_in).cast(column.values.dtype))
        if column.type == "text" and self.is_derived(where):
            return Typed("text", _mapped(column.values, self._with_names.scrub))
        return self.as_free_text(column)

    def _open_ids(self, shown: Mapping[str, Sequence[str]]) -> Iterator[str]:
        for owner, names in shown.items():
            for column in (self.sources[owner][name] for name in names if (owner, fold(name)) not in self.columns):
                if self.sources[owner].has(column.name, Role.KEY):
                    yield from column.distinct.filter(~column.distinct.str.contains("@"))
                elif column.type == "integer":
                    yield from column.distinct.filter(column.distinct.str.len_chars() >= 6)


def _mapped(texts: pl.Series, change: Callable[[str], str]) -> pl.Series:
    changed = {old: new for old in texts.drop_nulls().unique() if (new := change(old)) != old}
    return texts.replace(changed) if changed else texts


def _prefix(values: pl.Series) -> list[str]:
    """The few letters that every id of a column starts with."""
    starts = values.str.extract(r"^([A-Za-z]{1,4})[-_/]?[0-9]").unique()
    return starts.drop_nulls().to_list() if len(values) >= _FEWEST_FOR_A_PREFIX and len(starts) == 1 else []
