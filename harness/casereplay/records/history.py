"""Rebuilds the past: the closed cases, and what each could see of every table."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from casereplay.model.errors import InputError, Place
from casereplay.model.limits import SizeLimit
from casereplay.model.run import Progress
from casereplay.model.words import count, quoted
from casereplay.privacy.kinds import IN_PROSE
from casereplay.privacy.prose import require
from casereplay.records.cases import ClosedCases, closed_cases, open_case_source
from casereplay.records.exports import Exports
from casereplay.records.followups import follow_ups
from casereplay.records.ids import restore_zeros
from casereplay.records.tables import open_table, read_timeline
from casereplay.records.values import TypedValues
from casereplay.records.views import Views
from casereplay.study.links import CASE, link_order, targets
from casereplay.study.load import StudyFile
from casereplay.study.tables import TableSettings

if TYPE_CHECKING:
    from casereplay.records.protector import Protector


@dataclass(frozen=True)
class RebuiltHistory:
    study: StudyFile
    exports: Exports
    cases: ClosedCases
    tables: dict[str, Views]
    real_follow_ups: dict[str, list[str]]
    shield: "Protector | None" = None

    @property
    def may_quote(self) -> bool:
        """Whether a finding that is stored may quote a record's value."""
        return self.shield is None and not self.exports.forgotten

    @cached_property
    def follow_ups(self) -> dict[str, list[str]]:
        if self.shield is None:
            return self.real_follow_ups
        row_of = dict(self.cases.rows.select("id", "arrives").iter_rows())
        texts = [text for own in self.real_follow_ups.values() for text in own]
        rows = [row_of[case] for case, own in self.real_follow_ups.items() for _ in own]
        protected = iter(
            self.shield.in_texts(CASE, pl.Series(texts, dtype=pl.String), pl.Series(rows, dtype=pl.UInt32))
        )
        return {case: [next(protected) for _ in own] for case, own in self.real_follow_ups.items()}

    @cached_property
    def request(self) -> dict[str, TypedValues]:
        return self.cases.source.typed(self.study.settings.cases.show, self.cases.rows["arrives"])


def rebuild(
    study: StudyFile, progress: Progress, exports: Exports | None = None, *, forgotten: frozenset[str] = frozenset()
) -> RebuiltHistory:
    settings, place = study.settings, study.place / "tables"
    for kind in settings.protect.in_text:
        if kind in IN_PROSE:
            require(f"{study.place / 'protect' / 'in_text'}: finding anyone's `{kind}` in text")
    exports = exports or Exports(study.folder, settings.timezone, forgotten)
    exports.is_protected = settings.protect.is_on
    steps = len(settings.tables) + 1
    progress("Reading the exports", 0, steps)
    sources = {CASE: open_case_source(exports, settings, study.place)}
    sources |= {name: open_table(exports, settings, name, study.place) for name in settings.tables}
    order = link_order(settings, place)
    for name in (*order, *order):  # twice, as zeros that are put back may be passed on
        for column, (owner, target) in targets(settings.tables[name]).items():
            restore_zeros(sources[name][column], sources[owner][target])
    cases = closed_cases(sources[CASE], settings, study.place)
    tables: dict[str, Views] = {}
    for step, name in enumerate(order, start=1):
        progress(f"Rebuilding {name}", step, steps)
        timeline = read_timeline(exports, sources[name], settings, name, place / name)
        table = settings.tables[name]
        tables[name] = Views(timeline, cases.rows, probes_of(table, cases, tables), list(table.link))
        _check_sizes(tables, cases, place)
    later = follow_ups(exports, cases, settings.cases, study.place / "cases" / "follow_ups")
    shield = None
    if settings.protect.is_on:
        from casereplay.records.protector import Protector  # its libraries are slow to import

        shield = Protector(study, cases.source, tables)
        shield.cover(exports)
    return RebuiltHistory(study, exports, cases, dict(sorted(tables.items())), later, shield)


def _check_sizes(tables: dict[str, Views], cases: ClosedCases, place: Place) -> None:
    """From the counts alone, before any scene is written."""
    sizes = pl.DataFrame([views.sizes.gather(views.of_case).alias(name) for name, views in tables.items()])
    for case in (sizes.sum_horizontal() > SizeLimit.SCENE_ROWS.most).arg_true():
        rows, name = max(zip(sizes.row(case), tables, strict=True))
        scene = f"the scene of case {quoted(cases.rows['id'][case])}, with {count(rows, 'row')} of this table,"
        refusal = SizeLimit.SCENE_ROWS.refusal(f"{place / name}: {scene}")
        raise InputError(f"{refusal} Otherwise, narrow the table with `link`, `where` or `within`.")


def probes_of(table: TableSettings, cases: ClosedCases, tables: dict[str, Views]) -> pl.DataFrame:
    wanted: dict[str, dict[str, str]] = {CASE: {}}
    for n, (owner, column) in enumerate(targets(table).values()):
        wanted.setdefault(owner, {})[f"link{n}"] = column
    own = {key: cases.source[column].cells.gather(cases.rows["arrives"]) for key, column in wanted.pop(CASE).items()}
    probes = cases.rows.select(case=pl.int_range(pl.len(), dtype=pl.UInt32), **own)
    for owner, columns in wanted.items():
        probes = probes.join(tables[owner].values_by_case(columns), on="case", how="left")
    for n, (owner, column) in enumerate(targets(table).values()):
        source = cases.source if owner == CASE else tables[owner].timeline.source
        key = pl.col(f"link{n}")
        probes = probes.with_columns(pl.when(~key.is_in(source[column].placeholders.implode())).then(key))
    return probes
