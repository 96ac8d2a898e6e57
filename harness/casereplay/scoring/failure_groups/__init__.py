"""What the failed cases have in common that the passed ones do not, as short conditions in words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from casereplay.model.base import Frozen, digest
from casereplay.model.scene import ChunkSource, Scene
from casereplay.scoring.failure_groups import descriptions
from casereplay.scoring.failure_groups.candidates import candidates
from casereplay.scoring.failure_groups.measurements import Tagged, read, survey
from casereplay.scoring.failure_groups.search import search
from casereplay.scoring.failure_groups.terms import Term, all_met, as_sql

SEARCHED_FAILURES = 800
SEARCHED_PASSES = 1_200
_PAGE = 2_000


class FailureGroup(Frozen):
    name: str
    """The condition, in a few plain words."""
    sentence: str
    cases: tuple[str, ...]
    """Every failed case that meets the condition, whether or not an earlier cluster has it too."""
    failures: int
    """How many cases failed in all."""
    share_of_passes: float
    """The share that meet the condition. In a large run it is of a sample, and the sentence says so."""
    when: str | None
    """The condition in SQLite, over `request` and the scene's tables. None where a tag is part of it."""


class _Kept(NamedTuple):
    lot: str
    """A shuffle that owes nothing to the order of `add`, so the same run always gives the same sample."""
    scene: str
    """As JSON, which takes a fifth of the memory."""
    tags: tuple[str, ...]


class FailureGrouper:
    """No chunk is read before `found`, since a run with no failure needs none."""

    def __init__(self, chunks: ChunkSource, expect: Callable[[Sequence[Scene]], None] = lambda _: None) -> None:
        self._chunks, self._expect = chunks, expect
        self._failed: list[_Kept] = []
        self._passed: list[_Kept] = []
        self._passes, self._last_lot = 0, "~"

    def add(self, case: str, scene: str, tags: Sequence[str], failed: bool) -> None:
        """The scene is given as JSON."""
        self._passes += not failed
        if (lot := digest(case)) < self._last_lot or failed:
            (self._failed if failed else self._passed).append(_Kept(lot, scene, tuple(tags)))
        if len(self._passed) > 2 * SEARCHED_PASSES:
            self._passed = sorted(self._passed)[:SEARCHED_PASSES]
            self._last_lot = self._passed[-1].lot

    def found(self) -> tuple[FailureGroup, ...]:
        """The best first. Each later one stands out among the cases that the earlier ones leave."""
        if not self._failed or not self._passed:
            return ()
        failed = sorted(self._failed)
        both = self._opened([*failed[:SEARCHED_FAILURES], *sorted(self._passed)[:SEARCHED_PASSES]])
        others = failed[SEARCHED_FAILURES:]
        searched, passed = both[: len(failed) - len(others)], both[len(failed) - len(others) :]
        readings = survey(both, self._chunks)
        conditions = search(candidates(readings), (1 << len(searched)) - 1, len(searched) + len(passed))
        clusters = []
        for terms, more in zip(conditions, self._meeting(conditions, others), strict=True):
            met = all_met(terms, readings)
            cases = sorted(_ids(searched, met) + more)
            share = (met >> len(searched)).bit_count() / len(passed)
            sample = len(passed) if len(passed) < self._passes else None
            cluster = FailureGroup(
                name=descriptions.name(terms),
                sentence=descriptions.sentence(terms, len(cases), len(failed), share, sample),
                cases=tuple(cases),
                failures=len(failed),
                share_of_passes=share,
                when=as_sql(terms),
            )
            clusters.append(cluster)
        return tuple(clusters)

    def _meeting(self, conditions: Sequence[Sequence[Term]], cases: Sequence[_Kept]) -> list[list[str]]:
        """For each condition, the cases that meet it. Only the tables that a condition names are read."""
        measures = {measure for terms in conditions for term in terms for measure in term.measures}
        meeting: list[list[str]] = [[] for _ in conditions]
        for start in range(0, len(cases) if conditions else 0, _PAGE):
            page = self._opened(cases[start : start + _PAGE])
            readings = read(measures, page, self._chunks)
            for ids, terms in zip(meeting, conditions, strict=True):
                ids += _ids(page, all_met(terms, readings))
        return meeting

    def _opened(self, kept: Sequence[_Kept]) -> list[Tagged]:
        cases = [Tagged(Scene.model_validate_json(one.scene), one.tags) for one in kept]
        self._expect([case.scene for case in cases])
        return cases


def _ids(cases: Sequence[Tagged], met: int) -> list[str]:
    return [case.scene.id for n, case in enumerate(cases) if met >> n & 1]
