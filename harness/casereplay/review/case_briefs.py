"""Gathers what the workbook says about a run."""

import heapq
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from casereplay.answers.keys import AnswerKey
from casereplay.case_sets.carry_over import stored_rulings
from casereplay.case_sets.queries import scenes_with_keys
from casereplay.model import workbook_columns
from casereplay.model.base import Json, digest
from casereplay.model.run import silent
from casereplay.model.scene import Scene
from casereplay.model.words import quoted
from casereplay.review.contradictions import contradictions
from casereplay.review.interpret import agreed_with_the_handler
from casereplay.review.likeness import CaseSimilarity
from casereplay.review.rows import CaseBrief, WorkbookContents, in_order, lines_of, row_of
from casereplay.runs.forks import shared_out
from casereplay.runs.run_scorer import ScoredRun
from casereplay.scoring.evidence import CaseFile, Finding
from casereplay.scoring.tables import IDLE
from casereplay.sql.dialect import SqlError
from casereplay.store import casesets
from casereplay.study.links import targets
from casereplay.study.load import fold
from casereplay.study.tables import Static

_LEAST_SPOT_CHECKS = 10


class BriefBuilder:
    def __init__(self, assessment: ScoredRun) -> None:
        self._of, self._study, self._tools = assessment, assessment.study, assessment.rulebook.tools
        self._rulings, self._census = stored_rulings(assessment.store), assessment.caseset.census
        # Read backwards, so that a case in two clusters ends with the first.
        self._clusters = {case: one.name for one in reversed(assessment.certificate.clusters) for case in one.cases}

    @cached_property
    def disagreements(self) -> list[CaseBrief]:
        failed = {case for gate in self._of.certificate.gates.values() for case in gate.failed_cases}
        wanted = sorted(failed | (self._census.reopened.keys() & self._of.files.planned))
        return in_order([self._brief(case) for case in self._of.files(wanted) if case.trials], self._tools)

    @cached_property
    def spot_checks(self) -> list[CaseBrief]:
        """The same cases for any run that gets them right, so that nobody can export until easy ones come up."""
        listed = {brief.case.scene.id for brief in self.disagreements}
        agreed = (case for case in self._of.card.evidence.cases("outcome", Finding.PASSED) if case not in listed)
        unruled = (case for case in agreed if (latest := self._rulings.latest(case)) is None or latest.spot_check)
        size = max(_LEAST_SPOT_CHECKS, self._study.policy.spot_checks)
        drawn = heapq.nsmallest(size + len(self._census.unruled), unruled, key=lambda c: digest(f"spot check {c}"))
        cases = self._of.files(drawn)
        briefs = [self._brief(case) for case in cases if agreed_with_the_handler(case, self._of.run)]
        return sorted(briefs[:size], key=lambda brief: (brief.status == workbook_columns.RULED, brief.case.scene.id))

    def contents(self) -> WorkbookContents:
        learned = self._learned([brief.case.scene.id for brief in (*self.disagreements, *self.spot_checks)])

        def rows(briefs: Sequence[CaseBrief]) -> list[dict[str, str]]:
            return [row_of(b, self._tools, self._facts(b.case.scene), learned.get(b.case.scene.id, "")) for b in briefs]

        return WorkbookContents(
            rows(self.disagreements),
            rows(self.spot_checks),
            self._contradictions(),
            list(self._study.settings.review.facts),
        )

    def _brief(self, case: CaseFile) -> CaseBrief:
        name, rulebook = case.scene.id, self._of.rulebook
        findings = self._of.certificate.findings.get(name, ())
        contradicts = rulebook.broken_by_agreed_outcome(case.scene, case.key) if rulebook.reads else ()
        broken = [r for r in rulebook.reads if any(f"rule {quoted(r)} is broken" in found.why for found in findings)]
        read = {table for rule in broken for table, _ in rulebook.reads[rule]}
        grounds = {
            table: rulebook.chunks(chunk).named_rows() for table, chunk in case.scene.tables.items() if table in read
        }
        ruling, reopened = self._rulings.latest(name), self._census.reopened.get(name)
        return CaseBrief(case, findings, contradicts, ruling, reopened, self._clusters.get(name), grounds)

    def _facts(self, scene: Scene) -> dict[str, list[Json]]:
        facts: dict[str, list[Json]] = {}
        if queries := self._study.settings.review.facts:
            with self._of.rulebook.tables(scene) as tables:
                tables.holding(IDLE)
                for heading, sql in queries.items():
                    try:
                        facts[heading] = tables.rows(sql)
                    except SqlError as fault:
                        facts[heading] = [f"It could not be worked out: {fault}."]
        return facts

    def _learned(self, cases: Sequence[str]) -> dict[str, str]:
        """From the exports, since no store holds anything later than an arrival."""
        settings = self._study.settings
        if not (cases and settings.cases.closed_at) or all(
            isinstance(t.history, Static) for t in settings.tables.values()
        ):
            return {}
        if not self._of.has_exports:
            return dict.fromkeys(cases, "This is not known, because the exports are gone.")
        from casereplay.records.history import rebuild
        from casereplay.records.later_changes import learned  # brings in polars

        forgotten = frozenset(casesets.forgotten(self._of.store))
        found = learned(rebuild(self._study, silent, forgotten=forgotten), cases)
        return {
            case: "\n".join("\n  ".join([table, *lines_of(rows)]) for table, rows in tables.items())
            for case, tables in found.items()
        }

    def _contradictions(self) -> list[dict[str, str]]:
        settings, counted = self._study.settings, self._of.files.counts
        members = casesets.members(self._of.store, self._of.caseset.version)

        def pairs(cases: Sequence[str]) -> Iterator[tuple[Scene, AnswerKey]]:
            return scenes_with_keys(self._of.store, [members[case] for case in cases])

        ids = {fold(settings.cases.id)}
        for table in settings.tables.values():
            ids |= set(
                map(fold, [*table.link, *getattr(table.history, "key", ()), *(c for _, c in targets(table).values())])
            )
        likeness = CaseSimilarity(self._of.rulebook.chunks, ids, self._facts if settings.review.facts else None)
        mapped = partial(shared_out, prepare=self._of.store.after_fork)
        return list(contradictions(list(filter(counted, members)), pairs, likeness, mapped))
