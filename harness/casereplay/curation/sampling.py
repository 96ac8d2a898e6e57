"""Draws the sample. Each case's lot is a hash of its id, so newer exports change the draw as little as they can."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from typing import NamedTuple

from casereplay.model.base import compact, digest
from casereplay.model.errors import Place, nearest
from casereplay.model.sample import Coverage, Sample, Stratum
from casereplay.model.words import count, quoted
from casereplay.study.selection import Select


class Candidate(NamedTuple):
    id: str
    day: date
    outcome: str
    """As the exports have it: a ruling must not change which cases are drawn."""
    tags: tuple[str, ...]
    always: bool

    def is_a(self, name: str) -> bool:
        return name == self.outcome or name in self.tags


def draw(
    cases: Sequence[Candidate],
    select: Select,
    pinned: Collection[str],
    absent: Collection[str],
    names: Collection[str],
    place: Place,
    warn: Callable[[str], None],
) -> tuple[set[str], Sample]:
    """`pinned` cases stay, in place of the last that would be drawn. `names` are the study's tags and labels.

    `absent` cases have been ruled out or forgotten. None is replaced, or every run so far would lack a case.
    """
    known = {*names, *(case.outcome for case in cases)}
    for name in (name for name in select.at_least if name not in known):
        raise (place / "at_least" / name).error(
            f"{quoted(name)} is neither an outcome nor a tag.", nearest(name, known)
        )
    first, last = select.window(max((case.day for case in cases), default=date.max))
    population = sorted(
        (c for c in cases if first <= c.day <= last), key=lambda c: digest(compact([select.seed, c.id]))
    )
    size = select.size or len(cases)
    asked = {case.id for case in cases if case.always}
    for name, wanted in select.at_least.items():
        asked.update(found := [case.id for case in population if case.is_a(name)][:wanted])
        if (has := sum(case not in absent for case in found)) < wanted:
            warn(f"{place / 'at_least' / name}: the sample is short: there are {has:,} of {wanted:,}.")
    chosen, drawn = asked | {case.id for case in cases if case.id in pinned}, set(asked)
    if len(chosen) > size:
        warn(f"{place / 'size'}: {count(len(chosen), 'case')} must be in the sample, which is more than {size:,}.")
    for case in population:
        if len(chosen) >= size and case.id not in chosen:
            break
        chosen.add(case.id)
        drawn.add(case.id)
    enriched = not chosen <= {case.id for case in population[:size]}

    def coverage(of: Callable[[Candidate], Iterable[str]], also: Iterable[str]) -> dict[str, Coverage]:
        there = Counter(dict.fromkeys(also, 0))
        there.update(name for case in population for name in of(case))
        taken = Counter(name for case in cases if case.id in chosen and case.id not in absent for name in of(case))
        return {
            n: Coverage(population=total, chosen=taken[n], wanted=select.at_least.get(n, 0))
            for n, total in there.most_common()
        }

    outcomes = coverage(lambda case: [case.outcome], ())
    return chosen, Sample(
        population=len(population),
        outcomes=outcomes,
        tags=coverage(lambda case: case.tags, (name for name in select.at_least if name not in outcomes)),
        enriched=enriched,
        strata=_strata(population, drawn, select) if enriched else (),
    )


def _strata(population: Sequence[Candidate], drawn: Collection[str], select: Select) -> tuple[Stratum, ...]:
    alike: dict[tuple[bool, ...], list[str]] = {}
    for case in population:
        alike.setdefault((case.always, *map(case.is_a, select.at_least)), []).append(case.id)
    return tuple(
        Stratum(population=len(ids), cases=tuple(sorted(i for i in ids if i in drawn)))
        for _, ids in sorted(alike.items())
    )


def hold_back(
    cases: Sequence[Candidate], select: Select, seen: Collection[str], place: Place, warn: Callable[[str], None]
) -> list[str]:
    """The same share of each outcome, and never a case that the agent's makers have already seen."""
    held, wanted = list[str](), 0
    ranked = sorted(cases, key=lambda case: digest(compact([select.seed, "held back", case.id])))
    for outcome, total in Counter(case.outcome for case in cases).items():
        wanted += (share := int(total * select.hold_back + 0.5))
        held += [case.id for case in ranked if case.outcome == outcome and case.id not in seen][:share]
    if len(held) < wanted:
        warn(f"{place / 'hold_back'}: only {len(held):,} of {wanted:,} can be held back, as runs have seen the rest.")
    return sorted(held)
