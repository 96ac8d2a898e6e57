"""The rulings of one import, as its rows are read."""

from collections import Counter
from functools import cache
from pathlib import Path

from casereplay.answers.rulings import Ruling, RulingKind, Rulings
from casereplay.case_sets.carry_over import stored_rulings
from casereplay.model.base import digest
from casereplay.model.errors import nearest
from casereplay.model.run import CaseSet, Run
from casereplay.model.words import quoted
from casereplay.model.workbook_columns import REFERENCE, Reference
from casereplay.review.cells import cell_text
from casereplay.review.entries import RulingEntry
from casereplay.review.interpret import RulingParser, changes_anything, entry_digest, outcome_labels
from casereplay.review.values import BadRowError
from casereplay.runs.case_files import CaseFiles
from casereplay.scoring.evidence import CaseFile
from casereplay.store import casesets, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile, fold


class RulingBatch:
    def __init__(self, store: Store, study: StudyFile, caseset: CaseSet, path: Path) -> None:
        self.new: list[Ruling] = []
        self.already = 0
        self.warnings: list[str] = []
        self.runs = {run.id: run for run in runs.runs(store)}
        self._store, self._caseset, self._file = store, caseset, digest(bytes(path.resolve()))
        self._earlier: Rulings = stored_rulings(store)
        self.known_rulings = len(self._earlier.all)
        """The number of stored rulings that the rows are checked against."""
        self._imported = {ruling.entry for ruling in self._earlier.all}
        self._heard: dict[str, RulingEntry] = {}
        self._forgotten = casesets.forgotten(store)
        self._cases_of = cache(self._load)
        settings, escalation = study.settings, study.policy.labels("escalation")[-1]
        labels = outcome_labels(settings.tools, list(caseset.census.outcomes))
        self._interpreter = RulingParser(
            settings.tools, (settings.cases.outcome.map or {}) | {x: x for x in labels}, escalation
        )

    def hear(self, entry: RulingEntry) -> None:
        if not entry.ruling:
            return
        if entry.case in self._forgotten:
            self.warnings.append(f"{entry.where} is passed over: {entry.case} has been forgotten. Delete the row.")
            return
        reference, run, case = self._find(entry)
        name = case.scene.id
        entry = entry if entry.case == cell_text(name) else entry._replace(case=name)
        if (twin := self._heard.setdefault(name, entry)) is not entry:
            if entry_digest(twin) != entry_digest(entry):
                raise BadRowError(
                    f"{twin.where.partition(', ')[2]} rules on this case too, differently. Keep one of them."
                )
            return
        latest, excluded = self._earlier.latest(name), self._earlier.excludes(name)
        if entry_digest(entry) in self._imported:
            self.already += 1
            if latest and latest.entry != entry_digest(entry):
                self.warnings.append(
                    f"{entry.where} was imported before, and {name} has been ruled on since ({latest})."
                )
            return
        # It is heard on the case as the row showed it, so that a change since then reopens it.
        shown = next(self._cases_of(run.id, reference.version)[0]([name])) if reference.version else case
        ruling = self._interpreter.ruling(entry, case, run, excluded=excluded).model_copy(
            update={
                "file": self._file,
                "exported": (shown.unruled or shown.key).accepted,
                "values": shown.key.values_digest(),
            }
            | ({"scene_digest": digest(shown.scene.canonical())} if reference.version else {})
        )
        if since := [r for r in self._earlier.all[reference.rulings :] if r.case == name]:
            self._refuse_conflict(ruling, since, case, excluded=excluded)
        if ruling.kind is not RulingKind.STANDS and not (
            since or ruling.spot_check or changes_anything(ruling, case, excluded=excluded)
        ):
            self.warnings.append(f"{entry.where} leaves {name} as it was. No ruling can excuse a broken rule.")
        self.new.append(ruling)

    def _refuse_conflict(self, ruling: Ruling, since: list[Ruling], case: CaseFile, *, excluded: bool) -> None:
        last = since[-1]
        has_moved = (excluded or case.key.ruling) and any(
            one.upheld is None and one.kind is not RulingKind.STANDS for one in since
        )
        differs = changes_anything(ruling, case, excluded=excluded) or (ruling.kind is RulingKind.EITHER) != (
            last.kind is RulingKind.EITHER
        )
        if not (has_moved if ruling.kind is RulingKind.STANDS else differs):
            return
        same_copy = last.workbook == ruling.workbook and last.file in (None, ruling.file)
        if not (same_copy and fold(last.reviewer) in ("", fold(ruling.reviewer))):
            raise BadRowError(
                f"this copy rules {quoted(ruling, 300)}, but since it was exported the case has been ruled "
                f"{quoted(last, 300)}. Empty this ruling, or overrule that one in a fresh export."
            )
        if (
            ruling.kind is RulingKind.STANDS
        ):  # its own owner may think again, but this would leave their ruling in force
            raise BadRowError(
                f"the outcome that this row shows has been changed by a ruling since ({last}). "
                f"To put it back, choose {quoted(RulingKind.OTHER)} and name it."
            )

    def _find(self, entry: RulingEntry) -> tuple[Reference, Run, CaseFile]:
        reference = Reference.read(entry.reference)
        run = self.runs.get(reference.run) if reference else None
        if (
            reference is None
            or run is None
            or not run.caseset <= (reference.version or run.caseset) <= self._caseset.version
        ):
            raise BadRowError(
                f"the {REFERENCE} {quoted(entry.reference)} names no run in this store. Is it this study's workbook?"
            )
        files, ids = self._cases_of(run.id, self._caseset.version)
        case = next(files([ids[entry.case]])) if entry.case in ids else None
        if case is None or not case.trials:
            raise BadRowError(f"run {run.id} has no case {quoted(entry.case)}. {nearest(entry.case, ids)}")
        return reference, run, case

    def _load(self, name: str, version: int) -> tuple[CaseFiles, dict[str, str]]:
        """A run's cases, and their ids by how a cell shows them. A spreadsheet that opens a CSV drops leading zeros."""
        run = self.runs[name]
        files = CaseFiles(self._store, run, casesets.caseset(self._store, version) or self._caseset, run.tools_digest)
        bare = Counter(case.lstrip("0") for case in files.planned)
        ids = {case.lstrip("0"): case for case in files.planned if case.isdigit() and bare[case.lstrip("0")] == 1}
        return files, ids | {cell_text(case): case for case in files.planned} | {case: case for case in files.planned}
