"""`build`: from the exports to a sealed case set version."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from casereplay.answers.rulings import Ruling, Rulings
from casereplay.model.base import Digest, Frozen, digest, digest_of
from casereplay.model.errors import several
from casereplay.model.leaks import AcceptedLeak, Leak
from casereplay.model.run import CaseSet, Census, Progress, silent
from casereplay.model.scene import Layout
from casereplay.model.tools import decidable
from casereplay.model.words import count, listed, quoted
from casereplay.sandbox.check import check_tools
from casereplay.scoring.rulebook import Reads, check_rules
from casereplay.store import casesets, log
from casereplay.store.casesets import Draft
from casereplay.store.database import Store
from casereplay.study.load import StudyFile, fold, source_files
from casereplay.study.settings import Changes, Query, SourceSettings
from casereplay.workflows.workspace import Study

if TYPE_CHECKING:
    from casereplay.records.past import Past


class Build(Frozen):
    version: int
    digest: Digest
    cases: int
    open: int
    excluded: int
    exclusions: dict[str, int]
    outcomes: dict[str, int]
    new: bool
    """False if the latest version already had this content."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Prepared:
    """A study whose exports have been read and whose SQL has been checked. Nothing is stored yet."""

    study: StudyFile
    content: Draft | CaseSet
    census: Census
    fingerprint: Digest
    known_rulings: int
    new_rulings: Sequence[Ruling]
    written: frozenset[str]
    reads: Reads

    def case_ids(self, store: Store) -> list[str]:
        if isinstance(self.content, CaseSet):
            return list(casesets.members(store, self.content.version))
        return sorted(member.case for member in self.content.members)

    def without_leaks(self) -> "Prepared":
        if leaks := sift(self.census.leaks, self.study)[0]:
            found = [f"{self.study.place.file}: a certain leak in {leak} {leak.mend}" for leak in leaks]
            accept = "`audit: {accept: [{where: TABLE.COLUMN, reason: WHY, by: NAME}]}`"
            raise several(found, f"Mend the study, or answer for it with {accept}. `casereplay audit` says more.")
        return self

    def warnings(self) -> Iterator[str]:
        yield from self.census.warnings
        tools = self.study.settings.tools
        yield from _whole_divisions(self.study, self.census.layout)
        if not self.census.outcomes:
            yield "No case is closed and kept. Check `cases.outcome` and `cases.exclude`."
        if tools and (beyond := [quoted(label) for label in self.census.outcomes if not decidable(tools, label)]):
            yield f"No tool decides {listed(beyond)}, so no agent can pass such cases. Check `map` and `decides`."


def build(study: Study, *, progress: Progress = silent) -> Build:
    """Seals a case set version. The same content gives the same digest and no new version."""
    with study.open_store() as store:
        prepared = prepare(study.load(), store, progress)
        caseset, is_new = commit(prepared, store)
    census = caseset.census
    leaks, _ = sift(census.leaks, prepared.study)
    return Build(
        version=caseset.version,
        digest=caseset.digest,
        cases=caseset.cases,
        open=census.open,
        excluded=sum(census.exclusions.values()),
        exclusions=census.exclusions,
        outcomes=census.outcomes,
        new=is_new,
        warnings=(*prepared.warnings(), *(f"A certain leak stops any run. {leak}" for leak in leaks)),
    )


def stored_rulings(store: Store, after_version: int | None = None) -> Rulings:
    return Rulings(map(Ruling.model_validate_json, casesets.rulings(store, after_version)))


def sift(leaks: Iterable[Leak], study: StudyFile) -> tuple[tuple[Leak, ...], tuple[AcceptedLeak, ...]]:
    """Those that stand, and those that the study accepts."""
    accepts = {fold(one.where): one for one in study.settings.audit.accept}
    paired = [(leak, accepts.get(fold(leak.where))) for leak in leaks]
    accepted = (AcceptedLeak(**dict(leak), reason=one.reason, by=one.by) for leak, one in paired if one)
    return tuple(leak for leak, one in paired if not one), tuple(accepted)


def prepare(
    study: StudyFile, store: Store, progress: Progress, new_rulings: Sequence[Ruling] = (), past: "Past | None" = None
) -> Prepared:
    """`past` is for a caller that has already read the exports."""
    known = stored_rulings(store).all
    rulings = Rulings([*known, *new_rulings])
    fingerprint = _fingerprint(study, rulings)
    last = None if past else casesets.built_from(store, fingerprint)
    content: Draft | CaseSet
    if last and _still_holds(last.census, study):
        content, census = last, last.census
    else:
        # polars is slow to import, and not needed otherwise.
        from casereplay.curation.curate import curate
        from casereplay.leaks.checks import certain_leaks
        from casereplay.records.past import rebuild

        # Exports that were read before their fingerprint was taken may have changed in between.
        fingerprint = "" if past else fingerprint
        past = past or rebuild(study, progress)
        content, census = curate(past, rulings, progress)
        census = census.model_copy(update={"leaks": tuple(certain_leaks(past))})
    settings = study.settings
    written = check_tools(settings.tools, census.layout, study.place / "tools")
    reads = check_rules(settings.rules, settings.tools, census.layout, study.place / "rules")
    return Prepared(study, content, census, fingerprint, len(known), new_rulings, written, reads)


def commit(prepared: Prepared, store: Store) -> tuple[CaseSet, bool]:
    """Stores the new rulings and the version that they make, together or not at all."""
    if isinstance(prepared.content, CaseSet):
        return prepared.content, False
    with store.writing():
        casesets.append_rulings(store, [ruling.canonical() for ruling in prepared.new_rulings], prepared.known_rulings)
        for ruling in prepared.new_rulings:
            log.record(store, "ruling", f"{ruling.case}: {ruling}", ruling.model_dump(mode="json"))
        caseset, is_new = casesets.seal(store, prepared.content, prepared.census, prepared.fingerprint)
        if is_new:
            summary = f"Sealed case set version {caseset.version}, with {count(caseset.cases, 'case')}"
            log.record(store, "version", summary, caseset.model_dump(mode="json", exclude={"census"}))
    return caseset, is_new


def _whole_divisions(study: StudyFile, layout: Layout) -> Iterator[str]:
    """A column of amounts that all happen to be whole is read as integers, and SQLite gives 25 / 2 as 12."""
    settings = study.settings
    texts = [sql for t in settings.tools.values() for sql in (t.read, t.effect)]
    texts += [rule.broken_when for rule in settings.rules.values()]
    divided = {name.lower() for sql in texts for name in re.findall(r"(\w+)[\")\s]*/\s*(?!\s|\d+\.|\*)", sql or "")}
    for table, columns in {"request": layout.request, **layout.tables}.items():
        for name in (name for name, kind in columns.items() if kind == "integer" and name.lower() in divided):
            yield f"{table}.{name} holds whole numbers, so SQL that divides it drops the remainder. Write {name} * 1.0."


def _fingerprint(study: StudyFile, rulings: Rulings) -> Digest:
    """Covers all that a build reads but documents, by content and never by a file's date. Empty matches nothing."""
    settings = study.settings
    parts: list[SourceSettings] = [settings.cases, *settings.tables.values()]
    parts += [table.history.log for table in settings.tables.values() if isinstance(table.history, Changes)]
    names = {name for part in parts if isinstance(part.source, str) for name in source_files(study.folder, part.source)}
    files = {name: _file_digest(study.folder / name) for name in names}
    if any(isinstance(part.source, Query) for part in parts):
        return ""  # only asking it would show whether a database has changed
    shape = [settings.timezone, list(settings.tables), [part.canonical() for part in parts]]
    return digest_of([_own_code(), shape, files, [ruling.canonical() for ruling in rulings.all]])


def _still_holds(census: Census, study: StudyFile) -> bool:
    return all(_file_digest(study.folder / name) == content for name, content in census.documents.items())


def _file_digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None  # reading it says what is wrong


@cache
def _own_code() -> list[str]:
    """An upgrade may read the same exports better, so it must not be served the older build."""
    source = b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [digest(source), version("polars"), version("tzdata")]
