"""Runs the checks. A column gets one finding: the first, and a certain one before any suspect."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from casereplay.leaks.backfill import back_filled, back_filled_in_log
from casereplay.leaks.followups import notes_in_follow_ups
from casereplay.leaks.outcomes import by_derivation, by_value, revealed
from casereplay.leaks.surfaces import ShownTable, surfaces
from casereplay.leaks.times import hidden_history, later_months, later_times
from casereplay.model.base import Digest
from casereplay.model.leaks import AuditFindings, Leak
from casereplay.model.run import Progress
from casereplay.records.history import RebuiltHistory

Check = Callable[[ShownTable], Iterable[Leak]]


def certain_leaks(past: RebuiltHistory) -> list[Leak]:
    """These are cheap enough for every build."""
    found = _find(list(surfaces(past)), (by_derivation, by_value, revealed, later_times))
    return [leak for leak in one_each([*found, *notes_in_follow_ups(past)]) if leak.certainty == "certain"]


def examine(past: RebuiltHistory, progress: Progress) -> AuditFindings:
    """Runs the checks that are too slow for every build. The suspects are in order of strength."""
    from casereplay.leaks.screen import screen  # A plain build does without numpy and scipy.

    progress("Looking for leaks", 0, 1)
    if past.cases.rows.is_empty():
        return AuditFindings(not_checked=("Nothing was checked, since the study has no closed case.",))
    shown = list(surfaces(past))
    late = _find(shown, (later_times, later_months))
    others = _find(shown, (by_derivation, back_filled, back_filled_in_log, hidden_history))
    screened = screen(past, shown, {leak.where for leak in late}, progress)
    strengths = {predictor.where: predictor.strength for predictor in screened.screen}
    suspects = [leak for leak in one_each([*others, *late, *screened.suspects]) if leak.certainty == "suspect"]
    suspects.sort(key=lambda leak: -strengths.get(leak.where, 0))
    return screened.model_copy(update={"suspects": tuple(suspects)})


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
                why="Its table is static, yet it has changed between builds, so old cases now see today's values.",
                examples=(),
                mend=f"Export the history of {where.partition('.')[0]}, and use `shape: versions` or `shape: changes`.",
            )


def _find(shown: Sequence[ShownTable], checks: Sequence[Check]) -> list[Leak]:
    with_cases = [surface for surface in shown if surface.past.cases.rows.height]
    return [leak for surface in with_cases for check in checks for leak in check(surface)]
