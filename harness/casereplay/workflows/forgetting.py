"""`forget` and `purge`, which erase records and leave a receipt, and `log --verify`."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from casereplay.model.base import Frozen, Json
from casereplay.model.errors import InputError, nearest, several
from casereplay.model.words import count, listed, quoted
from casereplay.store import casesets, chain, erasing, incidents, log, runs
from casereplay.store.database import Store, make_private_folder
from casereplay.study.load import StudyFile
from casereplay.workflows.outputs import write_new
from casereplay.workflows.remains import Neighbours, export_files, neighbours
from casereplay.workflows.sweeping import Swept, find_files, sweep
from casereplay.workflows.workspace import Study


class Receipt(Frozen):
    """What was erased, and where the same records may remain. It holds ids and paths, and nothing of a case."""

    kind: Literal["forget", "purge"]
    cases: tuple[str, ...]
    """Empty for a purge, which takes all."""
    versions: tuple[int, ...]
    runs: tuple[str, ...]
    files: Swept
    neighbours: Neighbours | None
    """None for a purge, which leaves no scene, and where the study is not there to give its links."""
    exports: tuple[str, ...] | None
    """The study's sources. None where the study is not there."""
    exported: tuple[str, ...]
    """Reports and workbooks that were written outside the store."""
    copies: tuple[str, ...] = ()
    """Of the store, from before a migration. They are removed."""
    at: AwareDatetime | None = None
    """None in a dry run, as are the rest."""
    who: str | None = None
    head: str | None = None
    path: Path | None = None


def forget(study: Study, *cases: str, dry_run: bool = False) -> Receipt:
    """Erases the cases' content for good, and keeps them out of later builds. It is safe to repeat."""
    ids = sorted(set(cases))
    with study.open_store() as store:
        _check_ids(study, store, ids)
        return _carry_out(study, store, lambda: _plan_forgetting(study, store, ids), dry_run=dry_run)


def purge(study: Study, *, dry_run: bool = False) -> Receipt:
    """Erases every record for good. The log and the receipts stay, and so does the bar on forgotten cases."""
    with study.open_store() as store:
        if not (casesets.last_version(store) or incidents.revisions(store)):
            raise InputError(f"{store.name} holds no records.", "Check --study and --store.")
        return _carry_out(study, store, lambda: _plan_purge(study, store), dry_run=dry_run)


def verify_log(study: Study, *, head: str | None = None) -> chain.LogCheck:
    """Finds entries that were edited, removed or moved. Given an earlier `head`, it finds a cut-off end too."""
    with study.open_any_store() as store:
        return chain.check(store, head)


def _check_ids(study: Study, store: Store, ids: Sequence[str]) -> None:
    if not ids:
        raise InputError("`forget` needs the id of a case.", "`casereplay cases` lists them.")
    known = {member.case for member in erasing.every_member(store)} | casesets.forgotten(store)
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


def _plan_forgetting(study: Study, store: Store, ids: Sequence[str]) -> Receipt:
    versions = erasing.versions_with(store, ids)
    # A run is scored on later versions too, so only one that began after the cases had left is clear of them.
    clear = {run.id for run in runs.runs(store) if run.caseset > max(versions, default=0)}
    affected = [run for run in _logged_runs(store) if run not in clear]
    file = _if_readable(study)
    return Receipt(
        kind="forget",
        cases=tuple(ids),
        versions=tuple(sorted(versions)),
        runs=tuple(affected),
        files=find_files(study.outputs, affected, min(versions, default=0), ids),
        neighbours=neighbours(store, file, ids) if file else None,
        exports=export_files(file) if file else None,
        exported=_exported(store, clear),
        copies=tuple(store.copies()),
    )


def _plan_purge(study: Study, store: Store) -> Receipt:
    file, affected = _if_readable(study), _logged_runs(store)
    return Receipt(
        kind="purge",
        cases=(),
        versions=tuple(range(1, casesets.last_version(store) + 1)),
        runs=tuple(affected),
        files=find_files(study.outputs, affected, 0, None),
        neighbours=None,
        exports=export_files(file) if file else None,
        exported=_exported(store, set()),
        copies=tuple(store.copies()),
    )


def _if_readable(study: Study) -> StudyFile | None:
    """Erasure must not wait for a study that is gone or broken."""
    with suppress(InputError):
        return study.load()
    return None


def _logged_runs(store: Store) -> list[str]:
    """The log knows purged runs too, whose files may still be on a teammate's machine."""
    logged = {entry.details["run"] for entry in log.entries(store) if entry.kind == "run"}
    return sorted(logged | {run.id for run in runs.runs(store)})


def _exported(store: Store, clear: set[str]) -> tuple[str, ...]:
    written = (entry.details for entry in log.entries(store) if entry.kind == "export")
    return tuple(sorted({str(one["path"]) for one in written if one.get("run") not in clear}))


def _carry_out(study: Study, store: Store, plan: Callable[[], Receipt], *, dry_run: bool) -> Receipt:
    if dry_run:
        return plan()
    with store.writing():
        for run in runs.runs(store):
            with store.holding(run.id):  # refuses while a run is going
                pass
        receipt = plan()
        # Files first: if one cannot be removed, the log does not say that it was.
        sweep(receipt.files, receipt.cases)
        entry = _erase(store, receipt)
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


def _erase(store: Store, receipt: Receipt) -> log.LogEntry:
    """The entry is written first, which seals those of an older store before any of them is changed."""
    cases, is_purge = set(receipt.cases), receipt.kind == "purge"
    quoting = erasing.quoting_entries(
        store, lambda about: is_purge or (about["case"] in cases if "case" in about else about["run"] in receipt.runs)
    )
    details: dict[str, Json] = receipt.model_dump(mode="json", include={"cases", "versions", "runs"})
    details |= {"version": casesets.last_version(store), "log_entries": quoting}
    forgot = f"Forgot {count(len(cases), 'case')}: {listed(receipt.cases)}"
    entry = log.record(store, receipt.kind, "Purged all records" if is_purge else forgot, details)
    if is_purge:
        erasing.erase_all(store, quoting)
    else:
        erasing.erase_cases(store, cases, quoting)
    return entry
