"""Finds a small set of parts that still fails, for a failure that shows only some of the time.

This is delta debugging, with a statistical test in place of a single run. It knows nothing about what the parts are.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from casereplay.incidents.stopping_rule import CandidateCounts, StoppingDecision, StoppingRule
from casereplay.scoring.evidence import Finding

P = TypeVar("P", bound=Hashable)
DrawFunction: TypeAlias = Callable[[frozenset[P], int], Sequence[Finding]]
"""Makes a number of fresh draws with only the given parts."""
Purpose: TypeAlias = Literal["search", "confirm", "back off"]

_FAILURES_TO_MEASURE = 15
"""The original is drawn until it has failed this often."""
_MOST_TO_MEASURE = 300
_MOST_ALL_UNRESOLVED = 20
"""The original is given up if none of its first draws, up to this number, can be judged."""
_BATCH = 10
_MOST_SEARCHES = 3
"""Searches are limited, because each confirmation gives a bad candidate another chance to be lucky."""


@dataclass(frozen=True)
class ReductionStep(Generic[P]):
    """The draws on one candidate, and the decision that followed."""

    purpose: Purpose
    removed: tuple[P, ...]
    """The parts removed from the last accepted candidate. It is empty if that candidate itself was drawn again."""
    left: int
    """The number of parts in the candidate."""
    draws: int
    failed: int
    unresolved: int
    decision: StoppingDecision

    @property
    def accepted(self) -> bool:
        return self.decision is StoppingDecision.ACCEPTED


@dataclass(frozen=True)
class Reduction(Generic[P]):
    """The result of a search for the smallest failing set of parts."""

    kept: frozenset[P]
    """These are all the parts, unless a smaller set was confirmed."""
    draws: int
    original: CandidateCounts
    confirmation: CandidateCounts
    """These are fresh draws of `kept`, which played no part in choosing it."""
    confirmed: bool
    one_minimal: bool
    """This is true if `kept` is confirmed, and removing each one of its parts was tried and rejected."""
    unsettled: tuple[P, ...]
    """The kept parts whose removal was not tried, was not decided, or left the draws unresolved."""
    out_of_draws: bool
    rule: str
    """The stopping rule, in words."""
    history: tuple[ReductionStep[P], ...]


def reduce(
    parts: Sequence[P], draw: DrawFunction[P], max_draws: int, needs: Mapping[P, Collection[P]] = {}
) -> Reduction[P]:
    """Searches for a small subset of `parts` that still fails, within `max_draws`.

    The parts in `needs[part]` are kept as long as `part` is. The search tries to remove earlier parts first.
    """
    whole = frozenset(parts)
    measuring_share = max_draws // 3
    original = _measure_original(whole, draw, min(max(measuring_share, 1), max_draws, _MOST_TO_MEASURE))
    if not original.failed:
        return Reduction(
            kept=whole,
            draws=original.draws,
            original=original,
            confirmation=CandidateCounts(),
            confirmed=False,
            one_minimal=False,
            unsettled=tuple(parts),
            out_of_draws=measuring_share <= original.draws < _MOST_TO_MEASURE,
            rule="No candidate was drawn, since the original never failed.",
            history=(),
        )

    rule = StoppingRule.from_original(original)
    search = _Search(parts, draw, needs, rule, max_draws - original.draws)
    confirmation = search.run()
    confirmed = rule.decide(confirmation) is StoppingDecision.ACCEPTED
    unsettled = search.unsettled_parts()
    return Reduction(
        kept=search.best,
        draws=max_draws - search.draws_left,
        original=original,
        confirmation=confirmation,
        confirmed=confirmed,
        one_minimal=confirmed and not unsettled,
        unsettled=unsettled,
        out_of_draws=search.ran_out,
        rule=str(rule),
        history=tuple(search.history),
    )


def _measure_original(whole: frozenset[P], draw: DrawFunction[P], most_draws: int) -> CandidateCounts:
    counts = CandidateCounts()
    while counts.draws < most_draws and counts.failed < _FAILURES_TO_MEASURE:
        if counts.unresolved == counts.draws and counts.draws >= _MOST_ALL_UNRESOLVED:
            break
        failures_wanted = _FAILURES_TO_MEASURE - counts.failed
        number = min(max(failures_wanted, _BATCH // 2), _BATCH, most_draws - counts.draws)
        counts = counts.plus(_draw_exactly(draw, whole, number))
    return counts


def _draw_exactly(draw: DrawFunction[P], kept: frozenset[P], number: int) -> list[Finding]:
    """Returns exactly `number` findings. A draw that was asked for and never came back counts as unresolved."""
    findings = list(draw(kept, number))[:number]
    missing = number - len(findings)
    return findings + [Finding.UNRESOLVED] * missing


class _Group(NamedTuple, Generic[P]):
    """Neighbouring parts that the search tries to remove together."""

    parts: list[P]
    is_needed: bool
    """This is true if the group is already known to have a part that the failure needs."""


class _Search(Generic[P]):
    """The state of one search. A candidate is a subset of the parts, and it is accepted if it still fails."""

    def __init__(
        self,
        parts: Sequence[P],
        draw: DrawFunction[P],
        needs: Mapping[P, Collection[P]],
        rule: StoppingRule,
        draws_left: int,
    ) -> None:
        self.draws_left = draws_left
        self.ran_out = False
        self.history: list[ReductionStep[P]] = []
        self._rule = rule
        self._draw = draw
        self._accepted = [frozenset(parts)]
        """The original, and each candidate that has been accepted since."""
        self._single_removals: dict[P, StoppingDecision] = {}
        """The decision on each single part whose removal from the best candidate has been tried."""
        self._reserved_draws = 0
        self._positions = {part: position for position, part in enumerate(parts)}
        self._needed_by: dict[P, list[P]] = {}
        for part, needed_parts in needs.items():
            for needed in needed_parts:
                self._needed_by.setdefault(needed, []).append(part)

    @property
    def best(self) -> frozenset[P]:
        """Returns the smallest candidate that has been accepted."""
        return self._accepted[-1]

    @property
    def _spare_draws(self) -> int:
        return self.draws_left - self._reserved_draws

    def unsettled_parts(self) -> tuple[P, ...]:
        """Returns the parts of the best candidate that have not been shown to be needed."""
        parts = self._in_order(self.best)
        return tuple(part for part in parts if self._single_removals.get(part) is not StoppingDecision.REJECTED)

    def run(self) -> CandidateCounts:
        """Searches until a result is confirmed or the draws run out. It returns the confirming draws of `best`."""
        to_confirm = self._rule.draws_to_confirm
        searches = 0
        while self.draws_left >= to_confirm:
            searches += 1
            if searches <= _MOST_SEARCHES:
                # Keep enough to confirm and, where the draws allow, to back off and confirm again.
                self._reserved_draws = to_confirm + min(2 * to_confirm, (self.draws_left - to_confirm) // 4)
                self._remove_by_halves()
                self._remove_one_by_one()
            counts = CandidateCounts()
            while counts.draws < to_confirm:
                counts = self._add_draws(self.best, counts, min(_BATCH, to_confirm - counts.draws))
            decision = self._record_decision("confirm", self.best, counts)
            if decision is StoppingDecision.ACCEPTED or len(self._accepted) == 1:
                return counts
            self._back_off()
        self._accepted = self._accepted[:1]
        self._single_removals = {}
        self.ran_out = True
        return CandidateCounts()

    def _remove_by_halves(self) -> None:
        """Removes groups of parts, and splits each group that cannot be removed."""
        stack = [_Group(self._in_order(self.best), is_needed=True)]
        while stack and self._spare_draws > 0:
            group = stack.pop()
            parts = [part for part in group.parts if part in self.best]
            if not parts:
                continue
            if not group.is_needed and self._try_removing(parts):
                continue
            if len(parts) == 1:
                continue
            first_half = parts[: len(parts) // 2]
            second_half = parts[len(parts) // 2 :]
            if self._try_removing(first_half):
                # What is needed must then be in the second half, so no draws are spent on finding that out.
                stack.append(_Group(second_half, is_needed=True))
            else:
                stack.append(_Group(second_half, is_needed=False))
                stack.append(_Group(first_half, is_needed=True))

    def _remove_one_by_one(self) -> None:
        """Tries removing each part, and repeats until every part has been tried against the same candidate."""
        while untried := self._in_order(self.best - self._single_removals.keys()):
            for part in untried:
                if self._spare_draws <= 0:
                    self.ran_out = True
                    return
                if part in self.best:
                    self._try_removing([part])

    def _try_removing(self, parts: Sequence[P]) -> bool:
        """Removes these parts, and all that need them, if the rest still fails. It says whether they were removed."""
        candidate = self.best - self._with_dependants(parts)
        decision = self._test_candidate("search", candidate)
        if decision is StoppingDecision.ACCEPTED:
            self._accepted.append(candidate)
            self._single_removals = {}
            return True
        if len(parts) == 1:
            self._single_removals[parts[0]] = decision
        return False

    def _with_dependants(self, parts: Sequence[P]) -> set[P]:
        closure = set(parts)
        unvisited = list(parts)
        while unvisited:
            for dependant in self._needed_by.get(unvisited.pop(), ()):
                if dependant not in closure:
                    closure.add(dependant)
                    unvisited.append(dependant)
        return closure

    def _back_off(self) -> None:
        """Gives up the best candidate, and each one before it, until one is accepted again on new draws."""
        self._reserved_draws = self._rule.draws_to_confirm
        self._single_removals = {}
        self._accepted.pop()
        while len(self._accepted) > 1 and self._spare_draws > 0:
            if self._test_candidate("back off", self.best) is StoppingDecision.ACCEPTED:
                return
            self._accepted.pop()

    def _test_candidate(self, purpose: Purpose, candidate: frozenset[P]) -> StoppingDecision:
        """Draws a candidate in batches until the stopping rule decides, or no more draws can be spent on it."""
        rule = self._rule
        counts = CandidateCounts()
        while rule.decide(counts) is StoppingDecision.UNDECIDED and counts.draws < rule.most_draws:
            if self._spare_draws <= 0:
                self.ran_out = True
                break
            number = min(rule.batch_size, self._spare_draws, rule.most_draws - counts.draws)
            counts = self._add_draws(candidate, counts, number)
        return self._record_decision(purpose, candidate, counts)

    def _add_draws(self, candidate: frozenset[P], counts: CandidateCounts, number: int) -> CandidateCounts:
        self.draws_left -= number
        return counts.plus(_draw_exactly(self._draw, candidate, number))

    def _record_decision(self, purpose: Purpose, candidate: frozenset[P], counts: CandidateCounts) -> StoppingDecision:
        decision = self._rule.decide(counts)
        if counts.draws:
            removed = tuple(self._in_order(self.best - candidate))
            self.history.append(ReductionStep(purpose, removed, len(candidate), *counts, decision))
        return decision

    def _in_order(self, parts: Iterable[P]) -> list[P]:
        return sorted(parts, key=self._positions.__getitem__)
