"""`review import`: the process owner's rulings, all of them or none."""

from functools import cache
from pathlib import Path

from casereplay.answers.rulings import Kind, Ruling, Rulings
from casereplay.model.base import Frozen
from casereplay.model.errors import nearest, several
from casereplay.model.run import CaseSet, Progress, Run, silent
from casereplay.model.words import listed, quoted
from casereplay.reporting.certificate import Version
from casereplay.review.cells import cell_text
from casereplay.review.entries import Entry, read_entries
from casereplay.review.interpret import BadRow, Interpreter, changes_anything, entry_digest, outcome_labels
from casereplay.review.rows import REFERENCE, SHEET, Reference
from casereplay.scoring.evidence import CaseFile
from casereplay.store import runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.workflows.browsing import find_caseset
from casereplay.workflows.building import commit, prepare, stored_rulings
from casereplay.workflows.casefiles import CaseFiles
from casereplay.workflows.workspace import PathLike, Study


class Imported(Frozen):
    rulings: tuple[Ruling, ...]
    """Those that were new."""
    already: int
    """Rows that had been imported before."""
    open: int
    """Rows with no ruling."""
    caseset: Version
    dry_run: bool
    warnings: tuple[str, ...]


def import_review(study: Study, workbook: PathLike, *, dry_run: bool = False, progress: Progress = silent) -> Imported:
    """Stores a workbook's rulings and seals the version that they make. Importing it again changes nothing."""
    path, file = Path(workbook), study.load()
    entries = read_entries(path)
    with study.open_store() as store:
        caseset = find_caseset(store)
        docket = _Docket(store, file, caseset)
        references = {entry.reference for entry in entries} - {""}
        # A row that the owner added belongs to the same export as the others.
        usual = references.pop() if len(references) == 1 else ""
        faults = []
        for entry in entries:
            try:
                docket.hear(entry._replace(reference=entry.reference or usual))
            except BadRow as fault:
                faults.append(
                    f"{path.name}, sheet {SHEET}, row {entry.row}{entry.case and ', case ' + entry.case}: {fault}"
                )
        if faults:
            raise several(faults, "Nothing was imported.")
        if docket.new and not dry_run:
            caseset, _ = commit(prepare(file, store, progress, docket.new), store)
    unruled = [entry for entry in entries if not entry.ruling]
    if begun := [str(entry.row) for entry in unruled if entry.correct or entry.reason]:
        docket.warnings.append(f"Rows with a reason or an outcome but no ruling stay open: {listed(begun)}.")
    return Imported(
        rulings=tuple(docket.new),
        already=docket.already,
        open=len(unruled),
        caseset=Version(version=caseset.version, digest=caseset.digest),
        dry_run=dry_run,
        warnings=tuple(docket.warnings),
    )


class _Docket:
    """The rulings of one import, as its rows are read."""

    def __init__(self, store: Store, study: StudyFile, caseset: CaseSet) -> None:
        self.new: list[Ruling] = []
        self.already = 0
        self.warnings: list[str] = []
        self._store, self._caseset = store, caseset
        self._earlier: Rulings = stored_rulings(store)
        self._imported = {ruling.entry for ruling in self._earlier.all}
        self._heard: dict[str, Entry] = {}
        self._runs = {run.id: run for run in runs.runs(store)}
        self._cases_of = cache(self._load)
        settings, escalation = study.settings, study.policy.labels("escalation")[-1]
        labels = outcome_labels(settings.tools, list(caseset.census.outcomes))
        self._interpreter = Interpreter(
            settings.tools, (settings.cases.outcome.map or {}) | {x: x for x in labels}, escalation
        )

    def hear(self, entry: Entry) -> None:
        if not entry.ruling:
            return
        reference, run, case = self._find(entry)
        name = case.scene.id
        if (twin := self._heard.setdefault(name, entry)) is not entry:
            if entry_digest(twin) != entry_digest(entry):
                raise BadRow(f"row {twin.row} rules on this case too, differently. Keep one of them.")
            return
        latest, excluded = self._earlier.latest(name), self._earlier.excludes(name)
        if entry_digest(entry) in self._imported:
            self.already += 1
            if latest and latest.entry != entry_digest(entry):
                self.warnings.append(
                    f"Row {entry.row} was imported before, and {name} has been ruled on since ({latest}). "
                    "To rule on it again, give a new reason or use a fresh export."
                )
            return
        ruling = self._interpreter.ruling(entry, case, run, excluded=excluded)
        since = [r for r in self._earlier.all[reference.rulings :] if r.case == name and r.kind is not Kind.STANDS]
        if ruling.kind is Kind.STANDS and since and (excluded or case.key.ruling):
            raise BadRow(
                f"the outcome that this row shows has been changed by a ruling since ({since[-1]}). "
                f"To put it back, choose {quoted(Kind.OTHER)} and name it."
            )
        if ruling.kind is not Kind.STANDS and not changes_anything(ruling, case, excluded=excluded):
            self.warnings.append(f"Row {entry.row} leaves {name} as it was. No ruling can excuse a broken rule.")
        self.new.append(ruling)

    def _find(self, entry: Entry) -> tuple[Reference, Run, CaseFile]:
        reference = Reference.read(entry.reference)
        if reference is None or (run := self._runs.get(reference.run)) is None:
            raise BadRow(
                f"the {REFERENCE} {quoted(entry.reference)} names no run in this store. Is it this study's workbook?"
            )
        files, ids = self._cases_of(run.id)
        case = next(files([ids[entry.case]])) if entry.case in ids else None
        if case is None or not case.trials:
            raise BadRow(f"run {run.id} has no case {quoted(entry.case)}. {nearest(entry.case, ids)}")
        return reference, run, case

    def _load(self, name: str) -> tuple[CaseFiles, dict[str, str]]:
        """A run's cases, and their ids by how a cell shows them."""
        run = self._runs[name]
        files = CaseFiles(self._store, run, self._caseset, run.tools_digest)
        return files, {cell_text(case): case for case in files.planned} | {case: case for case in files.planned}
