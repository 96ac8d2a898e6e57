"""Runs the checks. A column gets one finding: the first, and a certain one before any suspect."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from casereplay.leaks.backfill import back_filled
from casereplay.leaks.followups import in_follow_ups
from casereplay.leaks.outcomes import by_derivation, by_value, revealed
from casereplay.leaks.predictors import predictors
from casereplay.leaks.surfaces import Surface, surfaces
from casereplay.leaks.times import hidden_history, later_times
from casereplay.model.base import Digest
from casereplay.model.leaks import Findings, Leak
from casereplay.model.run import Progress
from casereplay.records.past import Past

Check = Callable[[Surface], Iterable[Leak]]


def certain_leaks(past: Past) -> list[Leak]:
    """These are cheap enough for every build."""
    found = _find(past, (by_derivation, by_value, revealed, later_times))
    return [leak for leak in found if leak.certainty == "certain"]


def examine(past: Past, progress: Progress) -> Findings:
    """Runs the checks that are too slow for every build."""
    progress("Looking for leaks", 0, 1)
    found = _find(past, (by_derivation, back_filled, predictors, later_times, hidden_history))
    return Findings(suspects=tuple(leak for leak in found if leak.certainty == "suspect"))


def one_each(leaks: Iterable[Leak]) -> list[Leak]:
    found: dict[str, Leak] = {}
    for leak in sorted(leaks, key=lambda leak: leak.certainty):
        found.setdefault(leak.where, leak)
    return list(found.values())


def changed_statics(now: Mapping[str, Digest], earlier: Sequence[Mapping[str, Digest]]) -> Iterator[Leak]:
    """Each mapping has a digest for each TABLE.COLUMN of one build's static tables."""
    for where, content in now.items():
        if any(then.get(where, content) != content for then in earlier):
            yield Leak(
                where=where,
                certainty="suspect",
                why="Its table is static, yet it has changed between builds. Old cases now see today's values.",
                examples=(),
                mend=f"Export the history of {where.partition('.')[0]}, and use `shape: versions` or `shape: changes`.",
            )


def _find(past: Past, checks: Sequence[Check]) -> list[Leak]:
    shown = surfaces(past) if past.cases.rows.height else ()
    return one_each([*(leak for surface in shown for check in checks for leak in check(surface)), *in_follow_ups(past)])
