"""From a frozen draft to a bundle: sees the failure from a cold start, redacts, and sees that it is still there."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from casereplay.bundles.bundle import Bundle, Tree, as_blob
from casereplay.bundles.cold_start import MODELS, ColdStartReport, cold_start
from casereplay.bundles.contents import HttpExchange, HttpExchanges
from casereplay.bundles.errors import BundleError
from casereplay.bundles.events import event
from casereplay.bundles.manifest import MOST_ROUNDS, OracleCheck
from casereplay.bundles.replay import finding
from casereplay.bundles.rounds import Round, commonest, described
from casereplay.bundles.runners import BundleRunner
from casereplay.bundles.runtime import imports_of
from casereplay.bundles.sanitiser import Sanitiser
from casereplay.model.base import Json
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import count, listed, percent, quoted
from casereplay.scoring.statistics import lower_bound

UNKNOWN = OracleCheck(kind="fingerprint", name="")
"""A draft's failure, until one has been seen."""
_MORE_ROUNDS = 10
_SURE = 0.9999
"""So low a bound that a second sample of the same size seldom falls under it."""
_LACKING = "Add a file with --fixture GLOB or the agent's `code`, a variable with --env, and a service with --service."


@dataclass(frozen=True)
class FailureSearch:
    """How the failure is to be looked for."""

    live: dict[str, Json]
    names: Sequence[str]
    """Of the checks that are the failure. With none, all that fail are."""
    is_sized: bool
    """The user gave the number of rounds."""
    least_hit_rate: float | None


def witnessed(draft: Bundle, runner: BundleRunner, how: FailureSearch) -> Bundle:
    """The draft with its oracle, its stand-ins and its runtime filled in from what a cold start did."""
    manifest, rounds = draft.manifest, draft.manifest.oracle.rounds
    trees = map(draft.tree, (manifest.code.fixtures, manifest.stand_ins.tool_code, manifest.oracle.rule_code))
    kind = draft.agent.provider if draft.agent else None
    imports = [*imports_of(draft.code, *trees), *filter(None, [kind]), *_modules_run(manifest.entry.commands)]
    played = cold_start(draft, runner, _each(draft, rounds), live=how.live, imports=imports)
    # A live model is paid for by the round, and its recording replays exactly in any case.
    may_grow = not (how.is_sized or played.exchanges)
    is_cheap = may_grow and draft.agent and draft.agent.python and all(one.succeeded for one in played.rounds[0])
    failure = (UNKNOWN,) if is_cheap else _failure(draft, played, how.names)
    hits = sum(all(check in one.failed for check in failure) for one in played.rounds[0])
    if hits < rounds and may_grow:
        more = draft.edited({"oracle.rounds": min(rounds * _MORE_ROUNDS, MOST_ROUNDS)})
        return witnessed(more, runner, FailureSearch(how.live, how.names, True, how.least_hit_rate))
    least = how.least_hit_rate or (1 if hits == rounds else max(1 / rounds, lower_bound(hits, rounds, _SURE)))
    if hits < least * rounds - 1e-9:
        problem = f"It failed in {hits:,} of {count(rounds, 'round')}, which is under {percent(least)}."
        raise InputError(problem, "Lower --least-hit-rate.")
    probe, is_python = played.probe, manifest.runtime.python is not None
    bundle = draft.edited(
        {
            "oracle.failure": failure,
            "oracle.hits": hits,
            "oracle.least_hit_rate": int(least * 10**6) / 10**6,
            "runtime.python": probe.python if is_python else None,
            "runtime.platform": probe.platform,
            "runtime.packages": probe.packages if is_python else {},
            "runtime.needs": probe.needs if is_python else (),
            "surroundings.observed": probe.observed,
            "stand_ins.services": _services(played),
            "stand_ins.shapes": played.shapes,
        }
    )
    return _with_passing_tests(bundle)


def redacted(original: Bundle, runner: BundleRunner, sanitiser: Sanitiser) -> Bundle:
    """Its `sanitiser.survived` says whether the failure still shows."""
    has_services = bool(original.manifest.stand_ins.services)
    # What was digested before redaction would be a plain hash of what was taken out.
    bundle = sanitiser(original.edited({"stand_ins.shapes": {}}))
    if not bundle.manifest.sanitiser.counts and not has_services:
        return bundle.edited({"stand_ins.shapes": original.manifest.stand_ins.shapes})
    try:
        played = _again(bundle, runner)
    except BundleError as fault:
        if bundle.manifest.sanitiser.counts and (not has_services or _shows(original, runner)):
            return bundle.edited({"sanitiser.survived": False})
        why = "A request that differs each time, by an id or a time, cannot be replayed from a recording."
        raise BundleError(fault.code, f"{fault.why} {why}") from None
    is_apart = bundle.code != original.code and not _shows(bundle, runner, original.code)
    return bundle.edited({"stand_ins.shapes": played.shapes, "sanitiser.needs_redacted_code": is_apart})


def _again(bundle: Bundle, runner: BundleRunner, code: Tree | None = None) -> ColdStartReport:
    played = cold_start(bundle, runner, _each(bundle, bundle.manifest.oracle.rounds), code=code)
    status, why = finding(bundle, played, is_own=True)
    if status != "REPRODUCED":
        raise BundleError("ORACLE_UNSTABLE" if status == "NOT_REPRODUCED" else status, why)
    return played


def _shows(bundle: Bundle, runner: BundleRunner, code: Tree | None = None) -> bool:
    try:
        return bool(_again(bundle, runner, code))
    except BundleError:
        return False


def _modules_run(commands: Sequence[Sequence[str]]) -> list[str]:
    """As in `pytest` and `python -m pytest`."""
    return [(argv[2] if argv[2:] and argv[1] == "-m" else argv[0]).partition(".")[0] for argv in commands]


def _each(bundle: Bundle, rounds: int) -> list[int]:
    return [rounds] * (1 + len(bundle.manifest.subject.regressions))


def _failure(draft: Bundle, played: ColdStartReport, names: Sequence[str]) -> tuple[OracleCheck, ...]:
    """The commonest way in which the rounds failed."""
    rounds, subject = played.rounds[0], draft.manifest.subject
    declared = [check for check in draft.manifest.oracle.failure if check != UNKNOWN]
    if played.unmatched:
        mend = "Have it read the address from a variable, and name that with --service."
        raise BundleError("MISSING_INPUT", f"No stand-in could be made for {listed(played.unmatched, most=3)}. {mend}")

    def failed(one: Round) -> list[OracleCheck]:
        if declared or names:
            own = [check for check in one.failed if check in declared or check.name in names]
            return own if len(own) >= len({*names}) + len(declared) else []
        return [] if one.lacks_input else list(one.failed)

    ways = Counter(tuple(check.model_dump_json() for check in failed(one)) for one in rounds if failed(one))
    for way, _ in ways.most_common(1):
        return tuple(map(OracleCheck.model_validate_json, way))
    if lacking := [one for one in rounds if one.lacks_input]:
        mend = "An empty folder needs a file in it. If that is itself the failure, name the crash's type with --oracle."
        raise BundleError("MISSING_INPUT", f"From a cold start: {commonest(lacking)} {_LACKING} {mend}")
    seen = {check.name for one in rounds for check in one.failed}
    for name in (name for name in names if seen and name not in seen):
        raise InputError(f"It fails, but not on {quoted(name)}.", nearest(name, sorted(seen)))
    what = f"The {subject.kind} {quoted(subject.id)} did not fail"
    what += f" on {listed([*map(quoted, names), *[described(declared)] * bool(declared)])}" * bool(names or declared)
    mend = "If it fails only at times, raise --rounds or try another --seed. "
    if subject.kind == "command":
        mend += "An exit code or a line of text is no oracle: give --event, or have it write JUnit XML to {junit}. "
    raise InputError(f"{what} in {count(len(rounds), 'round')}. {commonest(rounds)}".strip(), mend + _LACKING)


def _services(played: ColdStartReport) -> list[dict[str, object]]:
    services: list[dict[str, object]] = []
    for variable in dict.fromkeys(one.variable for one in played.exchanges):
        own = [
            HttpExchange(**one.model_dump(exclude={"variable"})) for one in played.exchanges if one.variable == variable
        ]
        kind = "recorded model replies" if variable in MODELS else "recorded service"
        # A provider's outage was waited out, and is no part of the failure.
        own = [one for one in own if variable not in MODELS or not (one.status in (408, 429) or one.status >= 500)]
        services.append({"variable": variable, "kind": kind, "exchanges": as_blob(HttpExchanges(exchanges=tuple(own)))})
    return services


def _with_passing_tests(bundle: Bundle) -> Bundle:
    """A test that failed must come to pass. One that is deleted, skipped or rewritten has not."""
    oracle = bundle.manifest.oracle
    details = (check.detail for check in oracle.failure)
    tests = [one["test"] for one in details if isinstance(one, dict) and one.keys() == {"test", "outcome"}]
    passing = [event({"test": test, "outcome": "passed"}) for test in tests]
    fixtures = bundle.tree(bundle.manifest.code.fixtures)
    fixtures |= {path: one for path, one in bundle.code.items() if any(_holds_test(path, str(t)) for t in tests)}
    return bundle.edited({"oracle.success": [*oracle.success, *passing], "code.fixtures": fixtures})


def _holds_test(path: str, test: str) -> bool:
    """By its name, as test runners put it into a test's."""
    stem = PurePosixPath(path).name.partition(".")[0]
    return bool(re.search("test|spec", path, re.I)) and (stem == "conftest" or stem in re.split(r"[./\\: ]", test)[:-1])
