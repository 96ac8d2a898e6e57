"""Chooses the cases that only a final run replays."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from casereplay.model.base import compact, digest
from casereplay.model.errors import Place
from casereplay.study.selection import Select

_TOLERANCE = 0.2
"""Whole groups seldom add up to the wanted number. Missing it by more than this share earns a warning."""


class Holdable(NamedTuple):
    """A case of the set."""

    id: str
    outcome: str
    group: str | None


def hold_back_cases(
    cases: Sequence[Holdable], select: Select, seen: Collection[str], place: Place, warn: Callable[[str], None]
) -> list[str]:
    """Holds back the same share of each outcome, and never a case that the agent's developers have already seen."""
    wanted = _wanted(cases, select)
    unseen = sorted((case for case in cases if case.id not in seen), key=lambda case: _rank(case.id, select))
    held = []
    for outcome, share in wanted.items():
        held += [case.id for case in unseen if case.outcome == outcome][:share]
    if len(held) < wanted.total():
        warn(f"{place}: only {len(held):,} of {wanted.total():,} can be held back, as runs have seen the rest.")
    return sorted(held)


def hold_back_groups(
    cases: Sequence[Holdable],
    select: Select,
    *,
    seen: Collection[str],
    held_before: Collection[str],
    place: Place,
    warn: Callable[[str], None],
) -> list[str]:
    """Holds back whole groups, as near to the same share of each outcome as they allow.

    `seen` and `held_before` have the `unit_of` each group. One that was held back stays so, unless it has been seen.
    """
    outcomes: dict[str, Counter[str]] = {}
    for case in cases:
        unit = unit_of(case.id, case.group)
        if unit not in seen:
            outcomes.setdefault(unit, Counter())[case.outcome] += 1
    wanted = _wanted(cases, select)
    held = {unit for unit in outcomes if unit in held_before}
    free = sorted(outcomes.keys() - held, key=lambda unit: _rank(unit, select))
    missing = wanted.copy()
    for unit in held:
        missing.subtract(outcomes[unit])
    held |= _nearest_groups({unit: outcomes[unit] for unit in free}, missing, Counter(case.outcome for case in cases))

    found = sorted(case.id for case in cases if unit_of(case.id, case.group) in held)
    if abs(len(found) - wanted.total()) > _TOLERANCE * wanted.total():
        warn(
            f"{place}: {len(found):,} cases are held back where {wanted.total():,} are wanted. Groups are held back "
            "whole, and never once a run has seen one of their cases."
        )
    return found


def unit_of(case: str, group: str | None) -> str:
    """Names what is held back as one: the group, or the case itself if it has none."""
    return group or f"case {case}"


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


def _wanted(cases: Sequence[Holdable], select: Select) -> Counter[str]:
    totals = Counter(case.outcome for case in cases)
    return Counter({outcome: int(total * select.hold_back + 0.5) for outcome, total in totals.items()})


def _rank(name: str, select: Select) -> str:
    return digest(compact([select.seed, "held back", name]))
