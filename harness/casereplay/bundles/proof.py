"""An A/B on one bundle. Only the code differs: the scenes, tools, rules and answer keys are the bundle's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from casereplay.bundles.answer_fields import drifted
from casereplay.bundles.bundle import Bundle, Tree
from casereplay.bundles.cold_start import ColdStartReport
from casereplay.bundles.errors import BundleError
from casereplay.bundles.replay import RECORDED, ReplayReceipt, checked_start, replay, tree_digest
from casereplay.bundles.rounds import commonest
from casereplay.bundles.runners import BundleRunner
from casereplay.incidents.rates import LEAST_DRAWS, LEVEL, MOST_DRAWS, USUAL_DRAWS, draws_to_prove, fisher
from casereplay.model.base import Digest, Frozen, digest
from casereplay.model.incident import DrawCounts
from casereplay.model.run import Progress
from casereplay.model.words import count, listed, quoted

GATE_STARTS = 10
_FEWEST_OLD = 3
"""With 10 clean rounds of the new code, the fewest that Fisher's test accepts."""


class RunnerTally(Frozen):
    """Cold starts on one runner."""

    runner: str
    starts: int
    old_failed: int
    new_succeeded: int


class BundleProof(Frozen):
    status: Literal["PROVEN_FIX", "UNPROVEN_FIX"]
    reasons: tuple[str, ...]
    bundle: Digest | None = None
    new_code: Digest | None = None
    changed: tuple[str, ...] = ()
    """The files in which the new code differs."""
    deleted: tuple[str, ...] = ()
    new_rounds: int = 0
    """At each cold start."""
    p_value: float | None = None
    regressions: dict[str, bool] = {}
    cold_starts: tuple[RunnerTally, ...] = ()
    old: ReplayReceipt | None = None
    """The first, or the one that did not reproduce."""
    new_artifacts: dict[str, Digest] = {}
    notes: tuple[str, ...] = ()


@dataclass
class ProofBuilder:
    """One proof, as it gathers evidence. It stops at the first thing that stands against the fix."""

    bundle: Bundle
    new: Tree
    rounds: int | None
    progress: Progress
    reasons: list[str] = field(default_factory=list)
    _old: ReplayReceipt | None = None
    _played: ColdStartReport | None = None
    _p_value: float | None = None
    _regressions: dict[str, bool] = field(default_factory=dict)
    _tallies: list[RunnerTally] = field(default_factory=list)

    def on(self, runner: BundleRunner, starts: int) -> None:
        (old_rounds, new_rounds), failed, succeeded, made = self._sizes(), 0, 0, 0
        while made < starts and not self.reasons:
            self.progress(f"Cold starts on the {runner.name} runner", made, starts)
            made, receipt = made + 1, replay(self.bundle, runner, rounds=old_rounds)
            if receipt.status != "REPRODUCED":
                self._old = receipt
                self.reasons.append(f"The old code does not show the failure: {receipt.status}. {receipt.why}")
                break
            failed, self._old = failed + 1, self._old or receipt
            self.reasons += self._against(self.bundle, self.new, runner, new_rounds, made - 1)
            succeeded += not self.reasons
            old = DrawCounts(draws=receipt.rounds, failed=receipt.hits, unresolved=0)
            if not self.reasons:
                self._p_value = max(
                    self._p_value or 0, fisher(old, DrawCounts(draws=new_rounds, failed=0, unresolved=0))
                )
            if (self._p_value or 0) > LEVEL:
                self.reasons.append(f"So few rounds could differ by chance: p is {self._p_value:.3g}. Raise --rounds.")
        self._tallies.append(RunnerTally(runner=runner.name, starts=made, old_failed=failed, new_succeeded=succeeded))

    def on_other(self, other: Bundle, code: Tree, runner: BundleRunner) -> None:
        found = list(self._against(other, code, runner, max(other.manifest.oracle.rounds, LEAST_DRAWS), 0))
        self._regressions[other.manifest.subject.id] = not found
        self.reasons += [f"On the bundle of {quoted(other.manifest.subject.id)}: {reason}" for reason in found]

    def proof(self) -> BundleProof:
        old = self.bundle.code
        differing = (
            p for p in {*old, *self.new} if p not in old or p not in self.new or old[p].data != self.new[p].data
        )
        changed = sorted(set(differing) - self.bundle.manifest.code.fixtures.keys())
        if not (changed or self.reasons):
            self.reasons.append("The new code is the same as the old, so the two differed by chance.")
        return BundleProof(
            status="UNPROVEN_FIX" if self.reasons or self._p_value is None else "PROVEN_FIX",
            reasons=tuple(self.reasons),
            bundle=self.bundle.digest,
            new_code=tree_digest(self.new),
            changed=tuple(changed),
            deleted=tuple(path for path in changed if path not in self.new),
            new_rounds=self._sizes()[1],
            p_value=self._p_value,
            regressions=self._regressions,
            cold_starts=tuple(self._tallies),
            old=self._old,
            new_artifacts={n: digest(data) for n, data in (self._played.artifacts if self._played else {}).items()},
            notes=tuple(self._notes()),
        )

    def _sizes(self) -> tuple[int, int]:
        oracle = self.bundle.manifest.oracle
        old = max(oracle.rounds, _FEWEST_OLD)
        if oracle.least_hit_rate < 1:
            seen = DrawCounts(draws=oracle.rounds, failed=min(oracle.hits, oracle.rounds), unresolved=0)
            old = max(old, self.rounds or draws_to_prove(seen, MOST_DRAWS))
        # Never fewer than were recorded, or a recorded reply that it still gets wrong could go unplayed.
        return old, max(old, self.rounds or (USUAL_DRAWS if self.bundle.agent else LEAST_DRAWS))

    def _against(self, bundle: Bundle, code: Tree, runner: BundleRunner, rounds: int, reseed: int) -> Iterator[str]:
        manifest, is_own = bundle.manifest, bundle is self.bundle
        names = manifest.subject.regressions
        if reseed:  # a fix must not hang on the one seed
            seed = (manifest.surroundings.seed + reseed * rounds) % 2**31
            bundle = bundle.edited({"surroundings.seed": seed, "surroundings.observed": None})
        try:
            played = checked_start(bundle, runner, [rounds, *[manifest.oracle.rounds] * len(names)], code)
        except BundleError as fault:
            yield f"The new code could not be tried: {fault.code}. {fault.why}"
            return
        self._played = played if is_own else self._played
        if played.unmatched:
            is_model = any(one.kind == "recorded model replies" for one in manifest.stand_ins.services)
            recorded = " Recorded model replies cannot prove a fix that changes the prompt." * is_model
            yield f"The new code made a request that no stand-in matches: {listed(played.unmatched, most=3)}.{recorded}"
            return
        if moved := drifted(manifest.stand_ins.shapes, played.shapes):
            yield f"The stand-in for {listed(moved)} answers the new code with other fields than it did the old."
        for name, own in zip((None, *names), played.rounds, strict=True):
            short = [one for one in own if not one.succeeded]
            if name is not None and is_own:
                self._regressions[name] = self._regressions.get(name, True) and not short
            if short:
                what = "the success oracle" if name is None else f"the regression {quoted(name)}"
                yield f"The new code misses {what} in {len(short):,} of {count(len(own), 'round')}. {commonest(short)}"

    def _notes(self) -> Iterator[str]:
        manifest = self.bundle.manifest
        yield from (note for note in (self._old.notes if self._old else ()) if note != RECORDED or not self.reasons)
        fixtures = self.bundle.tree(manifest.code.fixtures)
        if kept := [path for path, one in fixtures.items() if self.new.get(path, one).data != one.data]:
            yield f"A fix cannot replace a fixture, so the bundle's own ran: {listed(kept)}."
        if self.reasons:
            return
        if not self._regressions:
            yield "No regression was named, so this shows nothing of any other case."
        if self.bundle.agent and (unjudged := self.bundle.standard.unjudged):
            yield f"A bundle holds no judged rule, so this shows nothing of {listed(map(quoted, unjudged))}."
        if manifest.parent:
            yield f"This bundle is minimised. Prove the fix on its parent too: {manifest.parent.digest}."
        if not (self.bundle.agent or manifest.oracle.success):
            yield "The bundle names no success event. This shows that the command now ends well, not that it is right."


def shared_with_tools(bundle: Bundle, new: Tree) -> Iterator[str]:
    """Python tools are loaded first, in the agent's process, so an agent that imports their files gets the old ones."""
    entry = bundle.agent and bundle.agent.python and bundle.path_of(bundle.agent.python)
    for path, content in bundle.tree(bundle.manifest.stand_ins.tool_code).items():
        if path != entry and path in new and new[path].data != content.data:
            yield (
                f"{path} has changed, and the study's tools use it, so the bundle's copy would run in its place. "
                "Keep what the agent needs in a file of its own."
            )
