"""Draws the sample. Cases are ranked by a hash of the seed and their id, so newer exports change the draw little."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from typing import NamedTuple

from casereplay.model.base import compact, digest
from casereplay.model.errors import Place, nearest
from casereplay.model.sample import Coverage, Sample, Stratum
from casereplay.model.words import count, listed, quoted
from casereplay.study.selection import Select


class SampleCandidate(NamedTuple):
    """A closed case that no condition excludes."""

    id: str
    day: date
    outcome: str
    """As the exports have it: a ruling must not change which cases are drawn."""
    tags: tuple[str, ...]
    always: bool
    pinned: bool = False
    """It was failed, ruled on or added, so it is in the set even if it is not drawn."""
    ruled_out: bool = False
    forgotten: bool = False

    def is_a(self, name: str) -> bool:
        return name == self.outcome or name in self.tags

    @property
    def is_absent(self) -> bool:
        """Such a case is not replaced, or every run so far would lack a case."""
        return self.ruled_out or self.forgotten


def draw(
    cases: Sequence[SampleCandidate], select: Select, names: Collection[str], place: Place, warn: Callable[[str], None]
) -> tuple[set[str], Sample]:
    """Returns the ids of the drawn cases. The pinned ones are extra. `names` are the study's tags and labels.

    The draw takes no notice of what is pinned. Otherwise an agent's failures would crowd out the cases that measure it.
    """
    known = {*names, *(case.outcome for case in cases)}
    for name in select.at_least:
        if name not in known:
            problem = f"{quoted(name)} is neither an outcome nor a tag."
            raise (place / "at_least" / name).error(problem, nearest(name, known))
    first, last = select.window(max((case.day for case in cases), default=date.max))
    population = [case for case in cases if first <= case.day <= last]
    population.sort(key=lambda case: digest(compact([select.seed, case.id])))
    size = select.size or len(cases)

    drawn = {case.id for case in cases if case.always}
    for name, wanted in select.at_least.items():
        found = [case for case in population if case.is_a(name)][:wanted]
        drawn.update(case.id for case in found)
        present = sum(not case.is_absent for case in found)
        if present < wanted:
            warn(f"{place / 'at_least' / name}: the sample is short: there are {present:,} of {wanted:,}.")
    if len(drawn) > size:
        warn(f"{place / 'size'}: {count(len(drawn), 'case')} must be in the sample, which is more than {size:,}.")
    for case in population:
        if len(drawn) >= size:
            break
        drawn.add(case.id)
    chosen = drawn | {case.id for case in cases if case.pinned}

    def coverage(names_of: Callable[[SampleCandidate], Iterable[str]], also: Iterable[str]) -> dict[str, Coverage]:
        totals = Counter(dict.fromkeys(also, 0))
        totals.update(name for case in population for name in names_of(case))
        taken = Counter(name for case in cases if case.id in chosen and not case.is_absent for name in names_of(case))
        return {
            name: Coverage(population=total, chosen=taken[name], wanted=select.at_least.get(name, 0))
            for name, total in totals.most_common()
        }

    enriched = not chosen <= {case.id for case in population[:size]}
    # A plain draw that happens to meet `at_least` tends to have too many of those cases, so it needs weights too.
    is_stratified = bool(select.at_least or select.always) and size < len(population)
    strata: tuple[Stratum, ...] = ()
    if enriched or is_stratified:
        outside = [case for case in cases if case.always and not first <= case.day <= last]
        strata = _strata([*population, *outside], drawn, select, place, warn)
    outcomes = coverage(lambda case: [case.outcome], ())
    return drawn, Sample(
        population=len(population),
        outcomes=outcomes,
        tags=coverage(lambda case: case.tags, (name for name in select.at_least if name not in outcomes)),
        enriched=enriched,
        strata=strata,
    )


def _strata(
    population: Sequence[SampleCandidate],
    drawn: Collection[str],
    select: Select,
    place: Place,
    warn: Callable[[str], None],
) -> tuple[Stratum, ...]:
    """Divides the population into the kinds of case that each had one chance of being drawn."""
    kinds: dict[tuple[bool, tuple[str, ...]], list[SampleCandidate]] = {}
    asked_for = [name for name, wanted in select.at_least.items() if wanted]
    for case in population:
        names = () if case.always else tuple(filter(case.is_a, asked_for))
        if not case.forgotten:
            kinds.setdefault((case.always, names), []).append(case)

    strata = []
    for (_, names), cases in sorted(kinds.items()):
        sampled = [case for case in cases if case.id in drawn]
        present = sorted(case.id for case in sampled if not case.ruled_out)
        size = sum(not case.ruled_out for case in cases)
        if sampled:
            # A drawn case that is ruled out takes with it the cases that it stood for.
            size = round(len(cases) * len(present) / len(sampled))
        if size:
            strata.append(Stratum(population=size, cases=tuple(present)))
        if size and not present:
            warn(
                f"{place / 'size'}: the sample has none of the {count(size, 'case')} {_described(names, asked_for)}, "
                "so no result speaks for them. Raise `size`, or ask for fewer cases under `at_least` and `always`."
            )
    # With no strata at all, the pinned cases would be taken for a plain draw.
    return tuple(strata) or (Stratum(population=0, cases=()),)


def _described(names: Sequence[str], asked_for: Sequence[str]) -> str:
    if not names:
        return "that `at_least` and `always` do not ask for"
    others = [quoted(name) for name in asked_for if name not in names]
    described = f"that are {listed(map(quoted, names))}"
    return f"{described} but not {' or '.join(others)}" if others else described
