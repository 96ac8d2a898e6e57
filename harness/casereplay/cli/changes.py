"""Prints a change to the case set: a build, a refresh, or an import of rulings."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from casereplay.cli.terminal import paragraph, print_case_list, say, table
from casereplay.model.words import count, listed, percent

if TYPE_CHECKING:
    from casereplay.case_sets.build import Build
    from casereplay.case_sets.refresh import Refresh
    from casereplay.model.sample import Coverage
    from casereplay.review.rulings import ScoreChange, StandingRulingOffer
    from casereplay.review.workbook_import import RulingsImport

_MOST_ROWS = 25


def print_build(build: Build, indent: str = "", *, dry_run: bool = False) -> None:
    """Prints the version that a build made, and what it left out."""
    if not build.new:
        heading = f"Case set version {build.version} is unchanged"
    elif dry_run:
        heading = f"Would seal case set version {build.version}"
    else:
        heading = f"Sealed case set version {build.version}"
    outcomes = listed((f"{number:,} {label}" for label, number in build.outcomes.items()), most=6)
    paragraph(f"{heading}: {count(build.cases, 'case')}{_in_brackets(outcomes)}.", indent)

    exclusions = listed(f"{number:,} {name}" for name, number in build.exclusions.items() if number)
    paragraph(f"Left out: {build.open:,} still open, {build.excluded:,} excluded{_in_brackets(exclusions)}.", indent)
    if build.population is not None:
        _print_sample(build, build.population, indent)
    if build.reopened:
        cases = listed(build.reopened)
        paragraph(f"These cases changed after they were ruled on, and go back to the process owner: {cases}.", indent)


def _in_brackets(text: str) -> str:
    if not text:
        return ""
    return f" ({text})"


def _print_sample(build: Build, population: int, indent: str) -> None:
    sentence = f"They are drawn from {count(population, 'case')}"
    if build.held_back:
        sentence += f", and {build.held_back:,} are held back for `run --final`"
    paragraph(f"{sentence}.", indent)
    rows = []
    for rank, (name, coverage) in enumerate(build.coverage.items()):
        if rank < _MOST_ROWS or coverage.wanted or not coverage.chosen:
            in_population = _count_and_share(coverage.population, population)
            in_sample = _count_and_share(coverage.chosen, build.cases)
            wanted = f"{coverage.wanted:,}" if coverage.wanted else ""
            rows.append([name, in_population, in_sample, wanted, _name_shortfall(coverage)])
    table(["outcome or tag", "population", "sample", "wanted", ""], rows, indent + "  ")


def _count_and_share(part: int, whole: int) -> str:
    return f"{part:,} ({percent(part / max(whole, 1))})"


def _name_shortfall(coverage: Coverage) -> str:
    if coverage.chosen < coverage.wanted:
        return "short"
    if not coverage.chosen:
        return "missing"
    return ""


def print_refresh(refresh: Refresh) -> None:
    """Prints the version that a refresh made, and how it differs from the earlier one."""
    print_build(refresh, dry_run=refresh.dry_run)
    say(f"\nSince version {refresh.since}:")
    print_case_list("New", refresh.new_cases)
    print_case_list("Aged out", refresh.aged_out)
    changed_outcomes = [f"{case} ({old} to {new})" for case, (old, new) in refresh.outcomes_changed.items()]
    print_case_list("Outcome changed", changed_outcomes)
    print_case_list(_title_changed_scenes(refresh), refresh.scenes_changed)
    if refresh.added:
        print_case_list("Added", refresh.added)
    if refresh.kept:
        print_case_list("Kept, though no longer exported", refresh.kept)
    say()
    _print_drift(refresh)


def _title_changed_scenes(refresh: Refresh) -> str:
    if not refresh.scenes_changed:
        return "Scene changed"
    if refresh.settings_changed:
        return "Scene changed, so the study now shows something else"
    if refresh.reader_changed:
        return "Scene changed, so this release reads the exports differently, or someone has rewritten history"
    return "Scene changed, so someone has rewritten history"


def _print_drift(refresh: Refresh) -> None:
    largest_first = sorted(refresh.drift.items(), key=lambda item: -abs(item[1].after - item[1].before))
    rows = []
    for name, drift in largest_first[:_MOST_ROWS]:
        points = 100 * (drift.after - drift.before)
        rows.append([name, percent(drift.before), percent(drift.after), f"{points:+.1f}"])
    table(["mix", "before", "after", "points"], rows, "  ")


def print_import(imported: RulingsImport, indent: str = "") -> None:
    """Prints how many rulings an import read, and whether it stored them."""
    by_kind = Counter(ruling.kind for ruling in imported.rulings)
    kinds = listed(f'{number:,} "{kind}"' for kind, number in by_kind.items())
    verb = "Would import" if imported.dry_run else "Imported"
    sentence = f"{verb} {count(len(imported.rulings), 'ruling')}{_in_brackets(kinds)}; "
    if imported.already:
        sentence += f"{imported.already:,} imported before, "
    paragraph(f"{sentence}{count(imported.open, 'row')} still open.", indent)
    if imported.rulings and not imported.dry_run:
        paragraph(f"They are stored, and the case set is at version {imported.caseset.version}.", indent)
    else:
        paragraph(f"Nothing was stored, and the case set is at version {imported.caseset.version}.", indent)


def print_import_effects(imported: RulingsImport) -> None:
    """Prints what the rulings would do to each run's score, and any standing rulings that they suggest."""
    for change in imported.moves:
        _print_score_change(change)
    for offer in imported.offers:
        _print_offer(offer)


def _print_score_change(change: ScoreChange) -> None:
    if change.before.verdict is change.after.verdict:
        say(f"\nThe verdict of run {change.run} would still be {change.after.verdict}.")
    else:
        say(f"\nRun {change.run} would go from {change.before.verdict} to {change.after.verdict}.")
    rows = []
    for name, before in change.before.gates.items():
        after = change.after.gates[name]
        passed_before = f"{before.passed:,}/{before.cases:,}"
        passed_after = f"{after.passed:,}/{after.cases:,}"
        rows.append([name, passed_before, before.verdict, passed_after, after.verdict])
    table(["gate", "passed before", "verdict before", "passed after", "verdict after"], rows, "  ")
    for reason in change.after.reasons:
        paragraph(reason, "- ")


def _print_offer(offer: StandingRulingOffer) -> None:
    text = (
        f"Every failure in this cluster got the same ruling: {offer.cluster}. "
        "To cover future cases too, read this line, put it under `cases.outcome.override`, and run the agent again."
    )
    if offer.share_of_passes:
        text += f" It would also cover {percent(offer.share_of_passes)} of the cases that passed."
    say()
    paragraph(text)
    say(f"  {offer.line}")
