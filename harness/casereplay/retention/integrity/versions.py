"""Checks the case set versions, the blobs that they are made of, and the rulings behind them."""

import json
from collections.abc import Sequence
from contextlib import suppress

from sqlmodel import col, select

from casereplay.answers.rulings import Ruling
from casereplay.model.base import Digest, digest, digest_of
from casereplay.model.run import Census
from casereplay.model.words import listed, quoted
from casereplay.retention.integrity.findings import IntegrityFindings
from casereplay.store import casesets
from casereplay.store.backend import DamageError
from casereplay.store.casesets import Member, pages
from casereplay.store.database import Store, unpack
from casereplay.store.log import LogEntry
from casereplay.store.tables import BlobRow, BuildRow, CaseSetRow, MemberRow, RulingRow

_BLOBS_AT_ONCE = 100


def since_purge(entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
    return entries[max((n + 1 for n, entry in enumerate(entries) if entry.kind == "purge"), default=0) :]


def check_versions(store: Store, entries: Sequence[LogEntry], found: IntegrityFindings) -> None:
    logged = {entry.details["version"]: entry.details["digest"] for entry in entries if entry.kind == "version"}
    purged = max((entry.details["version"] for entry in entries if entry.kind == "purge"), default=0)
    stored = store.rows(select(CaseSetRow.version, CaseSetRow.digest, CaseSetRow.cases, CaseSetRow.rulings))
    built = {version for (version,) in store.rows(select(BuildRow.version))}
    referred = {*logged, *built, *(version for (version,) in store.rows(select(MemberRow.version).distinct()))}
    for version in sorted(referred - {version for version, *_ in stored}):
        found.add("version", f"version {version}", "It is missing.")
    gone, rulings, everyone = casesets.forgotten(store), len(casesets.rulings(store)), set[Member]()
    for version, name, cases, rulings_then in sorted(stored):
        found.checked["version"] += 1
        where = f"version {version}"
        if logged.get(version) != name:
            found.add("version", where, "Its digest is not the one in the log.")
        if version <= purged:
            continue
        query = select(MemberRow.case_id, MemberRow.scene, MemberRow.answer).where(MemberRow.version == version)
        with found.reading("version", where):
            members = sorted(map(Member._make, store.rows(query)))
            if (digest_of(members), len(members)) != (name, cases):
                found.add("version", where, f"Its list of {len(members):,} cases does not match its digest and count.")
            everyone.update(member for member in members if member.case not in gone)
            if version not in built:
                found.add("version", where, "The record of its build is missing.")
            if rulings_then > rulings:
                found.add("version", where, f"It rests on {rulings_then:,} rulings, and the store has {rulings:,}.")
    for (number,) in store.rows(select(BuildRow.id)):
        for version, census in store.rows(select(BuildRow.version, BuildRow.census).where(BuildRow.id == number)):
            with found.reading("version", f"a build of version {version}"):
                Census.model_validate_json(census)
    barred = {case for entry in entries if entry.kind == "forget" for case in entry.details["cases"]}
    for case in sorted(gone ^ barred):
        problem = (
            "It is barred, and the log does not say so." if case in gone else "It was forgotten, but is not barred."
        )
        found.add("version", f"case {quoted(case)}", problem)
    _check_blobs(store, sorted(everyone), found)


def _check_blobs(store: Store, members: Sequence[Member], found: IntegrityFindings) -> None:
    """Each is read once. One that is damaged or missing is named with the cases that need it."""
    is_whole: dict[Digest, bool] = {}

    def read(names: Sequence[Digest]) -> dict[Digest, bytes]:
        whole = {}
        for page in pages(names, _BLOBS_AT_ONCE):
            for name, data in store.rows(select(BlobRow.digest, BlobRow.data).where(col(BlobRow.digest).in_(page))):
                is_whole[name] = False
                with suppress(DamageError):
                    is_whole[name] = digest(content := unpack(store, data)) == name
                if is_whole[name] and name in scenes:
                    whole[name] = content
        return whole

    needed_by: dict[Digest, tuple[str, dict[str, None]]] = {}
    for page in pages(members):
        scenes = {member.scene for member in page}
        texts, needs = read(sorted(scenes)), []
        for case, scene, answer in page:
            tables = json.loads(texts[scene])["tables"] if scene in texts else {}
            needs += [(case, "scene", scene), (case, "answer key", answer)]
            needs += [(case, f"table {table}", chunk) for table, chunk in tables.items()]
        read(sorted({name for _, _, name in needs if name not in is_whole}))
        for case, what, name in needs:
            if not is_whole.get(name):
                needed_by.setdefault(name, (what, {}))[1][case] = None
    scenes = set()
    read([name for (name,) in store.rows(select(BlobRow.digest)) if name not in is_whole])
    found.checked["blob"] += len(is_whole)
    for name in dict.fromkeys([*needed_by, *(name for name, whole in is_whole.items() if not whole)]):
        what, cases = needed_by.get(name, ("", {}))
        where = f"the {what} of {listed(cases, most=5)} ({name})" if cases else str(name)
        found.add("blob", where, "It does not match its digest." if name in is_whole else "It is missing.")


def check_rulings(store: Store, entries: Sequence[LogEntry], found: IntegrityFindings) -> None:
    """Each is in the log too, in the same order, where the chain covers it."""
    logged = [Ruling.model_validate(entry.details) for entry in since_purge(entries) if entry.kind == "ruling"]
    stored = dict(map(tuple, store.rows(select(RulingRow.id, RulingRow.body))))
    found.checked["ruling"] += len(stored)
    for number in sorted({*stored, *range(1, len(logged) + 1)}):
        made = logged[number - 1] if 0 < number <= len(logged) else None
        where = f"ruling {number}" + (f", on {made.case}" if made else "")
        with found.reading("ruling", where):
            if number not in stored:
                found.add("ruling", where, "It is missing.")
            elif Ruling.model_validate_json(stored[number]) != made:
                found.add("ruling", where, "It is not the one in the log." if made else "The log does not have it.")
