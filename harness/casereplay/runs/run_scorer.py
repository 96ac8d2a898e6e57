"""Scores a stored run on today's terms. Every command that gives a verdict comes through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from casereplay.case_sets.build import PreparedStudy, commit, prepare_audited, sift
from casereplay.case_sets.carry_over import stored_rulings
from casereplay.case_sets.workspace import Study
from casereplay.case_sets.written_files import WrittenFile, record_file
from casereplay.model.run import CaseSet, Progress, Run, Terms
from casereplay.reporting.certificate import Certificate
from casereplay.reporting.certificate_builder import CertificateContext, certify
from casereplay.reporting.reviewers import about_the_rulings
from casereplay.runs.case_files import CaseFiles, find_run
from casereplay.runs.circumstances import further_concerns
from casereplay.runs.data_protection import clearance_of
from casereplay.runs.definitions import definitions, ruled_cases
from casereplay.runs.history import made_easier, runs_around, started_by
from casereplay.runs.scorecards import ScorecardBuilder
from casereplay.runs.stored_version import prepare_for_reading
from casereplay.runs.terms import StudyCriteria, standard_of
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.scorecard import Scorecard
from casereplay.store import log
from casereplay.store.database import Store
from casereplay.study.load import StudyFile


@dataclass(frozen=True)
class ScoredRun:
    store: Store
    study: StudyFile
    run: Run
    caseset: CaseSet
    certificate: Certificate
    card: Scorecard
    files: CaseFiles
    rulebook: Rulebook
    warnings: tuple[str, ...]
    has_exports: bool

    def note_export(self, what: str, path: Path) -> None:
        """So that `forget` can find the file."""
        file = WrittenFile(path=path, run=self.run.id)
        record_file(self.store, f"the {what} of run {self.run.id}", file)


@dataclass(frozen=True)
class RunScorer:
    prepared: PreparedStudy
    standard: StudyCriteria

    @property
    def terms(self) -> Terms:
        return self.standard.terms

    def assess(self, store: Store, run: Run, caseset: CaseSet, progress: Progress) -> ScoredRun:
        standard, study = self.standard, self.prepared.study
        marking = ScorecardBuilder.today(store, run, caseset, standard, self.prepared.reads)
        terms, files, grades, rulebook = marking.terms, marking.files, marking.grades, marking.rulebook
        if study.policy.rules:
            grades.fill(study, files, progress)
        card = marking.card(progress)
        entries = log.entries(store)

        def score(other: Run) -> Scorecard:
            return ScorecardBuilder.today(store, other, caseset, standard, self.prepared.reads).card(progress)

        concerns = further_concerns(card, study=study, census=caseset.census, store=store, entries=entries, score=score)
        rulings = stored_rulings(store)
        earlier, later = runs_around(store, run, entries)
        setting = CertificateContext(
            study=study.settings.name,
            terms=terms,
            tools_digest=standard.tools_digest,
            rules=study.settings.rules,
            judging=grades.usage,
            plants=len(list(marking.plants)),
            policy_name=study.settings.gates if isinstance(study.settings.gates, str) else None,
            definitions=dict(definitions(study)),
            rulings=tuple(ruled_cases(card, rulings)),
            ruled_by=tuple(about_the_rulings(card, rulings, started_by(run, entries))),
            compared=tuple(study.settings.cases.outcome.arguments),
            has_claims=any(tool.claims for tool in study.settings.tools.values()),
            was_purged=any(entry.kind == "purge" for entry in entries),
            protection=clearance_of(study),
            log_head=log.head(store),
            accepted=sift(caseset.census.leaks, study)[1],
            earlier=earlier,
            later=later,
            easier=made_easier(store, run, terms, files, entries),
            concerns=(*self.prepared.concerns, *concerns),
        )
        certificate = certify(run, caseset, card, setting)
        return ScoredRun(
            store,
            study,
            run,
            caseset,
            certificate,
            card,
            files,
            rulebook,
            tuple(self.prepared.warnings()),
            self.prepared.has_exports,
        )


@contextmanager
def assessor(prepared: PreparedStudy) -> Iterator[RunScorer]:
    with standard_of(prepared.study) as standard:
        yield RunScorer(prepared, standard)


@contextmanager
def assessed(study: Study, run: str | None, progress: Progress, *, needs_exports: bool = False) -> Iterator[ScoredRun]:
    """Scores a run on today's exports and rulings. If the exports are gone, the stored version stands in for them."""
    file = study.load()
    with study.open_store() as store:
        found = find_run(store, run)
        if needs_exports:
            prepared = prepare_audited(file, store, progress)
        else:
            prepared = prepare_for_reading(file, store, progress, replayed_version=found.caseset)
        with assessor(prepared) as scorer:
            caseset, _ = commit(prepared, store)
            yield scorer.assess(store, found, caseset, progress)
