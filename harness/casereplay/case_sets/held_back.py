"""Chooses the cases that only a final run replays."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from casereplay.case_sets.build_constraints import BuildConstraints
from casereplay.case_sets.customers import exported_groups
from casereplay.model.base import compact, digest
from casereplay.records.history import RebuiltHistory
from casereplay.study.selection import Select

_TOLERANCE = 0.2
"""Whole groups seldom add up to the wanted number. Missing it by more than this share earns a warning."""


class HoldBackCandidate(NamedTuple):
    """A case of the set."""

    id: str
    outcome: str
    group: str | None

    @property
    def unit(self) -> str:
        """Names what is held back as one: the group, or the case itself if it has none."""
        return self.group or _alone(self.id)


def hold_back(
    past: RebuiltHistory,
    drawn: Sequence[HoldBackCandidate],
    kept: Sequence[HoldBackCandidate],
    memory: BuildConstraints,
) -> list[str]:
    """Holds back the same share of each outcome, and nothing that the agent's developers have already seen.

    The share is that of the drawn cases. A kept case has no weight, so it takes no drawn case's place.
    """
    settings = past.study.settings.cases
    select = settings.select
    still_held = {case.id for case in kept if case.id in memory.kept and memory.kept[case.id].held_back}
    if select is None or not select.hold_back:
        return sorted(still_held)
    place = past.study.place / "cases" / "select" / "hold_back"
    wanted = _wanted(drawn, select)
    held_before = still_held | memory.held_before()

    if settings.group is None:
        held = _choose_cases(drawn, select, memory.seen)
        if len(held) < wanted.total():
            past.exports.warn(
                f"{place}: only {len(held):,} of {wanted.total():,} can be held back, as runs have seen the rest."
            )
        return [*held, *(case.id for case in kept if case.id in held_before and case.id not in memory.seen)]

    seen = _units(past, memory.seen, memory)
    units = _choose_groups(drawn, select, seen, _units(past, held_before, memory) - seen)
    held = [case.id for case in drawn if case.unit in units]
    if abs(len(held) - wanted.total()) > _TOLERANCE * wanted.total():
        past.exports.warn(
            f"{place}: this holds back {len(held):,} where {wanted.total():,} cases are wanted. A group is held back "
            "whole, and never once a run has seen one of its cases."
        )
    return [*held, *(case.id for case in kept if case.unit in units)]


def _alone(case: str) -> str:
    return f"case {case}"


def _units(past: RebuiltHistory, cases: Collection[str], memory: BuildConstraints) -> set[str]:
    """Returns the groups that these cases have or once had, and each case as a group of its own."""
    return exported_groups(past, cases) | memory.stored_groups(cases) | set(map(_alone, cases))


def _choose_cases(cases: Sequence[HoldBackCandidate], select: Select, seen: Collection[str]) -> list[str]:
    unseen = sorted((case for case in cases if case.id not in seen), key=lambda case: _rank(case.id, select))
    held = []
    for outcome, share in _wanted(cases, select).items():
        held += [case.id for case in unseen if case.outcome == outcome][:share]
    return held


def _choose_groups(
    cases: Sequence[HoldBackCandidate], select: Select, seen: set[str], held_before: set[str]
) -> set[str]:
    """Returns the groups that were held back before, and as many unseen ones as best make up each outcome's share."""
    missing = _wanted(cases, select)
    free: dict[str, Counter[str]] = {}
    for case in sorted(cases, key=lambda case: _rank(case.unit, select)):
        if case.unit in held_before:
            missing[case.outcome] -= 1
        elif case.unit not in seen:
            free.setdefault(case.unit, Counter())[case.outcome] += 1
    return held_before | _nearest_groups(free, missing, Counter(case.outcome for case in cases))


def _nearest_groups(groups: Mapping[str, Counter[str]], missing: Counter[str], totals: Counter[str]) -> set[str]:
    """Goes through the groups in order, and takes or returns each for as long as that brings the counts nearer.

    The distance is the sum of each outcome's squared shortfall over its total, so that a rare outcome counts too.
    """
    taken: set[str] = set()
    is_settled = False
    while not is_settled:
        is_settled = True
        for name, outcomes in groups.items():
            sign = -1 if name in taken else 1
            gain = sum(
                (missing[outcome] ** 2 - (missing[outcome] - sign * cases) ** 2) / totals[outcome]
                for outcome, cases in outcomes.items()
            )
            if gain > 1e-12:
                taken ^= {name}
                missing.subtract({outcome: sign * cases for outcome, cases in outcomes.items()})
                is_settled = False
    return taken


def _wanted(cases: Sequence[HoldBackCandidate], select: Select) -> Counter[str]:
    totals = Counter(case.outcome for case in cases)
    return Counter({outcome: int(total * select.hold_back + 0.5) for outcome, total in totals.items()})


def _rank(name: str, select: Select) -> str:
    return digest(compact([select.seed, "held back", name]))
