"""`review import`: the process owner's rulings, all of them or none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from casereplay.answers.rulings import Ruling, RulingKind, Rulings
from casereplay.case_sets.build import commit, prepare
from casereplay.case_sets.queries import find_caseset
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.run import CaseSet, Progress, Run, silent
from casereplay.model.words import listed, yaml_text
from casereplay.model.workbook_columns import Reference
from casereplay.reporting.certificate import Version
from casereplay.review.entries import read_entries
from casereplay.review.ruling_batch import RulingBatch
from casereplay.review.values import BadRowError
from casereplay.runs.scorecards import ScorecardBuilder
from casereplay.runs.terms import StudyCriteria, standard_of
from casereplay.scoring.run_verdict import RunVerdict
from casereplay.scoring.scorecard import Scorecard
from casereplay.store.database import Store

_LEAST_CLUSTER = 3


class ScoreChange(Frozen):
    """What the rulings would do to a run's score."""

    run: str
    before: RunVerdict
    after: RunVerdict


class StandingRulingOffer(Frozen):
    """A standing ruling for a cluster whose every case got the same ruling."""

    cluster: str
    line: str
    """To put under `cases.outcome.override`."""
    share_of_passes: float
    """The share of the cases that passed which it would cover too."""


class RulingsImport(Frozen):
    rulings: tuple[Ruling, ...]
    """Those that were new."""
    already: int
    """Rows that had been imported before."""
    open: int
    """Disagreements with no ruling."""
    caseset: Version
    dry_run: bool
    warnings: tuple[str, ...]
    moves: tuple[ScoreChange, ...] = ()
    """For a dry run."""
    offers: tuple[StandingRulingOffer, ...] = ()


def import_review(
    study: Study, workbook: PathLike, *, dry_run: bool = False, progress: Progress = silent
) -> RulingsImport:
    """Stores a workbook's rulings and seals the version that they make. Importing it again changes nothing."""
    path, file, moves, offers = Path(workbook), study.load(), list[ScoreChange](), list[StandingRulingOffer]()
    reading_warnings: list[str] = []
    entries = read_entries(path, reading_warnings.append)
    faults = []
    with study.open_store() as store:
        docket = RulingBatch(store, file, caseset := find_caseset(store), path)
        for entry in entries:
            try:
                docket.hear(entry)
            except BadRowError as fault:
                faults.append(f"{entry.where}{entry.case and ', case ' + entry.case[:80]}: {fault}")
        if faults:
            raise InputError("\n".join(faults), "Nothing was imported.")
        if docket.new and (dry_run or len(docket.new) >= _LEAST_CLUSTER):
            progress("Scoring", 0, 1)
            with standard_of(file) as standard:
                for run in (docket.runs[name] for name in dict.fromkeys(ruling.run for ruling in docket.new)):
                    before = _scored(store, standard, run, caseset, ())
                    offers += _offers(before, docket.new)
                    if dry_run:
                        after = _scored(store, standard, run, caseset, docket.new)
                        moves.append(ScoreChange(run=run.id, before=before.standing, after=after.standing))
        if docket.new and not dry_run:
            prepared = prepare(file, store, progress, docket.new)
            # A ruling that was stored after the rows were checked might conflict with one of them.
            caseset, _ = commit(replace(prepared, known_rulings=docket.known_rulings), store)
    unruled = [entry for entry in entries if not entry.ruling]
    if begun := [entry.case or entry.where for entry in unruled if entry.correct or entry.reason or entry.values]:
        docket.warnings.append(f"Rows with a reason or an outcome but no ruling stay open: {listed(begun)}.")
    return RulingsImport(
        rulings=tuple(docket.new),
        already=docket.already,
        open=sum(not ((reference := Reference.read(entry.reference)) and reference.spot_check) for entry in unruled),
        caseset=Version(version=caseset.version, digest=caseset.digest),
        dry_run=dry_run,
        warnings=(*reading_warnings, *docket.warnings),
        moves=tuple(moves),
        offers=tuple(offers),
    )


def _scored(store: Store, standard: StudyCriteria, run: Run, caseset: CaseSet, pending: Sequence[Ruling]) -> Scorecard:
    """On the version that is there, with no build and no call to a judge, so that nothing is stored."""
    marking = ScorecardBuilder.today(store, run, caseset, standard, {})
    marking.files.pending = Rulings(pending)
    return marking.card()


def _offers(card: Scorecard, rulings: Sequence[Ruling]) -> Iterator[StandingRulingOffer]:
    settling = {r.case: r for r in rulings if r.outcome and r.kind is not RulingKind.EITHER and r.upheld is None}
    for cluster in card.clusters.found() if len(settling) >= _LEAST_CLUSTER else ():
        own = [settling[case] for case in cluster.cases if case in settling]
        if cluster.when and len(own) == len(cluster.cases) and len({ruling.outcome for ruling in own}) == 1:
            parts = {"when": cluster.when, "outcome": own[0].outcome, "reason": own[0].reason, "by": own[0].reviewer}
            line = ", ".join(f"{key}: {yaml_text(str(value))}" for key, value in parts.items())
            yield StandingRulingOffer(
                cluster=cluster.name, line=f"- {{{line}}}", share_of_passes=cluster.share_of_passes
            )
