"""`build`: from the exports to a sealed case set version."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from casereplay.answers.rulings import Ruling, Rulings
from casereplay.case_sets.accepted_concerns import check_acceptances
from casereplay.case_sets.build_constraints import BuildConstraints
from casereplay.case_sets.carry_over import remembered, stored_rulings
from casereplay.case_sets.case_match import check_ruled_cases
from casereplay.case_sets.differences import VersionDifference, difference
from casereplay.case_sets.fingerprint import build_inputs, last_writes, same_documents
from casereplay.case_sets.static_tables import earlier_static_columns
from casereplay.case_sets.study_checks import check_rules
from casereplay.case_sets.study_warnings import cautions
from casereplay.case_sets.workspace import Study
from casereplay.model.base import Digest, Frozen, digest_of
from casereplay.model.concern import Concern
from casereplay.model.errors import InputError, several
from casereplay.model.leaks import AcceptedLeak, AuditFindings, Leak, LeakAcceptance
from casereplay.model.run import CaseSet, Census, Progress, silent
from casereplay.model.sample import Coverage
from casereplay.model.words import count
from casereplay.sandbox.check import check_tools
from casereplay.scoring.rulebook import Reads
from casereplay.store import casesets, log
from casereplay.store.casesets import UnsealedCaseSet
from casereplay.store.database import Store
from casereplay.study.load import StudyFile, fold

if TYPE_CHECKING:
    from casereplay.records.history import RebuiltHistory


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
    population: int | None = None
    """What a sample was drawn from."""
    coverage: dict[str, Coverage] = {}
    """For each of its outcomes and tags."""
    held_back: int = 0
    reopened: tuple[str, ...] = ()
    """The cases that have changed under their ruling."""
    why: str | None = None
    """How a new version differs from the one before, and which of the build's inputs changed."""


@dataclass(frozen=True)
class PreparedStudy:
    """A study whose exports have been read and whose SQL has been checked. Nothing is stored yet."""

    study: StudyFile
    content: UnsealedCaseSet | CaseSet
    census: Census
    fingerprint: Digest
    known_rulings: int
    new_rulings: Sequence[Ruling]
    written: frozenset[str]
    reads: Reads
    holds_unprotected: bool
    """The study now has `protect`, and the store has versions from before that."""
    difference: VersionDifference | None
    forgotten: frozenset[str]
    """The cases that had been forgotten when the exports were read."""
    has_exports: bool = True
    """False if a stored version stands in for exports that are gone."""
    concerns: tuple[Concern, ...] = ()
    """Reasons to doubt that a stored version fits the study. No acceptance answers for them."""

    def case_ids(self, store: Store) -> list[str]:
        if isinstance(self.content, CaseSet):
            return list(casesets.members(store, self.content.version))
        return sorted(member.case for member in self.content.members)

    def without_leaks(self) -> "PreparedStudy":
        if leaks := sift(self.census.leaks, self.study)[0]:
            found = [f"{self.study.place.file}: a certain leak in {leak} {leak.mend}" for leak in leaks]
            accept = "`audit: {accept: [{where: TABLE.COLUMN, reason: WHY, by: NAME}]}`"
            raise several(found, f"Mend the study, or answer for it with {accept}. `casereplay audit` says more.")
        return self

    def warnings(self) -> Iterator[str]:
        yield from cautions(self.study, self.census)
        if self.difference and self.difference.may_be_reread:
            yield self.difference.account
        if self.holds_unprotected:
            yield "Versions and runs from before `protect` still hold the real values. `casereplay purge` erases them."


def build(study: Study, *, progress: Progress = silent) -> Build:
    """Seals a case set version. The same content gives the same digest and no new version."""
    with study.open_store() as store:
        prepared = prepare(study.load(), store, progress)
        return built(prepared, *commit(prepared, store))


def built(prepared: PreparedStudy, caseset: CaseSet, is_new: bool) -> Build:
    census, sample = caseset.census, caseset.census.sample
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
        population=sample and sample.population,
        coverage=sample.outcomes
        | {f"tag {name}" if name in sample.outcomes else name: c for name, c in sample.tags.items()}
        if sample
        else {},
        held_back=len(census.held_back),
        reopened=tuple(census.reopened),
        why=prepared.difference.account if prepared.difference else None,
        warnings=(*prepared.warnings(), *(f"A certain leak stops any run. {leak}" for leak in leaks)),
    )


def sift(leaks: Iterable[Leak], study: StudyFile) -> tuple[tuple[Leak, ...], tuple[AcceptedLeak, ...]]:
    """Separates the leaks that stand from those that the study accepts, under `audit.accept` or as a concern."""
    accepts = {fold(entry.where): entry for entry in study.settings.audit.accept}
    for concern in study.settings.accept:
        kind, _, where = concern.concern.partition(":")
        if kind == "suspected-leak" and concern.reason.strip() and concern.by.strip():
            accepts.setdefault(fold(where), LeakAcceptance(where=where, reason=concern.reason, by=concern.by))
    standing = []
    accepted = []
    for leak in leaks:
        if entry := accepts.get(fold(leak.where)):
            accepted.append(AcceptedLeak(**dict(leak), reason=entry.reason, by=entry.by))
        else:
            standing.append(leak)
    return tuple(standing), tuple(accepted)


class ExportReader:
    """Reads a study's exports at most once, and only when they are needed.

    Its imports are inside the methods because polars is slow to import, and an unchanged study does not need it.
    """

    def __init__(self, study: StudyFile, store: Store, progress: Progress) -> None:
        self.forgotten = frozenset(casesets.forgotten(store))
        self._study = study
        self._progress = progress
        self._writes = last_writes(study)
        self.inputs = build_inputs(study)
        self.fingerprint = digest_of(self.inputs.canonical()) if self.inputs.exports else ""
        """An empty one matches no earlier build."""

    @cached_property
    def past(self) -> "RebuiltHistory":
        from casereplay.records.history import rebuild

        past = rebuild(self._study, self._progress, forgotten=self.forgotten)
        if last_writes(self._study) != self._writes:
            self.fingerprint = ""  # The bytes that were read may not be those that the fingerprint covers.
        return past

    @cached_property
    def findings(self) -> AuditFindings:
        from casereplay.leaks.checks import examine

        return examine(self.past, self._progress)


def prepare(
    study: StudyFile,
    store: Store,
    progress: Progress,
    new_rulings: Sequence[Ruling] = (),
    *,
    memory: BuildConstraints | None = None,
    reader: ExportReader | None = None,
    audited: bool = False,
) -> PreparedStudy:
    """Builds the case set, unless the last build had the same inputs. With `audited`, its census has the suspects."""
    known = stored_rulings(store).all
    rulings = Rulings([*known, *new_rulings])
    reader = reader or ExportReader(study, store, progress)
    memory = memory or remembered(store, study, rulings)
    last = casesets.built_from(store, _build_fingerprint(reader, memory))
    content: UnsealedCaseSet | CaseSet
    if last and same_documents(last.census, study) and not (audited and last.census.suspects is None):
        content = last
        census = last.census
    else:
        from casereplay.case_sets.assembly import curate
        from casereplay.leaks.checks import certain_leaks

        content, census = curate(reader.past, memory, progress)
        check_ruled_cases(store, content)
        census = census.model_copy(update={"leaks": tuple(certain_leaks(reader.past)), "inputs": reader.inputs})
        # A database has no fingerprint, so the cases that it gave stand in for one.
        exports = reader.fingerprint or digest_of([reader.inputs.canonical(), sorted(content.members)])
        inputs = digest_of([exports, census.documents])
        census = _with_earlier_audit(census, inputs, store)
        if audited and census.suspects is None:
            earlier = list(earlier_static_columns(store, content, census))
            census = _with_new_audit(census, inputs, reader.findings, earlier)
    written = check_tools(study.settings.tools, census.layout, study.place / "tools", study.settings.timezone)
    reads = check_rules(study, census.layout)
    mixed = census.protected and not all(earlier.protected for earlier in casesets.censuses(store))
    fingerprint = _build_fingerprint(reader, memory)
    changed = difference(store, content, census) if isinstance(content, UnsealedCaseSet) else None
    return PreparedStudy(
        study, content, census, fingerprint, len(known), new_rulings, written, reads, mixed, changed, reader.forgotten
    )


def prepare_audited(study: StudyFile, store: Store, progress: Progress) -> PreparedStudy:
    """Prepares a study for a command that gives a verdict. A certain leak stops the command."""
    prepared = prepare(study, store, progress, audited=True).without_leaks()
    check_acceptances(study, prepared.census, store)
    return prepared


def prepare_stored(study: StudyFile, store: Store, caseset: CaseSet) -> PreparedStudy:
    """Checks the study's SQL against a stored version. It reads no export, and leaves nothing to commit."""
    layout = caseset.census.layout
    return PreparedStudy(
        study=study,
        content=caseset,
        census=caseset.census,
        fingerprint="",
        known_rulings=len(casesets.rulings(store)),
        new_rulings=(),
        written=check_tools(study.settings.tools, layout, study.place / "tools", study.settings.timezone),
        reads=check_rules(study, layout),
        holds_unprotected=False,
        difference=None,
        forgotten=frozenset(casesets.forgotten(store)),
        has_exports=False,
    )


def _build_fingerprint(reader: ExportReader, memory: BuildConstraints) -> Digest:
    if not reader.fingerprint:
        return ""
    rulings = [ruling.canonical() for ruling in memory.rulings.all]
    return digest_of([reader.fingerprint, rulings, memory.digest()])


def _with_earlier_audit(census: Census, inputs: Digest, store: Store) -> Census:
    """Keeps the latest build's findings if it read the same inputs. The audit does not read rulings."""
    latest = casesets.caseset(store)
    if latest is None or latest.census.audited_inputs != inputs:
        return census
    kept = {"suspects": latest.census.suspects, "not_checked": latest.census.not_checked, "audited_inputs": inputs}
    return census.model_copy(update=kept)


def _with_new_audit(
    census: Census, inputs: Digest, findings: AuditFindings, earlier: Sequence[dict[str, Digest]]
) -> Census:
    """`earlier` has the digests that the columns of static tables had in earlier versions."""
    from casereplay.leaks.checks import changed_statics, one_each

    found = one_each([*census.leaks, *findings.suspects, *changed_statics(census.static_columns, earlier)])
    suspects = tuple(leak for leak in found if leak.certainty == "suspect")
    audit = {"suspects": suspects, "not_checked": findings.not_checked, "audited_inputs": inputs}
    return census.model_copy(update=audit)


def commit(prepared: PreparedStudy, store: Store) -> tuple[CaseSet, bool]:
    """Stores the new rulings and the version that they make, together or not at all."""
    if isinstance(prepared.content, CaseSet):
        return prepared.content, False
    with store.writing():
        if casesets.forgotten(store) != prepared.forgotten:
            raise InputError("A case was forgotten while this command read the exports.", "Run this command again.")
        casesets.append_rulings(store, [ruling.canonical() for ruling in prepared.new_rulings], prepared.known_rulings)
        for ruling in prepared.new_rulings:
            log.record(store, "ruling", f"{ruling.case}: {ruling}", ruling.model_dump(mode="json"))
        caseset, is_new = casesets.seal(store, prepared.content, prepared.census, prepared.fingerprint)
        if is_new:
            summary = f"Sealed case set version {caseset.version}, with {count(caseset.cases, 'case')}"
            details = caseset.model_dump(mode="json", exclude={"census"})
            if prepared.difference:
                details["why"] = prepared.difference.account
            log.record(store, "version", summary, details)
    return caseset, is_new
