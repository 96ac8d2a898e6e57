"""The one way from a stored run to its scorecard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

from casereplay.case_sets.accepted_concerns import accepted_concerns
from casereplay.case_sets.planted_copies import PlantedCopies
from casereplay.case_sets.queries import find_caseset
from casereplay.model.base import Digest
from casereplay.model.concern import Accepted
from casereplay.model.run import FIRST_METHOD, CaseSet, Progress, Run, Terms, silent
from casereplay.runs.case_files import CaseFiles
from casereplay.runs.gradebook import Gradebook
from casereplay.runs.terms import StudyCriteria
from casereplay.scoring.case_scorer import CaseScore, CaseScorer
from casereplay.scoring.evidence import ScoreContext
from casereplay.scoring.policy_versions import PolicyVersion, versions_until
from casereplay.scoring.rulebook import Reads, Rulebook
from casereplay.scoring.scorecard import Scorecard
from casereplay.store import casesets
from casereplay.store.database import Store
from casereplay.user_code.loader import prints_to_stderr


class ScorecardBuilder:
    """It builds nothing, asks no judge and stores nothing. `tools` is the digest that the trials must have."""

    def __init__(
        self,
        store: Store,
        run: Run,
        caseset: CaseSet,
        *,
        terms: Terms,
        tools: Digest,
        plants: PlantedCopies,
        rulebook: Rulebook,
        accepted: Mapping[str, Accepted],
        policy_versions: Mapping[str, Sequence[PolicyVersion]],
    ) -> None:
        self._store, self._run, self.terms, self.plants = store, run, terms, plants
        self.files = CaseFiles(store, run, caseset, tools, plants.by_case)
        self.grades = Gradebook(store, run, terms.rules)
        self._accepted = accepted
        self._policy_versions = policy_versions
        if tools != run.tools_digest:
            # The trials are read by the tools that they were made with. A rule may name one that is newer.
            rulebook = replace(rulebook, tools={**rulebook.tools, **run.tools})
        if terms.scoring_method > FIRST_METHOD:
            rulebook = replace(rulebook, usual_tables=caseset.census.usual_tables)
        self.rulebook = replace(rulebook, grades=self.grades, expect=casesets.chunk_source(store).expect)

    @classmethod
    def today(
        cls, store: Store, run: Run, caseset: CaseSet, standard: StudyCriteria, reads: Reads
    ) -> "ScorecardBuilder":
        plants = standard.plants(store, find_caseset(store, run.caseset), run)
        study = standard.study
        return cls(
            store,
            run,
            caseset,
            terms=standard.terms_in(store),
            tools=standard.tools_digest,
            plants=plants,
            rulebook=standard.rulebook(plants.chunk, reads),
            accepted=accepted_concerns(study, caseset.census),
            policy_versions=versions_until(datetime.now(UTC), caseset.census.policy_changes, study.settings.timezone),
        )

    def card(
        self, progress: Progress = silent, cases: Sequence[str] | None = None, footing: ScoreContext | None = None
    ) -> Scorecard:
        """By default of all the cases that count for the run, and on the store's own footing."""
        files, ids = self.files, self.files.ids if cases is None else cases
        footing = (footing or files.footing())._replace(accepted=self._accepted, policy_versions=self._policy_versions)
        marker = CaseScorer(self._run, self.terms, self.rulebook, footing)
        done = count(1)

        def counted(marks: Iterable[CaseScore]) -> Iterator[CaseScore]:
            for mark in marks:
                yield mark
                progress("Scoring", next(done), len(ids))

        marks = (marker.mark(case) for case in files(ids))
        with prints_to_stderr(), closing(marks):
            return Scorecard(counted(marks), marker, files.planned_trials)
