"""Turns a draft into a bundle: observes the failure in a cold start, redacts, and checks that it still shows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import PurePosixPath

from casereplay.bundles.bundle import Bundle, Tree, as_blob
from casereplay.bundles.cold_start import MODEL_PROVIDERS, ColdStartReport, run_cold_start
from casereplay.bundles.contents import HttpExchange, HttpExchanges
from casereplay.bundles.errors import BundleError
from casereplay.bundles.events import event_check
from casereplay.bundles.manifest import MAX_ROUNDS, OracleCheck
from casereplay.bundles.replay import decide_status
from casereplay.bundles.rounds import Round, describe_checks, most_common_reason, reaches_hit_rate
from casereplay.bundles.runners import BundleRunner
from casereplay.bundles.runtime import find_third_party_imports
from casereplay.bundles.sanitiser import Sanitiser
from casereplay.model.base import Json
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import count, listed, percent, quoted
from casereplay.scoring.statistics import lower_bound

UNKNOWN_FAILURE = OracleCheck(kind="fingerprint", name="")
"""The placeholder for a draft's failure, until one has been observed."""
_MORE_ROUNDS_FACTOR = 10
_HIT_RATE_CONFIDENCE = 0.9999
"""This gives so low a bound that a second sample of the same size seldom falls under it."""
_HIT_RATE_SCALE = 10**6
_HOW_TO_ADD_INPUTS = (
    "Add a file with --fixture GLOB or the agent's `code`, a variable with --env, and a service with --service."
)


@dataclass(frozen=True, kw_only=True)
class FailureSearch:
    """How to look for the failure."""

    live_services: dict[str, Json]
    check_names: Sequence[str]
    """The checks that make up the failure. If none are named, it is all the checks that fail."""
    has_fixed_rounds: bool
    """Whether the number of rounds must stay as it is, as when the user gave it."""
    least_hit_rate: float | None


def observe_failure(draft: Bundle, runner: BundleRunner, search: FailureSearch) -> Bundle:
    """Runs the draft in a cold start, and fills in its oracle, stand-ins and runtime from what happened.

    If the failure does not show in every round, it tries once more with ten times as many rounds.
    """
    round_count = draft.manifest.oracle.rounds
    report = run_cold_start(
        draft,
        runner,
        draft.round_counts(subject=round_count, each_regression=round_count),
        live_services=search.live_services,
        imports=_list_imports(draft),
    )
    # A live model is paid for by the round, and its recording replays exactly in any case.
    may_add_rounds = not (search.has_fixed_rounds or report.exchanges)
    rounds_are_cheap = bool(draft.agent and draft.agent.python)
    if may_add_rounds and rounds_are_cheap and all(round_.succeeded for round_ in report.subject_rounds):
        return _observe_with_more_rounds(draft, runner, search)
    failure = _identify_failure(draft, report, search.check_names)
    hits = sum(round_.fails_all(failure) for round_ in report.subject_rounds)
    if may_add_rounds and hits < round_count:
        return _observe_with_more_rounds(draft, runner, search)

    least_hit_rate = search.least_hit_rate or _estimate_least_hit_rate(hits, round_count)
    if not reaches_hit_rate(hits, round_count, least_hit_rate):
        problem = f"It failed in {hits:,} of {count(round_count, 'round')}, which is under {percent(least_hit_rate)}."
        raise InputError(problem, "Lower --least-hit-rate.")
    changes = {
        "oracle.failure": failure,
        "oracle.hits": hits,
        "oracle.least_hit_rate": int(least_hit_rate * _HIT_RATE_SCALE) / _HIT_RATE_SCALE,
        "runtime.platform": report.probe.platform,
        "surroundings.observed": report.probe.observed,
        "stand_ins.services": _record_services(report),
        "stand_ins.shapes": report.answer_fields,
    }
    if draft.manifest.runtime.python is not None:
        changes["runtime.python"] = report.probe.python
        changes["runtime.packages"] = report.probe.packages
        changes["runtime.needs"] = report.probe.needs
    return _require_failed_tests_to_pass(draft.with_changes(changes))


def _observe_with_more_rounds(draft: Bundle, runner: BundleRunner, search: FailureSearch) -> Bundle:
    round_count = min(draft.manifest.oracle.rounds * _MORE_ROUNDS_FACTOR, MAX_ROUNDS)
    longer_draft = draft.with_changes({"oracle.rounds": round_count})
    return observe_failure(longer_draft, runner, replace(search, has_fixed_rounds=True))


def _estimate_least_hit_rate(hits: int, round_count: int) -> float:
    if hits == round_count:
        return 1
    return max(1 / round_count, lower_bound(hits, round_count, _HIT_RATE_CONFIDENCE))


def _list_imports(draft: Bundle) -> list[str]:
    """Returns the installed modules that the draft's code, model provider and commands use."""
    manifest = draft.manifest
    tool_code = draft.tree(manifest.stand_ins.tool_code)
    rule_code = draft.tree(manifest.oracle.rule_code)
    imports = find_third_party_imports(draft.code, draft.fixtures, tool_code, rule_code)
    if draft.agent and draft.agent.provider:
        imports.append(draft.agent.provider)
    for argv in manifest.entry.commands:
        program = argv[0]
        if len(argv) > 2 and argv[1] == "-m":  # As in `python -m pytest`.
            program = argv[2]
        imports.append(program.partition(".")[0])
    return imports


def _identify_failure(draft: Bundle, report: ColdStartReport, names: Sequence[str]) -> tuple[OracleCheck, ...]:
    """Returns the set of checks on which the rounds most often failed. If none failed, it raises an error."""
    if report.unmatched:
        problem = f"No stand-in could be made for {listed(report.unmatched, most=3)}."
        fix = "Have the code read the address from a variable, and name that variable with --service."
        raise BundleError("MISSING_INPUT", f"{problem} {fix}")
    declared = [check for check in draft.manifest.oracle.failure if check != UNKNOWN_FAILURE]
    # Checks are counted as JSON, because their details may not be hashable.
    failures: Counter[tuple[str, ...]] = Counter()
    for round_ in report.subject_rounds:
        checks = _select_failed_checks(round_, declared, names)
        if checks:
            failures[tuple(check.model_dump_json() for check in checks)] += 1
    if not failures:
        raise _explain_no_failure(draft, report.subject_rounds, declared, names)
    most_common, _ = failures.most_common(1)[0]
    return tuple(map(OracleCheck.model_validate_json, most_common))


def _select_failed_checks(round_: Round, declared: list[OracleCheck], names: Sequence[str]) -> list[OracleCheck]:
    """Returns the round's failed checks that count. If the user asked for some, it must have failed all of those."""
    if declared or names:
        wanted = [check for check in round_.failed if check in declared or check.name in names]
        if len(wanted) < len(set(names)) + len(declared):
            return []
        return wanted
    if round_.lacks_input:
        return []
    return list(round_.failed)


def _explain_no_failure(
    draft: Bundle, rounds: list[Round], declared: list[OracleCheck], names: Sequence[str]
) -> BundleError | InputError:
    lacking_input = [round_ for round_ in rounds if round_.lacks_input]
    if lacking_input:
        problem = f"The code lacked an input in a cold start. {most_common_reason(lacking_input)}"
        fix = "An empty folder needs a file in it. If that is itself the failure, name the crash's type with --oracle."
        return BundleError("MISSING_INPUT", f"{problem} {_HOW_TO_ADD_INPUTS} {fix}")

    failed_names: set[str] = set()
    for round_ in rounds:
        failed_names.update(check.name for check in round_.failed)
    never_failed = [name for name in names if name not in failed_names]
    if failed_names and never_failed:
        name = never_failed[0]
        return InputError(f"It fails, but not on {quoted(name)}.", nearest(name, sorted(failed_names)))

    subject = draft.manifest.subject
    expected = [quoted(name) for name in names]
    if declared:
        expected.append(describe_checks(declared))
    problem = f"The {subject.kind} {quoted(subject.id)} did not fail"
    if expected:
        problem += f" on {listed(expected)}"
    problem += f" in {count(len(rounds), 'round')}. {most_common_reason(rounds)}"
    fix = "If it fails only at times, raise --rounds or try another --seed. "
    if subject.kind == "command":
        fix += "An exit code or a line of text does not count as a failure. "
        fix += "Give --event, or have the command write JUnit XML to {junit}. "
    return InputError(problem.strip(), fix + _HOW_TO_ADD_INPUTS)


def _record_services(report: ColdStartReport) -> list[dict[str, object]]:
    """Returns the manifest's `stand_ins.services`, with the exchanges that each service had."""
    exchanges_by_variable: dict[str, list[HttpExchange]] = {}
    for exchange in report.exchanges:
        exchanges = exchanges_by_variable.setdefault(exchange.variable, [])
        # The agent waited out a provider's outage, which is no part of the failure.
        if exchange.variable in MODEL_PROVIDERS and _is_outage(exchange.status):
            continue
        exchanges.append(HttpExchange(**exchange.model_dump(exclude={"variable"})))
    services: list[dict[str, object]] = []
    for variable, exchanges in exchanges_by_variable.items():
        kind = "recorded model replies" if variable in MODEL_PROVIDERS else "recorded service"
        blob = as_blob(HttpExchanges(exchanges=tuple(exchanges)))
        services.append({"variable": variable, "kind": kind, "exchanges": blob})
    return services


def _is_outage(status: int) -> bool:
    is_busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return is_busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _require_failed_tests_to_pass(bundle: Bundle) -> Bundle:
    """Makes a fix pass each test that failed, so that it cannot delete or skip the test instead.

    The tests' files become fixtures, so a fix cannot rewrite them either.
    """
    oracle = bundle.manifest.oracle
    success = list(oracle.success)
    fixtures = bundle.fixtures
    for check in oracle.failure:
        if isinstance(check.detail, dict) and check.detail.keys() == {"test", "outcome"}:
            test = check.detail["test"]
            success.append(event_check({"test": test, "outcome": "passed"}))
            fixtures |= {path: content for path, content in bundle.code.items() if _holds_test(path, str(test))}
    return bundle.with_changes({"oracle.success": success, "code.fixtures": fixtures})


def _holds_test(path: str, test: str) -> bool:
    """Returns whether a file belongs to a test. Test runners put the file's name into the test's name."""
    if not re.search("test|spec", path, re.IGNORECASE):
        return False
    stem = PurePosixPath(path).name.partition(".")[0]
    test_location = re.split(r"[./\\: ]", test)[:-1]
    return stem == "conftest" or stem in test_location


def redact_bundle(original: Bundle, runner: BundleRunner, sanitiser: Sanitiser) -> Bundle:
    """Returns the redacted bundle, whose `sanitiser.survived` says whether the failure still shows."""
    has_services = bool(original.manifest.stand_ins.services)
    # Digests from before redaction would be plain hashes of the values that are taken out.
    bundle = sanitiser.redact(original.with_changes({"stand_ins.shapes": {}}))
    was_changed = bool(bundle.manifest.sanitiser.counts)
    if not was_changed and not has_services:
        return bundle.with_changes({"stand_ins.shapes": original.manifest.stand_ins.shapes})
    try:
        report = _reproduce(bundle, runner)
    except BundleError as error:
        # With recorded services, redaction is to blame only if the original does replay from the recording.
        if was_changed and (not has_services or _does_reproduce(original, runner)):
            return bundle.with_changes({"sanitiser.survived": False})
        hint = "A request that differs each time, by an id or a time, cannot be replayed from a recording."
        raise BundleError(error.code, f"{error.why} {hint}") from None
    needs_redacted_code = bundle.code != original.code and not _does_reproduce(bundle, runner, original.code)
    return bundle.with_changes(
        {"stand_ins.shapes": report.answer_fields, "sanitiser.needs_redacted_code": needs_redacted_code}
    )


def _reproduce(bundle: Bundle, runner: BundleRunner, code: Tree | None = None) -> ColdStartReport:
    """Runs a cold start, and raises an error unless it shows the failure."""
    round_count = bundle.manifest.oracle.rounds
    round_counts = bundle.round_counts(subject=round_count, each_regression=round_count)
    report = run_cold_start(bundle, runner, round_counts, code=code)
    status, why = decide_status(bundle, report, is_bundles_code=True)
    if status == "REPRODUCED":
        return report
    if status == "NOT_REPRODUCED":
        raise BundleError("ORACLE_UNSTABLE", why)
    raise BundleError(status, why)


def _does_reproduce(bundle: Bundle, runner: BundleRunner, code: Tree | None = None) -> bool:
    try:
        _reproduce(bundle, runner, code)
    except BundleError:
        return False
    return True
