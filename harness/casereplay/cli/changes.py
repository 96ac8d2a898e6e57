"""How a change to the case set reads in a terminal: a build, a refresh, or an import of rulings."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from casereplay.cli.terminal import paragraph, say, table
from casereplay.model.words import count, listed, percent

if TYPE_CHECKING:
    from casereplay.case_sets.build import Build
    from casereplay.case_sets.refresh import Refresh
    from casereplay.review.workbook_import import RulingsImport

_MOST_LINES = 25


def tell_build(built: Build, indent: str = "", verb: str = "Sealed") -> None:
    what = f"{verb} case set version {built.version}" if built.new else f"Case set version {built.version} is unchanged"
    outcomes = listed((f"{n:,} {label}" for label, n in built.outcomes.items()), most=6)
    paragraph(f"{what}: {count(built.cases, 'case')}{outcomes and f' ({outcomes})'}.", indent)
    by_name = listed(f"{n:,} {name}" for name, n in built.exclusions.items() if n)
    paragraph(f"Left out: {built.open:,} still open, {built.excluded:,} excluded{by_name and f' ({by_name})'}.", indent)
    if built.population is not None:
        held = f", and {built.held_back:,} are held back for `run --final`" * bool(built.held_back)
        paragraph(f"They are drawn from {count(built.population, 'case')}{held}.", indent)
        shown = [
            (n, c)
            for rank, (n, c) in enumerate(built.coverage.items())
            if rank < _MOST_LINES or c.wanted or not c.chosen
        ]
        rows = (
            [name, _of(c.population, built.population), _of(c.chosen, built.cases), f"{c.wanted:,}" * bool(c.wanted),
             "short" if c.chosen < c.wanted else "missing" if not c.chosen else ""]
            for name, c in shown
        )  # fmt: skip
        table(["outcome or tag", "population", "sample", "wanted", ""], rows, indent + "  ")
    if built.reopened:
        paragraph(
            f"Back with the process owner, as they changed under their rulings: {listed(built.reopened)}.", indent
        )


def _of(part: int, whole: int) -> str:
    return f"{part:,} ({percent(part / whole if whole else 0)})"


def tell_refresh(found: Refresh) -> None:
    tell_build(found, verb="Would seal" if found.dry_run else "Sealed")
    if found.settings_changed:
        why = "the study now shows something else"
    elif found.reader_changed:
        why = "this release reads the exports differently, or someone has rewritten history"
    else:
        why = "someone has rewritten history"
    lists = {
        "New": found.new_cases,
        "Aged out": found.aged_out,
        "Outcome changed": [f"{case} ({old} to {new})" for case, (old, new) in found.outcomes_changed.items()],
        f"Scene changed{f', so {why}' * bool(found.scenes_changed)}": found.scenes_changed,
        **({"Added": found.added} if found.added else {}),
        **({"Kept, though no longer exported": found.kept} if found.kept else {}),
    }
    say(f"\nSince version {found.since}:")
    for title, cases in lists.items():
        paragraph(f"{title}: {f'{len(cases):,}: {listed(cases, most=5)}' if cases else 'none'}.", "- ")
    drift = sorted(found.drift.items(), key=lambda item: -abs(item[1].after - item[1].before))[:_MOST_LINES]
    say()
    table(
        ["mix", "before", "after", "points"],
        ([n, percent(d.before), percent(d.after), f"{100 * (d.after - d.before):+.1f}"] for n, d in drift),
        "  ",
    )


def tell_import(imported: RulingsImport, indent: str = "") -> None:
    kinds = listed(f"{n:,} {kind}" for kind, n in Counter(f'"{r.kind}"' for r in imported.rulings).items())
    new = count(len(imported.rulings), "ruling") + (kinds and f" ({kinds})")
    rest = (
        f"{imported.already:,} imported before, " * bool(imported.already) + f"{count(imported.open, 'row')} still open"
    )
    paragraph(f"{'Would import' if imported.dry_run else 'Imported'} {new}; {rest}.", indent)
    state = "Nothing was stored" if imported.dry_run or not imported.rulings else "They are stored"
    paragraph(f"{state}, and the case set is at version {imported.caseset.version}.", indent)


def tell_effects(imported: RulingsImport) -> None:
    for move in imported.moves:
        say(f"\nRun {move.run} would go from {move.before.verdict} to {move.after.verdict}.")
        pairs = ((name, gate, move.after.gates[name]) for name, gate in move.before.gates.items())
        rows = (
            [n, f"{a.passed:,}/{a.cases:,}", a.verdict, f"{b.passed:,}/{b.cases:,}", b.verdict] for n, a, b in pairs
        )
        table(["gate", "passed now", "is", "would pass", "verdict"], rows, "  ")
        for reason in move.after.reasons:
            paragraph(reason, "- ")
    for offer in imported.offers:
        also = f" It would also cover {percent(offer.share_of_passes)} of the cases that passed." * bool(
            offer.share_of_passes
        )
        say()
        paragraph(
            f"Every failure that had {offer.cluster} got the same ruling. To cover future cases too, read this line, "
            f"put it under `cases.outcome.override`, and run the agent again.{also}"
        )
        say(f"  {offer.line}")
