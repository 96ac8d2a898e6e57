"""Runs and their trials."""

from collections.abc import Sequence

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


def add_trials(store: Store, run: str, revised: Sequence[tuple[int, Trial]]) -> None:
    """Each trial comes with its revision. One whose case was forgotten while it ran is not kept."""
    number, gone = _number(store, run), forgotten(store)
    rows = [
        {"run": number, "case_id": t.case, "planted": t.planted or "", "repeat": t.repeat, "revision": revision}
        | {"body": pack(t.model_dump_json().encode())}
        for revision, t in revised
        if t.case not in gone
    ]
    store.insert(TrialRow, rows)


def last_revision(store: Store, run: str) -> int:
    """Of any of the run's trials."""
    return int(store.rows(select(func.max(TrialRow.revision)).where(TrialRow.run == _number(store, run)))[0][0] or 0)


def trials(store: Store, run: str, cases: Sequence[str]) -> dict[str, list[Trial]]:
    """Each case's trials in order of repeat, and then those of its planted copies."""
    query = select(TrialRow.case_id, TrialRow.planted, TrialRow.repeat, TrialRow.revision).add_columns(
        col(TrialRow.body)
    )
    rows = store.rows(query.where(col(TrialRow.run) == _number(store, run), col(TrialRow.case_id).in_(cases)))
    found: dict[str, list[Trial]] = {case: [] for case in cases}
    for (case, _, _), body in {
        (case, planted, repeat): body for case, planted, repeat, _, body in sorted(rows)
    }.items():
        found[case].append(Trial.model_validate_json(unpack(store, body)))
    return found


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
    store.insert(GradeRow, [{"run": number, "asked": asked, "body": body, "case_id": case}])
    return body


def _number(store: Store, run: str) -> int:
    return int(store.rows(select(RunRow.number).where(RunRow.id == run))[0][0])
