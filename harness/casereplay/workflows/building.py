"""`build`: from the exports to a sealed case set version."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from casereplay.answers.rulings import Ruling, Rulings
from casereplay.model.base import Digest, Frozen, digest, digest_of
from casereplay.model.run import CaseSet, Census, Progress, silent
from casereplay.model.tools import decidable
from casereplay.model.words import count, listed, quoted
from casereplay.sandbox.check import check_tools
from casereplay.scoring.rulebook import Reads, check_rules
from casereplay.store import casesets, log
from casereplay.store.casesets import Draft
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.workflows.workspace import Study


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

    def warnings(self) -> Iterator[str]:
        yield from self.census.warnings
        tools = self.study.settings.tools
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
    return Build(
        version=caseset.version,
        digest=caseset.digest,
        cases=caseset.cases,
        open=census.open,
        excluded=sum(census.exclusions.values()),
        exclusions=census.exclusions,
        outcomes=census.outcomes,
        new=is_new,
        warnings=tuple(prepared.warnings()),
    )


def stored_rulings(store: Store, after_version: int | None = None) -> Rulings:
    return Rulings(map(Ruling.model_validate_json, casesets.rulings(store, after_version)))


def prepare(study: StudyFile, store: Store, progress: Progress, new_rulings: Sequence[Ruling] = ()) -> Prepared:
    known = stored_rulings(store).all
    rulings = Rulings([*known, *new_rulings])
    fingerprint = _fingerprint(study, rulings)
    content: Draft | CaseSet
    if unchanged := casesets.built_from(store, fingerprint):
        content, census = unchanged, unchanged.census
    else:
        from casereplay.curation.curate import curate  # polars is slow to import, and not needed otherwise

        content, census = curate(study, rulings, progress)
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


def _fingerprint(study: StudyFile, rulings: Rulings) -> Digest:
    """Covers all that a build reads, by content and never by a file's date."""
    settings = study.settings
    parts = [settings.cases, *settings.tables.values()]
    files = [_file_digest(study.folder / name) for name in sorted({part.source for part in parts})]
    shape = [settings.timezone, list(settings.tables), [part.canonical() for part in parts]]
    return digest_of([_own_code(), shape, files, [ruling.canonical() for ruling in rulings.all]])


def _file_digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None  # reading it says what is wrong


@cache
def _own_code() -> list[str]:
    """An upgrade may read the same exports better, so it must not be served the older build."""
    source = b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [digest(source), version("polars"), version("tzdata")]
