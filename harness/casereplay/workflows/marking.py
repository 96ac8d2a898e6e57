"""The one way from a stored run to its scorecard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from casereplay.curation.plants import Plants
from casereplay.model.base import Digest
from casereplay.model.run import CaseSet, Progress, Run, Terms, silent
from casereplay.scoring.evidence import CaseFile, Footing
from casereplay.scoring.rulebook import Reads, Rulebook
from casereplay.scoring.scorecard import Scorecard
from casereplay.store import casesets
from casereplay.store.database import Store
from casereplay.usercode.loading import prints_to_stderr
from casereplay.workflows.browsing import find_caseset
from casereplay.workflows.casefiles import CaseFiles
from casereplay.workflows.grading import Gradebook
from casereplay.workflows.terms import Standard


class Marking:
    """It builds nothing, asks no judge and stores nothing. `tools` is the digest that the trials must have."""

    def __init__(
        self, store: Store, run: Run, caseset: CaseSet, terms: Terms, tools: Digest, plants: Plants, rulebook: Rulebook
    ) -> None:
        self._run, self.terms, self.plants = run, terms, plants
        self.files = CaseFiles(store, run, caseset, tools, plants.by_case)
        self.grades = Gradebook(store, run, terms.rules)
        self.rulebook = replace(rulebook, grades=self.grades, expect=casesets.chunk_source(store).expect)

    @classmethod
    def today(cls, store: Store, run: Run, caseset: CaseSet, standard: Standard, reads: Reads) -> "Marking":
        plants = standard.plants(store, find_caseset(store, run.caseset), run)
        rulebook = standard.rulebook(plants.chunk, reads)
        return cls(store, run, caseset, standard.terms_in(store), standard.tools_digest, plants, rulebook)

    def card(
        self, progress: Progress = silent, cases: Sequence[str] | None = None, footing: Footing | None = None
    ) -> Scorecard:
        """By default of all the cases that count for the run, and on the store's own footing."""
        files, ids = self.files, self.files.ids if cases is None else cases

        def counted() -> Iterator[CaseFile]:
            for done, case in enumerate(files(ids), start=1):
                yield case
                progress("Scoring", done, len(ids))

        with prints_to_stderr():
            footing = footing or files.footing()
            return Scorecard(counted(), self._run, self.terms, self.rulebook, files.planned_trials, footing)
