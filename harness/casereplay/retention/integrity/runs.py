"""Checks the runs, with their trials and grades."""

from collections.abc import Iterator, Mapping, Sequence

from sqlmodel import select

from casereplay.model.run import Run
from casereplay.model.trial import Trial
from casereplay.model.words import count
from casereplay.retention.integrity.findings import IntegrityFindings
from casereplay.retention.integrity.versions import since_purge
from casereplay.scoring.grades import Grade
from casereplay.store import casesets
from casereplay.store.backend import DamageError
from casereplay.store.casesets import Member
from casereplay.store.database import Store, unpack
from casereplay.store.log import LogEntry
from casereplay.store.run_digests import StoredTrial, TrialsDigest, logged_seals, run_digest, stored_trials
from casereplay.store.tables import GradeRow, RunRow, TrialRow


def check_runs(store: Store, entries: Sequence[LogEntry], found: IntegrityFindings) -> None:
    begun = {
        e.details["run"]: e.details for e in since_purge(entries) if e.kind == "run" and "agent_digest" in e.details
    }
    stored = store.rows(select(RunRow.number, RunRow.id, RunRow.agent, RunRow.version).order_by("number"))
    names = {number: name for number, name, *_ in stored}
    for name in sorted(begun.keys() - set(names.values())):
        found.add("run", f"run {name}", "It is missing.")
    for number, name, agent, version in stored:
        found.checked["run"] += 1
        with found.reading("run", f"run {name}"):
            run = Run.model_validate_json(store.rows(select(RunRow.body).where(RunRow.number == number))[0][0])
            said = [begun.get(name, {}).get(key) for key in ("run", "agent", "version", "agent_digest")]
            if (
                not [name, agent, version, run.agent_digest]
                == [run.id, run.agent, run.caseset, run.agent_digest]
                == said
            ):
                found.add("run", f"run {name}", "Its id, agent or version is not the one in the log.")
            elif begun[name].get("digest", run_digest(store, name)) != run_digest(store, name):
                found.add("run", f"run {name}", "Its settings do not match their digest in the log.")
            else:
                _check_trials(store, run, entries, found)
    for (number,) in store.rows(select(TrialRow.run).distinct()):
        if number not in names:
            found.add("trial", f"the trials of run number {number}", "The store has no such run.")
    for number, asked, body in (
        store.rows(select(GradeRow.run, GradeRow.asked, GradeRow.body)) if store.has(GradeRow) else ()
    ):
        found.checked["grade"] += 1
        with found.reading("grade", where := f"the grade {asked} of run {names.get(number, f'number {number}')}"):
            Grade.model_validate_json(body)
            if number not in names:
                found.add("grade", where, "The store has no such run.")


def _check_trials(store: Store, run: Run, entries: Sequence[LogEntry], found: IntegrityFindings) -> None:
    try:
        members = casesets.members(store, run.caseset)
    except DamageError:
        members = {}  # which has been told of already
    planned = {case: members[case] for case in run.cases(members)}
    copies = {(injection, case) for injection, cases in run.planted.items() for case in cases}
    logged, tools, finished = logged_seals(entries, run.id), run.tools_digest, 0
    seals = [TrialsDigest(seal["revision"]) for seal in logged]
    for rows in stored_trials(store, run.id):
        is_finished = {}
        for row in sorted(rows, key=lambda row: row.revision):
            where = f"run {run.id}, case {row.case}{row.planted and ' with '}{row.planted}, repeat {row.repeat}"
            with found.reading("trial", where):
                for seal in seals:
                    seal.add(row)
                trial = Trial.model_validate_json(unpack(store, row.body))
                is_finished[row[:3]] = not trial.interrupted
                if (trial.agent_digest, trial.tools_digest) != (run.agent_digest, tools):
                    found.add("trial", where, "It is of another agent or other tools than its run.")
                for fault in _misfits(row, trial, run, planned, copies) if members else ():
                    found.add("trial", where, fault)
        found.checked["trial"] += len({row[:3] for row in rows})
        finished += sum(is_finished.values())
    for then, now in zip(logged, (seal.as_json() for seal in seals), strict=True):
        if now != then:
            lost = then["rows"] - now["rows"]
            how = f"{count(lost, 'record')} of them removed" if lost > 0 else "a record of them changed or added"
            found.add("trial", f"the trials of run {run.id}", f"They do not match their digest in the log, with {how}.")
            return
    if (lacking := (len(planned) + sum(case in planned for _, case in copies)) * run.repeats - finished) > 0:
        found.notes.append(f"Run {run.id} has {count(lacking, 'trial')} to go. It is still going, or was cut short.")


def _misfits(
    row: StoredTrial, trial: Trial, run: Run, planned: Mapping[str, Member], copies: set[tuple[str, str]]
) -> Iterator[str]:
    if (trial.case, trial.planted or "", trial.repeat) != row[:3]:
        yield "It holds another trial."
    elif row.case not in planned or row.repeat > run.repeats or (row.planted and (row.planted, row.case) not in copies):
        yield "Its run has no such trial."
    elif not row.planted and trial.scene_digest != planned[row.case].scene:
        yield "It is of another scene than its run's version has."
