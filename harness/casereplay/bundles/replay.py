"""Replays a bundle from nothing, and says what came of it in a receipt."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from pydantic import AwareDatetime, Field

from casereplay.bundles.answer_fields import drifted
from casereplay.bundles.bundle import Bundle, Tree
from casereplay.bundles.cold_start import ColdStartReport, cold_start
from casereplay.bundles.errors import BundleError, FaultCode
from casereplay.bundles.rounds import commonest, counted, described
from casereplay.bundles.runners import BundleRunner, runner_named
from casereplay.bundles.runtime import check_runtime, check_surroundings, differences, own_python
from casereplay.incidents.rates import interval
from casereplay.model.base import Digest, Frozen, digest, digest_of
from casereplay.model.words import count, listed, percent

Status: TypeAlias = Literal["REPRODUCED", "NOT_REPRODUCED"] | FaultCode
RECORDED = "The model's replies are recorded ones, so this says nothing of what the model would answer today."


class ReplayReceipt(Frozen):
    status: Status
    why: str
    bundle: Digest | None = None
    code: Digest | None = None
    """Of the code that took the place of the bundle's."""
    runner: str
    runtime: str | None = None
    network: Literal["none", "open"] | None = None
    started_at: AwareDatetime
    finished_at: AwareDatetime
    rebuild_seconds: float | None = None
    """Until the code was restored and its surroundings were set."""
    oracle_version: int | None = None
    seed: int | None = None
    rounds: int = 0
    hits: int = 0
    interval: tuple[float, float] | None = None
    """Of the hit rate, at 95%, for an intermittent failure."""
    artifacts: dict[str, Digest] = {}
    notes: tuple[str, ...] = ()
    files: dict[str, bytes] = Field(default={}, exclude=True, repr=False)
    """The artifacts themselves."""

    @classmethod
    def of_fault(
        cls, fault: BundleError, runner: str, began: datetime, bundle: Digest | None = None
    ) -> "ReplayReceipt":
        return cls(status=fault.code, why=fault.why, bundle=bundle, runner=runner, started_at=began, finished_at=now())


def now() -> datetime:
    return datetime.now(UTC)


@contextmanager
def runner_for(bundle: Bundle, name: str) -> Iterator[BundleRunner]:
    runtime = bundle.manifest.runtime
    with runner_named(name, own_python(None if bundle.agent else runtime), runtime.image) as runner:
        yield runner


def checked_start(bundle: Bundle, runner: BundleRunner, rounds: list[int], code: Tree | None = None) -> ColdStartReport:
    """A cold start that found the interpreter, the packages and the surroundings as they were."""
    played = cold_start(bundle, runner, rounds, code=code)
    check_runtime(bundle.manifest.runtime, played.probe)
    if observed := bundle.manifest.surroundings.observed:
        check_surroundings(observed, played.probe.observed)
    return played


def replay(bundle: Bundle, runner: BundleRunner, code: Tree | None = None, rounds: int | None = None) -> ReplayReceipt:
    manifest, began = bundle.manifest, now()
    oracle, others = manifest.oracle, [0] * len(manifest.subject.regressions)
    try:
        played = checked_start(bundle, runner, [rounds or oracle.rounds, *others], code)
    except BundleError as fault:
        return ReplayReceipt.of_fault(fault, runner.name, began, bundle.digest)
    counts, (status, why) = counted(played.rounds[0], oracle), finding(bundle, played, is_own=code is None)
    return ReplayReceipt(
        status=status,
        why=why,
        bundle=bundle.digest,
        code=None if code is None else tree_digest(code),
        runner=runner.name,
        runtime=runner.runtime,
        network="open" if played.open_because else "none",
        started_at=began,
        finished_at=now(),
        rebuild_seconds=played.rebuild_seconds,
        oracle_version=oracle.version,
        seed=manifest.surroundings.seed,
        rounds=counts.draws,
        hits=counts.failed,
        interval=interval(counts) if oracle.least_hit_rate < 1 or 0 < counts.failed < counts.draws else None,
        artifacts={name: digest(content) for name, content in played.artifacts.items()},
        notes=tuple(_notes(bundle, runner, played)),
        files=played.artifacts,
    )


def finding(bundle: Bundle, played: ColdStartReport, *, is_own: bool) -> tuple[Status, str]:
    oracle, rounds = bundle.manifest.oracle, played.rounds[0]
    hits, misses = [r for r in rounds if r.is_hit(oracle)], [r for r in rounds if not r.is_hit(oracle)]
    showed = f"{len(hits):,} of {count(len(rounds), 'round')} failed on {described(oracle.failure)}"
    if played.unmatched:
        return "MISSING_INPUT", f"No stand-in matches {listed(played.unmatched, most=3)}."
    if moved := drifted(bundle.manifest.stand_ins.shapes, played.shapes):
        return (
            "ORACLE_UNSTABLE",
            f"The stand-in for {listed(moved)} answers with other fields than it did at collection.",
        )
    if hits and len(hits) >= oracle.least_hit_rate * len(rounds) - 1e-9:
        return "REPRODUCED", f"{showed}. {commonest(hits)}"
    if lacking := [one for one in misses if one.lacks_input]:
        return "MISSING_INPUT", commonest(lacking)
    rest = commonest(misses) and f" Of the rest: {commonest(misses)}"
    if not is_own:
        return "NOT_REPRODUCED", f"With this code, {showed}.{rest}"
    least = percent(oracle.least_hit_rate)
    return "ORACLE_UNSTABLE", f"With the same code in the same state, {showed}, where it declares {least}.{rest}"


def tree_digest(tree: Tree) -> Digest:
    return digest_of({path: digest(content.data) for path, content in tree.items()})


def _notes(bundle: Bundle, runner: BundleRunner, played: ColdStartReport) -> Iterator[str]:
    if played.open_because:
        yield f"The network was not shut off: {played.open_because}. Only Python's own connections were refused."
    if any(one.kind == "recorded model replies" for one in bundle.manifest.stand_ins.services):
        yield RECORDED
    if bundle.manifest.runtime.image and runner.name == "local":
        yield "The bundle names an image, which only --runner container uses."
    yield from differences(bundle.manifest.runtime, played.probe)
