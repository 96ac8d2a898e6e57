"""Draws the sample.

Cases are ranked by a hash of the seed and the case's id, so newer exports change the draw little.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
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
    """The outcome as the exports have it, since a ruling must not change which cases are drawn."""
    tags: tuple[str, ...]
    always: bool
    """The case meets a condition under `select.always`."""
    pinned: bool = False
    """The case was failed, ruled on or added, so it is in the set even if it is not drawn."""
    ruled_out: bool = False
    forgotten: bool = False

    def has_outcome_or_tag(self, name: str) -> bool:
        return name == self.outcome or name in self.tags

    @property
    def is_absent(self) -> bool:
        """Whether the case is left out even if drawn. No other replaces it, or every earlier run would lack a case."""
        return self.ruled_out or self.forgotten


def draw_sample(
    cases: Sequence[SampleCandidate], select: Select, names: Collection[str], place: Place, warn: Callable[[str], None]
) -> tuple[set[str], Sample]:
    """Returns the ids of the drawn cases, and a description of the sample. `names` are the study's tags and labels.

    The draw ignores what is pinned, and the pinned cases are extra. Otherwise an agent's failures would take the
    places of the cases that measure it.
    """
    _check_quota_names(select, {*names, *(case.outcome for case in cases)}, place)
    latest_day = max((case.day for case in cases), default=date.max)
    first_day, last_day = select.window(latest_day)
    population = [case for case in cases if first_day <= case.day <= last_day]
    population.sort(key=lambda case: digest(compact([select.seed, case.id])))
    size = select.size or len(cases)

    drawn = {case.id for case in cases if case.always}
    drawn |= _fill_quotas(population, select, place, warn)
    if len(drawn) > size:
        warn(f"{place / 'size'}: {count(len(drawn), 'case')} must be in the sample, which is more than {size:,}.")
    for case in population:
        if len(drawn) >= size:
            break
        drawn.add(case.id)

    chosen = drawn | {case.id for case in cases if case.pinned}
    plain_draw = {case.id for case in population[:size]}
    is_enriched = not chosen <= plain_draw
    # A plain draw that happens to meet `at_least` tends to have too many of those cases, so it needs weights too.
    is_stratified = bool(select.at_least or select.always) and size < len(population)
    strata: tuple[Stratum, ...] = ()
    if is_enriched or is_stratified:
        outside_window = [case for case in cases if case.always and not first_day <= case.day <= last_day]
        strata = _divide_into_strata([*population, *outside_window], drawn, select, place, warn)

    present = [case for case in cases if case.id in chosen and not case.is_absent]
    outcomes, tags = _measure_coverage(population, present, select)
    sample = Sample(population=len(population), outcomes=outcomes, tags=tags, enriched=is_enriched, strata=strata)
    return drawn, sample


def _check_quota_names(select: Select, known_names: Collection[str], place: Place) -> None:
    for name in select.at_least:
        if name not in known_names:
            problem = f"{quoted(name)} is neither an outcome nor a tag."
            raise (place / "at_least" / name).error(problem, nearest(name, known_names))


def _fill_quotas(
    population: Sequence[SampleCandidate], select: Select, place: Place, warn: Callable[[str], None]
) -> set[str]:
    """Returns the best-ranked cases of each outcome and tag under `at_least`."""
    drawn: set[str] = set()
    for name, quota in select.at_least.items():
        matching = [case for case in population if case.has_outcome_or_tag(name)]
        taken = matching[:quota]
        drawn.update(case.id for case in taken)
        present = sum(not case.is_absent for case in taken)
        if present < quota:
            warn(f"{place / 'at_least' / name}: the sample is short: there are {present:,} of {quota:,}.")
    return drawn


def _measure_coverage(
    population: Sequence[SampleCandidate], present: Sequence[SampleCandidate], select: Select
) -> tuple[dict[str, Coverage], dict[str, Coverage]]:
    """Counts the cases of each outcome, and of each tag, in the population and in the set."""
    outcome_totals = Counter(case.outcome for case in population)
    outcomes_present = Counter(case.outcome for case in present)

    # A name under `at_least` is listed even if no case has it.
    tag_totals = Counter({name: 0 for name in select.at_least if name not in outcome_totals})
    for case in population:
        tag_totals.update(case.tags)
    tags_present: Counter[str] = Counter()
    for case in present:
        tags_present.update(case.tags)
    return _coverage(outcome_totals, outcomes_present, select), _coverage(tag_totals, tags_present, select)


def _coverage(totals: Counter[str], present: Counter[str], select: Select) -> dict[str, Coverage]:
    return {
        name: Coverage(population=total, chosen=present[name], wanted=select.at_least.get(name, 0))
        for name, total in totals.most_common()
    }


def _divide_into_strata(
    population: Sequence[SampleCandidate],
    drawn: Collection[str],
    select: Select,
    place: Place,
    warn: Callable[[str], None],
) -> tuple[Stratum, ...]:
    """Divides the population into strata. The cases of one stratum all had the same chance of being drawn."""
    quota_names = [name for name, quota in select.at_least.items() if quota]
    cases_by_kind: dict[tuple[bool, tuple[str, ...]], list[SampleCandidate]] = {}
    for case in population:
        if case.forgotten:
            continue
        names: tuple[str, ...] = ()
        if not case.always:
            names = tuple(name for name in quota_names if case.has_outcome_or_tag(name))
        cases_by_kind.setdefault((case.always, names), []).append(case)

    strata = []
    for (_, names), cases in sorted(cases_by_kind.items()):
        sampled = [case for case in cases if case.id in drawn]
        present = sorted(case.id for case in sampled if not case.ruled_out)
        if sampled:
            # A drawn case that is ruled out takes with it the cases that it represented.
            size = round(len(cases) * len(present) / len(sampled))
        else:
            size = sum(not case.ruled_out for case in cases)
        if not size:
            continue
        strata.append(Stratum(population=size, cases=tuple(present)))
        if not present:
            description = _describe_stratum(names, quota_names)
            warn(
                f"{place / 'size'}: the sample has none of the {count(size, 'case')} {description}, "
                "so no result speaks for them. Raise `size`, or ask for fewer cases under `at_least` and `always`."
            )
    # With no strata at all, the pinned cases would be mistaken for a plain draw.
    return tuple(strata) or (Stratum(population=0, cases=()),)


def _describe_stratum(names: Sequence[str], quota_names: Sequence[str]) -> str:
    if not names:
        return "that `at_least` and `always` do not ask for"
    description = f"that are {listed(map(quoted, names))}"
    others = [quoted(name) for name in quota_names if name not in names]
    if others:
        description += f" but not {' or '.join(others)}"
    return description
