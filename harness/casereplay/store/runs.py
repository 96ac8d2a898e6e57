"""Runs and their trials."""

from collections.abc import Sequence

from sqlmodel import col, func, select

from casereplay.model.base import compact
from casereplay.model.run import Run
from casereplay.model.trial import Trial
from casereplay.store.database import Store, pack, unpack
from casereplay.store.tables import RunRow, TrialRow


def add_run(store: Store, run: Run) -> None:
    # The policy is written in full, so that no later default can change what this run was held to.
    body = run.model_dump(mode="json", exclude_none=True, exclude={"tools"})
    body["tools"] = {name: tool.model_dump(mode="json", exclude_defaults=True) for name, tool in run.tools.items()}
    store.insert(RunRow, [{"id": run.id, "agent": run.agent, "version": run.caseset, "body": compact(body)}])


def runs(store: Store) -> list[Run]:
    """Oldest first."""
    return [Run.model_validate_json(body) for (body,) in store.rows(select(RunRow.body).order_by(col(RunRow.number)))]


def add_trials(store: Store, run: str, revised: Sequence[tuple[int, Trial]]) -> None:
    """Each trial comes with its revision."""
    number = _number(store, run)
    rows = [
        {"run": number, "case_id": t.case, "planted": t.planted or "", "repeat": t.repeat, "revision": revision}
        | {"body": pack(t.model_dump_json().encode())}
        for revision, t in revised
    ]
    store.insert(TrialRow, rows)


def last_revision(store: Store, run: str) -> int:
    """Of any of the run's trials."""
    return int(store.rows(select(func.max(TrialRow.revision)).where(TrialRow.run == _number(store, run)))[0][0] or 0)


def trials(store: Store, run: str, cases: Sequence[str]) -> dict[str, list[Trial]]:
    """Each case's trials, in order of repeat."""
    query = select(TrialRow.case_id, TrialRow.repeat, TrialRow.revision, TrialRow.body)
    rows = store.rows(query.where(TrialRow.run == _number(store, run), col(TrialRow.case_id).in_(cases)))
    found: dict[str, list[Trial]] = {case: [] for case in cases}
    for (case, _), body in {(case, repeat): body for case, repeat, _, body in sorted(rows)}.items():
        found[case].append(Trial.model_validate_json(unpack(store, body)))
    return found


def _number(store: Store, run: str) -> int:
    return int(store.rows(select(RunRow.number).where(RunRow.id == run))[0][0])
