"""From a study's exports to scenes and answer keys, ready to be sealed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

from casereplay.answers.keys import AnswerKey, Argument
from casereplay.answers.rulings import Rulings
from casereplay.curation.chunks import chunks_of, column_digests
from casereplay.model.base import Digest, Scalar, compact
from casereplay.model.run import Census, Progress
from casereplay.model.scene import Columns, Layout
from casereplay.records.cases import ClosedCases
from casereplay.records.past import Past
from casereplay.records.values import rows_of
from casereplay.store.casesets import Draft, Member
from casereplay.study.load import fold
from casereplay.study.settings import Cases, Static

BY_RULING = "by a ruling"
Keyed = tuple[AnswerKey, Digest]


def curate(past: Past, rulings: Rulings, progress: Progress) -> tuple[Draft, Census]:
    settings, cases, request, draft = past.study.settings, past.cases, past.request, Draft()
    steps = len(past.tables) + 1
    layouts: dict[str, Columns] = {}
    chunks: dict[str, list[Digest]] = {}
    for step, (name, views) in enumerate(past.tables.items()):
        progress("Sealing", step, steps)
        layouts[name], batches = chunks_of(views)
        digests = [chunk for batch in batches for chunk in draft.keep_all(batch)]
        chunks[name] = [digests[view] for view in views.of_case]
        if views.count and views.pieces.is_empty():
            place = past.study.place / "tables" / name
            past.exports.warn(f"{place}: no scene has any row of this table. Check its `link`, `where` and times.")

    progress("Sealing", steps - 1, steps)
    static = tuple(name for name, table in settings.tables.items() if isinstance(table.history, Static))
    layout = Layout(request={name: column.type for name, column in request.items()}, tables=layouts)
    scenes = _scenes(past, chunks, layout)
    excluded, outcomes = 0, Counter[str]()
    for (case, scene), (key, answer) in zip(scenes, _keys(cases, settings.cases, draft), strict=True):
        if rulings.excludes(case):
            excluded += 1
            continue
        agreed = rulings.apply(case, key)
        outcomes[agreed.expected] += 1
        kept = answer if agreed is key else draft.keep(agreed.canonical().encode())
        draft.members.append(Member(case, draft.keep(scene), kept))
    progress("Sealing", steps, steps)
    return draft, Census(
        outcomes=dict(outcomes.most_common()),
        open=len(cases.open),
        exclusions=cases.exclusions | ({BY_RULING: excluded + cases.exclusions.get(BY_RULING, 0)} if excluded else {}),
        layout=layout,
        static_tables=static,
        static_columns={f"{name}.{c}": d for name in static for c, d in column_digests(past.tables[name]).items()},
        documents=past.exports.documents,
        warnings=tuple(past.exports.warnings),
    )


def _scenes(past: Past, chunks: Mapping[str, list[Digest]], layout: Layout) -> Iterator[tuple[str, bytes]]:
    """Each case's id and its `Scene` in canonical form. Making the objects would add a tenth to a build."""
    rows, zone = past.cases.rows, past.study.settings.timezone
    for index, (case, now, request) in enumerate(
        zip(rows["id"], rows["now"], rows_of(past.request, len(rows)), strict=True)
    ):
        scene = {"id": case, "now": now, "timezone": zone, "request": request, "request_columns": layout.request}
        scene["tables"] = {name: digests[index] for name, digests in chunks.items()}
        if case in past.follow_ups:
            scene["follow_ups"] = past.follow_ups[case]
        yield case, compact(scene).encode()


def _keys(cases: ClosedCases, settings: Cases, draft: Draft) -> Iterator[Keyed]:
    outcome, decided, height = settings.outcome, cases.rows["decided"], cases.rows.height
    values = rows_of(cases.source.typed([*outcome.arguments.values(), *outcome.reveals], decided), height)
    shown = set(map(fold, settings.show))

    @cache  # many cases have the same key
    def key_of(original: str, overturned: str | None, tags: frozenset[str], *cells: tuple[str, Scalar]) -> Keyed:
        row = dict(cells)
        key = AnswerKey(
            original=original,
            expected=overturned or original,
            arguments={
                param: Argument(value=row[column], in_request=fold(column) in shown)
                for param, column in sorted(outcome.arguments.items())
            },
            tags=tuple(sorted(tags | {"overturned"} if overturned else tags)),
            reveals={column: row[column] for column in outcome.reveals if row[column] is not None},
        )
        return key, draft.keep(key.canonical().encode())

    labels = cases.rows.select("original", "overturned").iter_rows()
    for (original, overturned), row, tags in zip(labels, values, rows_of(cases.tags, height), strict=True):
        yield key_of(original, overturned, frozenset(name for name, holds in tags.items() if holds), *row.items())
