"""From a study's exports to scenes and answer keys, ready to be sealed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import STANDING
from casereplay.case_sets.answer_keys import exported_keys, overrides_met
from casereplay.case_sets.arrivals import count_arrivals
from casereplay.case_sets.build_constraints import BuildConstraints, definitions_of, shape_of
from casereplay.case_sets.chunks import chunks_of, column_digests
from casereplay.case_sets.customers import find_customers
from casereplay.case_sets.held_back import HoldBackCandidate, hold_back
from casereplay.case_sets.policy_changes import policy_changes
from casereplay.case_sets.sample import SampleCandidate, draw
from casereplay.model.base import Digest, compact
from casereplay.model.run import BY_RULING, FORGOTTEN, Census, Progress
from casereplay.model.sample import Sample
from casereplay.model.scene import Columns, Layout
from casereplay.model.words import listed
from casereplay.records.history import RebuiltHistory
from casereplay.records.values import rows_of
from casereplay.store.casesets import Member, UnsealedCaseSet
from casereplay.study.cases import Override
from casereplay.study.references import OVERTURNED
from casereplay.study.tables import Events, Static

_USUAL_SHARE = 0.8


def curate(past: RebuiltHistory, memory: BuildConstraints, progress: Progress) -> tuple[UnsealedCaseSet, Census]:
    settings, cases, draft, rulings = past.study.settings, past.cases, UnsealedCaseSet(), memory.rulings
    layout, chunks = _tables(past, draft, progress)
    overrides = overrides_met(past)
    keys = exported_keys(past)
    drawn, sample = _choose(past, keys, memory)
    roll = _Roll(draft, memory)
    for (case, scene), key, override in zip(_scenes(past, chunks, layout), keys, overrides, strict=True):
        if (drawn is None or case in drawn or case in memory.pinned) and roll.admits(case):
            agreed = key
            if override and not rulings.outrank(case, override.outcome):
                agreed = key.ruled(override.outcome, {}, _told(override))
            roll.add(case, draft.keep(scene), agreed, key.accepted)
    exported = set(cases.source[settings.cases.id].cells) if memory.kept or memory.due else set()
    carried = [case for case in memory.kept if case not in exported and roll.admits(case)]
    standing = {(override.outcome, _told(override)) for override in settings.cases.outcome.override}
    for case in carried:
        shown, key, accepted, _ = memory.kept[case]
        # No condition can be tested on it now. It keeps a standing ruling only while the study has that.
        roll.add(case, shown, key if (key.expected, key.ruling) in standing else key.unruled(accepted), accepted)
    if lost := sorted(case for case in memory.due - exported - set(carried) if not rulings.excludes(case)):
        past.exports.warn(
            f"The exports have lost {listed(lost)}, which failed or were ruled on. `casereplay refresh` keeps them."
        )
    members = {member.case for member in draft.members}
    if len(members) - len(carried) < cases.rows.height:  # the store must not hold the records of a case that it lacks
        ids = cases.rows["id"]
        used = {name for own in chunks.values() for case, name in zip(ids, own, strict=True) if case in members}
        for name in {name for own in chunks.values() for name in own} - used:
            del draft.blobs[name]
    progress("Sealing", len(chunks) + 1, len(chunks) + 1)
    static = tuple(name for name, table in settings.tables.items() if isinstance(table.history, Static))
    held_back = _held_back(past, keys, drawn or (), carried, memory)
    ruled_out = {ruling.case for ruling in rulings.all if rulings.excludes(ruling.case)}
    return draft, Census(
        outcomes=dict(roll.outcomes.most_common()),
        open=len(cases.open),
        exclusions=cases.exclusions | {name: n + cases.exclusions.get(name, 0) for name, n in roll.left_out.items()},
        layout=layout,
        static_tables=static,
        usual_tables=tuple(_usual_tables(past)),
        static_columns={f"{name}.{c}": d for name in static for c, d in column_digests(past.tables[name]).items()},
        unruled=roll.unruled,
        reopened=roll.reopened,
        sample=sample,
        held_back=tuple(sorted(members.intersection(held_back))),
        carried=tuple(carried),
        protected=settings.protect.is_on,
        shape=shape_of(past.study),
        arrivals=count_arrivals(past, memory.forgotten | ruled_out),
        customers=find_customers(past, members),
        policy_changes=policy_changes(past),
        definitions=definitions_of(past.study),
        held_share=settings.cases.select.hold_back if settings.cases.select else 0,
        documents=past.exports.documents,
        warnings=tuple(past.exports.warnings),
    )


def _usual_tables(past: RebuiltHistory) -> Iterator[str]:
    """Having no events is ordinary, and so is an empty table that was narrowed on purpose."""
    for name, views in past.tables.items():
        table = past.study.settings.tables[name]
        if isinstance(table.history, Events) or table.where or table.within:
            continue
        has_rows = views.sizes.gather(views.of_case) > 0
        is_usual = has_rows.sum() >= _USUAL_SHARE * len(has_rows) if table.link else has_rows.any()
        if is_usual and not has_rows.all():
            yield name


def _told(override: Override) -> str:
    return f"{STANDING} by {override.by}: {override.reason.rstrip('.')}"


class _Roll:
    """Enters cases in the draft, with their rulings."""

    def __init__(self, draft: UnsealedCaseSet, memory: BuildConstraints) -> None:
        self._draft, self._memory = draft, memory
        self.outcomes, self.left_out = Counter[str](), Counter[str]()
        self.unruled: dict[str, tuple[str, ...]] = {}
        self.reopened: dict[str, str] = {}
        self._answers: dict[int, tuple[AnswerKey, Digest]] = {}
        """By identity, since many cases share one key."""

    def admits(self, case: str) -> bool:
        why = (
            FORGOTTEN if case in self._memory.forgotten else BY_RULING if self._memory.rulings.excludes(case) else None
        )
        self.left_out.update([why] if why else [])
        return why is None

    def add(self, case: str, scene: Digest, key: AnswerKey, exported: tuple[str, ...]) -> None:
        agreed = self._memory.rulings.apply(case, key)
        if id(agreed) not in self._answers:
            self._answers[id(agreed)] = agreed, self._draft.keep(agreed.canonical().encode())
        self._draft.members.append(Member(case, scene, self._answers[id(agreed)][1]))
        self.outcomes[agreed.expected] += 1
        if agreed.ruling:
            self.unruled[case] = exported
        if (ruling := self._memory.rulings.latest(case)) and (
            change := ruling.overtaken(scene, exported, key.values_digest())
        ):
            self.reopened[case] = change


def _tables(past: RebuiltHistory, draft: UnsealedCaseSet, progress: Progress) -> tuple[Layout, dict[str, list[Digest]]]:
    """The layout, and each table's chunk for each case."""
    layouts: dict[str, Columns] = {}
    chunks: dict[str, list[Digest]] = {}
    for step, (name, views) in enumerate(past.tables.items()):
        progress("Sealing", step, len(past.tables) + 1)
        layouts[name], batches = chunks_of(views)
        digests = [chunk for batch in batches for chunk in draft.keep_all(batch)]
        chunks[name] = [digests[view] for view in views.of_case]
        if views.count and views.pieces.is_empty():
            place = past.study.place / "tables" / name
            past.exports.warn(f"{place}: no scene has any row of this table. Check its `link`, `where` and times.")
    shown = {"request": past.request, **{name: views.shown for name, views in past.tables.items()}}
    empty = [f"{table}.{name}" for table in shown for name, column in shown[table].items() if not column.values.count()]
    request = {name: column.type for name, column in past.request.items()}
    return Layout(request=request, tables=layouts, empty=tuple(empty)), chunks


def _choose(
    past: RebuiltHistory, keys: Sequence[AnswerKey], memory: BuildConstraints
) -> tuple[set[str] | None, Sample | None]:
    """Returns the cases that are drawn, or None for all, and how they were drawn."""
    settings = past.study.settings.cases
    if settings.select is None:
        return None, None
    rows = zip(past.cases.rows["id"], past.cases.rows["today"], keys, past.cases.always, strict=True)
    cases = [
        SampleCandidate(
            id=case,
            day=date.fromisoformat(day),
            outcome=key.expected,
            tags=key.tags,
            always=always,
            pinned=case in memory.pinned,
            ruled_out=memory.rulings.excludes(case),
            forgotten=case in memory.forgotten,
        )
        for case, day, key, always in rows
    ]
    names = [*settings.tags, OVERTURNED, *(settings.outcome.map or {}).values()]
    return draw(cases, settings.select, names, past.study.place / "cases" / "select", past.exports.warn)


def _held_back(
    past: RebuiltHistory,
    keys: Sequence[AnswerKey],
    drawn: Collection[str],
    carried: Sequence[str],
    memory: BuildConstraints,
) -> list[str]:
    """Returns the cases that only a final run replays."""
    in_sample = []
    kept = [HoldBackCandidate(case, memory.kept[case].exported[0], memory.kept[case].key.group) for case in carried]
    for case, key in zip(past.cases.rows["id"], keys, strict=True):
        if case in drawn:
            in_sample.append(HoldBackCandidate(case, key.expected, key.group))
        elif case in memory.pinned:
            kept.append(HoldBackCandidate(case, key.expected, key.group))
    return hold_back(past, in_sample, kept, memory)


def _scenes(past: RebuiltHistory, chunks: Mapping[str, list[Digest]], layout: Layout) -> Iterator[tuple[str, bytes]]:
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
