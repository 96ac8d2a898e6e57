"""Runs and their trials."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlmodel import col, func, select

from casereplay.model.base import Digest, compact
from casereplay.model.run import Run
from casereplay.model.trial import Trial
from casereplay.store.casesets import forgotten
from casereplay.store.database import Store, pack, unpack
from casereplay.store.tables import GradeRow, RunRow, TrialRow


def add_run(store: Store, run: Run) -> None:
    # The policy is written in full, so that no later default can change what this run was held to.
    body = run.model_dump(mode="json", exclude_none=True, exclude={"tools"})
    body["tools"] = {name: tool.model_dump(mode="json", exclude_defaults=True) for name, tool in run.tools.items()}
    store.insert(RunRow, [{"id": run.id, "agent": run.agent, "version": run.caseset, "body": compact(body)}])


def runs(store: Store) -> list[Run]:
    """Oldest first."""
    return [Run.model_validate_json(body) for (body,) in store.rows(select(RunRow.body).order_by(col(RunRow.number)))]


class PackedTrial(NamedTuple):
    """A trial as it is stored, in a thirtieth of the memory."""

    case: str
    planted: str
    repeat: int
    body: bytes

    @classmethod
    def of(cls, trial: Trial) -> "PackedTrial":
        return cls(trial.case, trial.planted or "", trial.repeat, pack(trial.model_dump_json().encode()))


def add_trials(store: Store, run: str, revised: Sequence[tuple[int, PackedTrial]]) -> None:
    """Each trial comes with its revision. One whose case was forgotten while it ran is not kept."""
    number, gone = _number(store, run), forgotten(store)
    rows: list[dict[str, object]] = [
        {"run": number, "case_id": case, "planted": planted, "repeat": repeat, "revision": revision, "body": body}
        for revision, (case, planted, repeat, body) in revised
        if case not in gone
    ]
    store.insert(TrialRow, rows)


def last_revision(store: Store, run: str) -> int:
    """Of any of the run's trials."""
    return int(store.rows(select(func.max(TrialRow.revision)).where(TrialRow.run == _number(store, run)))[0][0] or 0)


def trials(store: Store, run: str, cases: Sequence[str]) -> dict[str, list[Trial]]:
    return dict(zip(cases, trials_in_turn(store, run, cases), strict=True))


def trials_in_turn(store: Store, run: str, cases: Sequence[str]) -> Iterator[list[Trial]]:
    """Each case's trials in order of repeat, and then those of its planted copies.

    A case is decoded only when its turn comes. A page of them at once would overflow the processor's cache.
    """
    query = select(TrialRow.case_id, TrialRow.planted, TrialRow.repeat, TrialRow.revision).add_columns(
        col(TrialRow.body)
    )
    rows = store.rows(query.where(col(TrialRow.run) == _number(store, run), col(TrialRow.case_id).in_(cases)))
    latest: dict[str, dict[tuple[str, int], bytes]] = {case: {} for case in cases}
    for case, planted, repeat, _, body in sorted(map(tuple, rows)):
        latest[case][planted, repeat] = body
    for case in cases:
        yield [Trial.model_validate_json(unpack(store, body)) for body in latest[case].values()]


def grades(store: Store, run: str) -> dict[Digest, str]:
    if not store.has(GradeRow):
        return {}
    return dict(
        map(tuple, store.rows(select(GradeRow.asked, GradeRow.body).where(GradeRow.run == _number(store, run))))
    )


def add_grade(store: Store, run: str, asked: Digest, body: str, case: str) -> str:
    """The first grade stands, if another command has stored one meanwhile. It gives that one."""
    number = _number(store, run)
    for (first,) in store.rows(select(GradeRow.body).where(GradeRow.run == number, GradeRow.asked == asked)):
        return str(first)
    if case not in forgotten(store):  # It may have been forgotten while the judge was answering.
        store.insert(GradeRow, [{"run": number, "asked": asked, "body": body, "case_id": case}])
    return body


def _number(store: Store, run: str) -> int:
    return int(store.rows(select(RunRow.number).where(RunRow.id == run))[0][0])
