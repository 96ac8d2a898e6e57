"""`forget` and `purge`, which erase records and leave a receipt, and `log --verify`."""

import os
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from casereplay.bundles.own_files import OwnFile, kind_of_file
from casereplay.case_sets.fingerprint import file_digest
from casereplay.case_sets.linked_cases import LinkedCases, export_files, neighbours
from casereplay.case_sets.workspace import Study
from casereplay.case_sets.written_files import WrittenFile, written_files
from casereplay.model.base import Digest, Frozen, Json, digest
from casereplay.model.errors import InputError, nearest, several
from casereplay.model.words import count, listed, quoted
from casereplay.retention.case_incidents import incidents_of, stored_revisions
from casereplay.retention.outside_files import NEW_RULINGS, FileSearch, NotReached, find_outside_files
from casereplay.retention.run_files import RemovedFiles, find_files, has_new_rulings, sweep
from casereplay.runs.incident_files import as_file
from casereplay.runs.incident_repository import as_exported
from casereplay.store import casesets, chain, erasure, incidents, log, runs
from casereplay.store.address import POSTGRES_URL
from casereplay.store.database import Store, make_private_folder
from casereplay.study.load import StudyFile
from casereplay.system.output_files import write_new

_UNREDACTED = "It is not redacted, and may be a session of the same customer. `casereplay incident forget` erases it."
_NOT_OURS = "casereplay did not write it, or cannot read it."
_WRITE_AHEAD_LOG = NotReached(
    name="PostgreSQL's write-ahead log",
    why="It keeps erased rows until the server reuses its files, and so may its archives and replicas.",
)


class ErasureReceipt(Frozen):
    """What was erased, and where the same records may remain. It holds ids and paths, and nothing of a case."""

    kind: Literal["forget", "purge"]
    cases: tuple[str, ...]
    """Empty for a purge, which takes all."""
    versions: tuple[int, ...]
    runs: tuple[str, ...]
    files: RemovedFiles
    neighbours: LinkedCases | None
    """None for a purge, which leaves no scene, and where the study is not there to give its links."""
    exports: tuple[str, ...] | None
    """The study's sources. None where the study is not there."""
    exported: tuple[str, ...]
    """The files outside `runs/` that were left. `not_reached` says why."""
    copies: tuple[str, ...] = ()
    """Of the store, from before a migration. They are removed."""
    incidents: tuple[str, ...] = ()
    """The tickets of the incidents that are erased."""
    not_reached: tuple[NotReached, ...] = ()
    """Each file and incident that may hold the records and was left, with the reason."""
    at: AwareDatetime | None = None
    """None in a dry run, as are the rest."""
    who: str | None = None
    head: str | None = None
    path: Path | None = None


def forget(study: Study, *cases: str, dry_run: bool = False) -> ErasureReceipt:
    """Erases the cases' content for good, and keeps them out of later builds. It is safe to repeat."""
    ids = sorted(set(cases))
    with study.open_store() as store:
        _check_ids(study, store, ids)
        return _carry_out(study, store, lambda: _plan_forgetting(study, store, ids), dry_run=dry_run)


def purge(study: Study, *, dry_run: bool = False) -> ErasureReceipt:
    """Erases every record for good. The log and the receipts stay, and so does the bar on forgotten cases."""
    with study.open_store() as store:
        if not log.entries(store):
            raise InputError(f"{store.name} holds no records.", "Check --study and --store.")
        return _carry_out(study, store, lambda: _plan_purge(study, store), dry_run=dry_run)


def verify_log(study: Study, *, head: str | None = None) -> chain.LogCheck:
    """Finds entries that were edited, removed or moved. Given an earlier `head`, it finds a cut-off end too."""
    with study.open_any_store() as store:
        return chain.check(store, head)


def _check_ids(study: Study, store: Store, ids: Sequence[str]) -> None:
    if not ids:
        raise InputError("`forget` needs the id of a case.", "`casereplay cases` lists them.")
    known = {member.case for member in erasure.every_member(store)} | casesets.forgotten(store)
    if not known.issuperset(ids):
        known |= _exported_ids(study)  # one that is open, or was not drawn, must be barred all the same
    if unknown := [case for case in ids if case not in known]:
        faults = [f"No version has a case {quoted(case)}. {nearest(case, sorted(known))}" for case in unknown[:10]]
        raise several(faults, "Nothing was erased.", len(unknown))


def _exported_ids(study: Study) -> set[str]:
    from casereplay.records.cases import open_case_source  # brings in polars
    from casereplay.records.exports import Exports

    with suppress(InputError):
        file = study.load()
        source = open_case_source(Exports(file.folder, file.settings.timezone), file.settings, file.place)
        return set(source[file.settings.cases.id].cells.drop_nulls())
    return set()


def _plan_forgetting(study: Study, store: Store, ids: Sequence[str]) -> ErasureReceipt:
    versions = erasure.versions_with(store, ids)
    since = min(versions, default=0)
    # A run is scored on later versions too, so only one that began after the cases had left is clear of them.
    clear = {run.id for run in runs.runs(store) if run.caseset > max(versions, default=0)}
    is_new = not casesets.forgotten(store).issuperset(ids)
    if is_new and any(census.leaks for census in casesets.censuses(store)):
        # A report quotes an example of each accepted leak, which may come from any case in the exports.
        since = 0
        clear = set()
    affected = [run for run in _logged_runs(store) if run not in clear]
    tickets = incidents_of(store, ids)
    file = _if_readable(study)
    receipt = ErasureReceipt(
        kind="forget",
        cases=tuple(ids),
        versions=tuple(sorted(versions)),
        runs=tuple(affected),
        incidents=tuple(ticket for ticket in tickets if ticket in incidents.revisions(store)),
        files=find_files(study.outputs, affected, since, ids, _imported_rows(store)),
        neighbours=neighbours(store, file, ids) if file else None,
        exports=export_files(file) if file else None,
        exported=(),
        copies=tuple(store.copies()),
        not_reached=tuple(_unredacted_incidents(store, tickets)),
    )
    return _with_outside_files(study, store, receipt, tickets)


def _plan_purge(study: Study, store: Store) -> ErasureReceipt:
    file = _if_readable(study)
    affected = _logged_runs(store)
    receipt = ErasureReceipt(
        kind="purge",
        cases=(),
        versions=tuple(range(1, casesets.last_version(store) + 1)),
        runs=tuple(affected),
        incidents=tuple(incidents.revisions(store)),
        files=find_files(study.outputs, affected, 0, None, _imported_rows(store)),
        neighbours=None,
        exports=export_files(file) if file else None,
        exported=(),
        copies=tuple(store.copies()),
    )
    return _with_outside_files(study, store, receipt, receipt.incidents)


def _imported_rows(store: Store) -> set[Digest]:
    """The log has them though the rulings themselves have been purged."""
    return {entry.details["entry"] for entry in log.entries(store) if entry.kind == "ruling"}


def _unredacted_incidents(store: Store, erased: Collection[str]) -> Iterator[NotReached]:
    """Nothing says whose session a recording is, so any that is not redacted may be the same customer's."""
    for ticket in incidents.revisions(store):
        latest = next(stored_revisions(store, ticket), None)
        if ticket not in erased and not (latest and latest.is_shareable):
            yield NotReached(name=f"the incident {ticket}", why=_UNREDACTED)


def _with_outside_files(
    study: Study, store: Store, receipt: ErasureReceipt, tickets: Collection[str]
) -> ErasureReceipt:
    """Adds to a plan the files that are not under `runs/`, and the reason for each file that is left."""
    search = _file_search(store, receipt, tickets)
    removed, left = find_outside_files(study, search)
    stored = receipt.files
    left_in_runs = [path for path in stored.left if path not in removed]
    reasons = {one.name: one for one in left if Path(one.name) not in stored.removed}
    for path in left_in_runs:
        is_filled = kind_of_file(path) is OwnFile.WORKBOOK and has_new_rulings(path, search.imported)
        reasons.setdefault(str(path), NotReached(name=str(path), why=NEW_RULINGS if is_filled else _NOT_OURS))
    files = {"removed": tuple(dict.fromkeys([*stored.removed, *removed])), "left": tuple(left_in_runs)}
    on_server = [_WRITE_AHEAD_LOG] if POSTGRES_URL.match(store.name) else []
    change = {
        "files": stored.model_copy(update=files),
        "exported": tuple(name for name in reasons if Path(name) not in left_in_runs),
        "not_reached": (*receipt.not_reached, *reasons.values(), *on_server),
    }
    return receipt.model_copy(update=change)


def _file_search(store: Store, receipt: ErasureReceipt, tickets: Collection[str]) -> FileSearch:
    entries = log.entries(store)
    affected, unaffected = _sort_written_files(entries, receipt, tickets)
    sealed = (entry.details for entry in entries if entry.kind == "version")
    versions = [version["digest"] for version in sealed if version["version"] in receipt.versions]
    stored = (file_digest(path) for path in receipt.files.removed if path not in receipt.files.filled_in)
    exported = (digest(as_file(as_exported(one))) for ticket in tickets for one in stored_revisions(store, ticket))
    return FileSearch(
        cases=receipt.cases or None,
        tickets=tickets,
        marks=[*receipt.runs, *versions],
        affected=affected,
        unaffected=unaffected,
        written=written_files(entries),
        digests={*filter(None, stored), *exported},
        imported=_imported_rows(store),
    )


def _sort_written_files(
    entries: Sequence[log.LogEntry], receipt: ErasureReceipt, tickets: Collection[str]
) -> tuple[list[WrittenFile], list[WrittenFile]]:
    """Returns the recorded files that may hold the erased records, and those that cannot."""
    cases = set(receipt.cases)
    affected = []
    unaffected = []
    for position, entry in enumerate(entries):
        for file in written_files([entry]):
            is_named = file.run in receipt.runs or file.incident in tickets or not cases.isdisjoint(file.cases)
            if receipt.kind == "forget" and (not is_named or _is_after_forgetting(file, cases, entries[:position])):
                unaffected.append(file)
            elif os.path.lexists(file.path) or not _was_removed(file, entries[position:]):
                affected.append(file)
    return affected, unaffected


def _is_after_forgetting(file: WrittenFile, cases: set[str], earlier: Sequence[log.LogEntry]) -> bool:
    """Whether a report was written from a version that was built once all these cases had been forgotten."""
    receipts = [entry.details for entry in earlier if entry.kind == "forget"]
    forgotten = {case for one in receipts if one["version"] < file.version for case in one["cases"]}
    return file.run is not None and cases <= forgotten


def _was_removed(file: WrittenFile, later: Sequence[log.LogEntry]) -> bool:
    return any(file.digest in entry.details.get("files", ()) for entry in later if entry.kind in ("forget", "purge"))


def _if_readable(study: Study) -> StudyFile | None:
    """Erasure must not wait for a study that is gone or broken."""
    with suppress(InputError):
        return study.load()
    return None


def _logged_runs(store: Store) -> list[str]:
    """The log knows purged runs too, whose files may still be on a teammate's machine."""
    logged = {entry.details["run"] for entry in log.entries(store) if entry.kind == "run"}
    return sorted(logged | {run.id for run in runs.runs(store)})


def _carry_out(study: Study, store: Store, plan: Callable[[], ErasureReceipt], *, dry_run: bool) -> ErasureReceipt:
    if dry_run:
        return plan()
    with store.writing():
        for run in runs.runs(store):
            with store.holding(run.id):  # refuses while a run is going
                pass
        receipt = plan()
        removed = {content for path in receipt.files.removed if (content := file_digest(path))}
        # Files first: if one cannot be removed, the log does not say that it was.
        sweep(receipt.files, receipt.cases)
        entry = _erase(store, receipt, removed)
        head = log.head(store)
    try:
        store.compact()
    except InputError as fault:
        problem = f"The records are deleted, but may linger in the database's free space. {fault}"
        raise InputError(problem, "Then run the same command again, to finish.") from None
    make_private_folder(study.outputs)
    path = study.outputs / "receipts" / f"{entry.at:%Y%m%d-%H%M%S}-{receipt.kind}-{secrets.token_hex(2)}.json"
    receipt = receipt.model_copy(update={"at": entry.at, "who": entry.who, "head": head, "path": path})
    write_new(path, f"{receipt.model_dump_json(indent=2)}\n".encode())
    return receipt


def _erase(store: Store, receipt: ErasureReceipt, removed: Collection[Digest]) -> log.LogEntry:
    """The entry is written first, which seals those of an older store before any of them is changed.

    `removed` has the digests of the files that were removed, so that a later erasure does not report them missing.
    """
    cases, is_purge = set(receipt.cases), receipt.kind == "purge"
    quoting = erasure.quoting_entries(
        store, lambda about: is_purge or (about["case"] in cases if "case" in about else about["run"] in receipt.runs)
    )
    details: dict[str, Json] = receipt.model_dump(mode="json", include={"cases", "versions", "runs"})
    details |= {"version": casesets.last_version(store), "log_entries": quoting}
    details["files"] = sorted(removed)
    tickets = {} if is_purge else incidents_of(store, cases)
    for ticket in sorted(tickets.keys() & receipt.incidents):
        log.record(store, "incident", f"Forgot incident {ticket}", {"ticket": ticket, "case": tickets[ticket]})
        erasure.erase_incident(store, ticket)
    forgot = f"Forgot {count(len(cases), 'case')}: {listed(receipt.cases)}"
    entry = log.record(store, receipt.kind, "Purged all records" if is_purge else forgot, details)
    if is_purge:
        erasure.erase_all(store, quoting)
    else:
        erasure.erase_cases(store, cases, quoting)
    return entry
