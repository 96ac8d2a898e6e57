"""From a study's exports to scenes and answer keys, ready to be sealed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from casereplay.answers.rulings import STANDING, Rulings
from casereplay.curation.chunks import chunks_of, column_digests
from casereplay.curation.keys import exported_keys, overrides_met
from casereplay.model.base import Digest, compact
from casereplay.model.run import BY_RULING, Census, Progress
from casereplay.model.scene import Columns, Layout
from casereplay.records.past import Past
from casereplay.records.values import rows_of
from casereplay.store.casesets import Draft, Member
from casereplay.study.settings import Static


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
    overrides = overrides_met(past, layout, chunks, lru_cache(maxsize=64)(draft.chunk))
    excluded, outcomes, unruled = 0, Counter[str](), {}
    answers: dict[int, Digest] = {}  # by identity, since many cases share one key
    for (case, scene), key, override in zip(scenes, list(exported_keys(past)), overrides, strict=True):
        if rulings.excludes(case):
            excluded += 1
            continue
        agreed = key
        if override and not rulings.outrank(case, override.outcome):
            agreed = key.ruled(override.outcome, {}, f"{STANDING} by {override.by}: {override.reason.rstrip('.')}")
        agreed = rulings.apply(case, agreed)
        outcomes[agreed.expected] += 1
        if agreed is not key:
            unruled[case], answer = key.accepted, draft.keep(agreed.canonical().encode())
        else:
            answer = answers.get(id(key)) or answers.setdefault(id(key), draft.keep(key.canonical().encode()))
        draft.members.append(Member(case, draft.keep(scene), answer))
    progress("Sealing", steps, steps)
    return draft, Census(
        outcomes=dict(outcomes.most_common()),
        open=len(cases.open),
        exclusions=cases.exclusions | ({BY_RULING: excluded + cases.exclusions.get(BY_RULING, 0)} if excluded else {}),
        layout=layout,
        static_tables=static,
        static_columns={f"{name}.{c}": d for name in static for c, d in column_digests(past.tables[name]).items()},
        unruled=unruled,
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
