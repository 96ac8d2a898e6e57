"""Delta debugging for a failure that shows only some of the time. It knows nothing of what the parts are."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

from casereplay.incidents.stopping_rule import CandidateCounts, StoppingDecision, StoppingRule
from casereplay.scoring.evidence import Finding

P = TypeVar("P", bound=Hashable)
Draw: TypeAlias = Callable[[frozenset[P], int], Sequence[Finding]]
Purpose: TypeAlias = Literal["search", "confirm", "back off"]

_FAILURES_TO_MEASURE, _MOST_TO_MEASURE, _MOST_ALL_UNRESOLVED = 15, 300, 20
_BATCH = 10
# Each confirmation is another chance for a bad candidate to be lucky.
_MOST_SEARCHES = 3


@dataclass(frozen=True)
class ReductionStep(Generic[P]):
    purpose: Purpose
    removed: tuple[P, ...]
    """From the candidate last accepted. Empty where that one is itself drawn again."""
    left: int
    """How many parts were drawn."""
    draws: int
    failed: int
    unresolved: int
    decision: StoppingDecision

    @property
    def accepted(self) -> bool:
        return self.decision is StoppingDecision.ACCEPTED


@dataclass(frozen=True)
class Reduction(Generic[P]):
    kept: frozenset[P]
    """All the parts, unless a smaller set was confirmed."""
    draws: int
    original: CandidateCounts
    confirmation: CandidateCounts
    """Fresh draws of `kept`, which had no part in choosing it."""
    confirmed: bool
    one_minimal: bool
    """It is confirmed, and the removal of each part from it was tried and rejected."""
    unsettled: tuple[P, ...]
    """The kept parts whose removal was not tried, not decided, or left the draws unresolved."""
    out_of_draws: bool
    rule: str
    history: tuple[ReductionStep[P], ...]

    @property
    def original_failed(self) -> bool:
        return self.original.failed > 0


def reduce(parts: Sequence[P], draw: Draw[P], max_draws: int, needs: Mapping[P, Collection[P]] = {}) -> Reduction[P]:
    """`draw(kept, n)` makes n fresh draws. `needs[p]` stay while p does. Earlier parts are tried first."""
    whole = frozenset(parts)
    original = _measure(whole, draw, min(max(max_draws // 3, 1), max_draws, _MOST_TO_MEASURE))
    if not original.failed:
        rule = "No candidate was drawn, since the original never failed."
        short = max_draws // 3 <= original.draws < _MOST_TO_MEASURE
        return Reduction(
            whole, original.draws, original, CandidateCounts(), False, False, tuple(parts), short, rule, ()
        )
    search = _Search(parts, draw, needs, StoppingRule.after(original), max_draws - original.draws)
    confirmation = search.run()
    kept = search.chain[-1]
    confirmed = search.rule.decide(confirmation) is StoppingDecision.ACCEPTED
    unsettled = tuple(part for part in search.in_order(kept) if search.tried.get(part) is not StoppingDecision.REJECTED)
    return Reduction(
        kept=kept,
        draws=max_draws - search.left,
        original=original,
        confirmation=confirmation,
        confirmed=confirmed,
        one_minimal=confirmed and not unsettled,
        unsettled=unsettled,
        out_of_draws=search.ran_out,
        rule=str(search.rule),
        history=tuple(search.history),
    )


def _measure(whole: frozenset[P], draw: Draw[P], most: int) -> CandidateCounts:
    counts = CandidateCounts()
    while counts.draws < most and counts.failed < _FAILURES_TO_MEASURE:
        if counts.unresolved == counts.draws >= _MOST_ALL_UNRESOLVED:
            break
        wanted = min(max(_FAILURES_TO_MEASURE - counts.failed, _BATCH // 2), _BATCH, most - counts.draws)
        counts = counts.plus(_exactly(draw, whole, wanted))
    return counts


def _exactly(draw: Draw[P], kept: frozenset[P], n: int) -> list[Finding]:
    """A draw that was asked for and never came back is spent, and unresolved."""
    return [*draw(kept, n), *[Finding.UNRESOLVED] * n][:n]


class _Search(Generic[P]):
    def __init__(
        self, parts: Sequence[P], draw: Draw[P], needs: Mapping[P, Collection[P]], rule: StoppingRule, left: int
    ) -> None:
        self.rule, self.left, self.ran_out = rule, left, False
        self.chain = [frozenset(parts)]
        """The original, and each candidate accepted since."""
        self.tried: dict[P, StoppingDecision] = {}
        """What came of removing one part from the last of the chain."""
        self.history: list[ReductionStep[P]] = []
        self._draw, self._reserve = draw, 0
        self._places = {part: place for place, part in enumerate(parts)}
        self._needed_by: dict[P, list[P]] = {}
        for part, needed in needs.items():
            for other in needed:
                self._needed_by.setdefault(other, []).append(part)

    def in_order(self, parts: Iterable[P]) -> list[P]:
        return sorted(parts, key=self._places.__getitem__)

    def run(self) -> CandidateCounts:
        """Leaves the result last in the chain, and gives its confirmation."""
        fresh, searches = self.rule.to_confirm, 0
        while self.left >= fresh:
            if (searches := searches + 1) <= _MOST_SEARCHES:
                # Enough to confirm and, where the draws allow, to back off and confirm again.
                self._reserve = fresh + min(2 * fresh, (self.left - fresh) // 4)
                self._halve()
                self._try_each()
            counts = CandidateCounts()
            while counts.draws < fresh:
                counts = self._more(self.chain[-1], counts, min(_BATCH, fresh - counts.draws))
            if self._note("confirm", self.chain[-1], counts) is StoppingDecision.ACCEPTED or len(self.chain) == 1:
                return counts
            self._back_off()
        self.chain, self.tried, self.ran_out = self.chain[:1], {}, True
        return CandidateCounts()

    def _halve(self) -> None:
        """Removes runs of parts, and splits each run that cannot go."""
        waiting = [(self.in_order(self.chain[-1]), True)]
        while waiting and self.left > self._reserve:
            run, is_needed = waiting.pop()
            run = [part for part in run if part in self.chain[-1]]
            if not run or (not is_needed and self._remove(run)) or len(run) == 1:
                continue
            first, second = run[: len(run) // 2], run[len(run) // 2 :]
            # If the first half can go, what is needed is in the second, and no draws are spent on learning that.
            waiting += [(second, True)] if self._remove(first) else [(second, False), (first, True)]

    def _try_each(self) -> None:
        """Goes round until every part has been tried against the same set."""
        while untried := self.in_order(self.chain[-1] - self.tried.keys()):
            for part in untried:
                if self.left <= self._reserve:
                    self.ran_out = True
                    return
                if part in self.chain[-1]:
                    self._remove([part])

    def _remove(self, run: Sequence[P]) -> bool:
        gone, following = set(run), list(run)
        while following:
            for part in self._needed_by.get(following.pop(), ()):
                if part not in gone:
                    gone.add(part)
                    following.append(part)
        candidate = self.chain[-1] - gone
        decision = self._judge("search", candidate)
        if decision is StoppingDecision.ACCEPTED:
            self.chain.append(candidate)
            self.tried = {}
        elif len(run) == 1:
            self.tried[run[0]] = decision
        return decision is StoppingDecision.ACCEPTED

    def _back_off(self) -> None:
        self._reserve, self.tried = self.rule.to_confirm, {}
        self.chain.pop()
        while len(self.chain) > 1 and self.left > self._reserve:
            if self._judge("back off", self.chain[-1]) is StoppingDecision.ACCEPTED:
                return
            self.chain.pop()

    def _judge(self, purpose: Purpose, candidate: frozenset[P]) -> StoppingDecision:
        counts = CandidateCounts()
        while self.rule.decide(counts) is StoppingDecision.UNDECIDED and counts.draws < self.rule.most_draws:
            if self.left <= self._reserve:
                self.ran_out = True
                break
            wanted = min(self.rule.batch, self.left - self._reserve, self.rule.most_draws - counts.draws)
            counts = self._more(candidate, counts, wanted)
        return self._note(purpose, candidate, counts)

    def _more(self, candidate: frozenset[P], counts: CandidateCounts, n: int) -> CandidateCounts:
        self.left -= n
        return counts.plus(_exactly(self._draw, candidate, n))

    def _note(self, purpose: Purpose, candidate: frozenset[P], counts: CandidateCounts) -> StoppingDecision:
        decision = self.rule.decide(counts)
        if counts.draws:
            removed = tuple(self.in_order(self.chain[-1] - candidate))
            self.history.append(ReductionStep(purpose, removed, len(candidate), *counts, decision))
        return decision
