"""Drives one cold start from outside: builds its job, reads its report, and has the oracle judge each round."""

import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.request import getproxies

from pydantic import ValidationError

from casereplay.bundles.answer_fields import AnswerFields, collect_answer_fields
from casereplay.bundles.bundle import Bundle, Tree, canonical_json
from casereplay.bundles.contents import HttpExchange
from casereplay.bundles.errors import BundleError
from casereplay.bundles.events import CommandResult, judge_command
from casereplay.bundles.manifest import MAX_TIMEOUT_SECONDS, Oracle
from casereplay.bundles.rounds import Round, dump_rounds, last_line
from casereplay.bundles.runners import BundleRunner
from casereplay.bundles.runtime import Probe, read_bootstrap_source, read_zone_file
from casereplay.bundles.trial_judge import JudgeInput
from casereplay.model.base import Frozen, Json
from casereplay.model.trial import Trial
from casereplay.scoring.python_rules import PythonRules
from casereplay.user_code.loader import guarded

MODEL_PROVIDERS = {"OPENAI_BASE_URL": "openai", "ANTHROPIC_BASE_URL": "anthropic"}
"""Maps each variable that holds a model's address to its provider."""
_BOOTSTRAP_FILES = ("__init__.py", "driver.py", "network.py", "standins.py", "commands.py", "shim.py", "probe.py")
_START_UP_SECONDS = 120
_SPARE_SECONDS_PER_ROUND = 30
_JUDGING_SECONDS_PER_TRIAL = 10


class ServiceExchange(HttpExchange):
    """An exchange, with the variable that holds the address of its service."""

    variable: str


class _DriverReport(Frozen):
    """What `bootstrap.driver` prints."""

    why_network_open: str | None
    unmatched: tuple[str, ...]
    exchanges: tuple[ServiceExchange, ...]
    probe: Probe | None = None
    ready_at: float = 0
    rounds: list[list[dict[str, Any]]] = []
    start_error: str | None = None
    """Why the agent would not start, or the Python rules would not load."""
    lacks_file: bool = False
    """Whether the agent would not start because one of its files or its program is not there."""
    verdicts: list[list[Round]] = []


@dataclass(frozen=True)
class ColdStartReport:
    """What happened in a cold start, and what the oracle made of it."""

    rounds: list[list[Round]]
    """The subject's rounds, followed by those of each regression."""
    probe: Probe
    why_network_open: str | None
    unmatched: tuple[str, ...]
    """The requests and connections that no stand-in could answer."""
    exchanges: tuple[ServiceExchange, ...]
    answer_fields: AnswerFields
    rebuild_seconds: float
    artifacts: dict[str, bytes]

    @property
    def subject_rounds(self) -> list[Round]:
        return self.rounds[0]


def run_cold_start(
    bundle: Bundle,
    runner: BundleRunner,
    round_counts: Sequence[int],
    *,
    code: Tree | None = None,
    live_services: dict[str, Json] | None = None,
    imports: Sequence[str] = (),
) -> ColdStartReport:
    """Runs the bundle's agent or commands in an empty folder, and judges each round.

    `code` runs in place of the bundle's own. At collection, `live_services` has the real services to record, and
    `imports` has the modules whose packages the probe should find.
    """
    started_at = time.time()
    if code is None:
        code = bundle.code
    job = _build_run_job(bundle, code, live_services)
    job["rounds"] = list(round_counts)
    job["imports"] = list(imports)
    seconds = sum(round_counts) * (bundle.manifest.entry.timeout + _SPARE_SECONDS_PER_ROUND)
    report, log = _run_job(runner, job, seconds)
    if report.probe is None or not _has_expected_rounds(report, round_counts):
        raise BundleError("STATE_MISMATCH", "The cold start did not report the rounds that were asked of it.")

    trials: list[list[Trial]] = []
    unmatched = report.unmatched
    if report.start_error:
        not_started = Round(finished=False, why=report.start_error, lacks_file=report.lacks_file)
        verdicts = [[not_started] * round_count for round_count in round_counts]
    elif bundle.agent:
        trials = _parse_rounds(report, Trial)
        verdicts, unmatched_by_rules = _judge_trials(bundle, runner, trials, code)
        unmatched += unmatched_by_rules
    else:
        verdicts = _judge_commands(_parse_rounds(report, CommandResult), bundle.manifest.oracle)
    return ColdStartReport(
        rounds=verdicts,
        probe=report.probe,
        why_network_open=report.why_network_open,
        unmatched=tuple(dict.fromkeys(unmatched)),
        exchanges=report.exchanges,
        answer_fields=collect_answer_fields(list(chain.from_iterable(trials)), report.exchanges),
        rebuild_seconds=round(max(0, report.ready_at - started_at), 3),
        artifacts={
            "rounds.json": canonical_json(report.rounds),
            "verdicts.json": canonical_json(dump_rounds(verdicts)),
            "log.txt": log,
        },
    )


def _build_job(bundle: Bundle, task: str, trees: dict[str, Tree]) -> dict[str, Json]:
    """Returns what every job has: the surroundings, the bootstrap code and the files. Each tree gets the fixtures."""
    surroundings = bundle.manifest.surroundings
    return {
        "task": task,
        **surroundings.model_dump(include={"zone", "locale", "seed", "environment"}),
        "clock": surroundings.clock.timestamp(),
        "zone_file": base64.b64encode(read_zone_file(surroundings.zone)).decode(),
        "programs": {name: read_bootstrap_source(name) for name in _BOOTSTRAP_FILES},
        "folder": bundle.manifest.code.folder or "",
        "trees": {name: _encode_tree(tree | bundle.fixtures) for name, tree in trees.items()},
        "isolate": True,
        "services": {},
        "proxies": {},
    }


def _build_run_job(bundle: Bundle, code: Tree, live_services: dict[str, Json] | None) -> dict[str, Json]:
    """Returns the job that runs the agent or the commands. It holds no rule and no answer key."""
    manifest = bundle.manifest
    trees = {"code": code, "tools": bundle.tree(manifest.stand_ins.tool_code)}
    job = _build_job(bundle, "agent" if bundle.agent else "command", trees)
    job.update(manifest.entry.model_dump())
    if bundle.agent:
        job["agent_inputs"] = bundle.agent_inputs.canonical()
    if live_services:
        job.update(services=live_services, isolate=False, proxies=getproxies())
    else:
        for service in manifest.stand_ins.services:
            exchanges = [exchange.model_dump() for exchange in bundle.exchanges(service)]
            job["services"][service.variable] = {"exchanges": exchanges}
    providers = [MODEL_PROVIDERS[variable] for variable in job["services"] if variable in MODEL_PROVIDERS]
    job["key_variables"] = [f"{provider.upper()}_API_KEY" for provider in providers]
    return job


def _encode_tree(tree: Tree) -> dict[str, tuple[str, int]]:
    return {path: (base64.b64encode(content.data).decode(), content.mode) for path, content in tree.items()}


def _run_job(runner: BundleRunner, job: dict[str, Json], seconds: float) -> tuple[_DriverReport, bytes]:
    """Returns the job's report and its log."""
    output = runner.start(job, min(_START_UP_SECONDS + seconds, MAX_TIMEOUT_SECONDS))
    try:
        return _DriverReport.model_validate_json(output.report), output.log
    except ValidationError:
        last_words = last_line(output.log.decode(errors="replace"))
        why = f"The cold start did not finish on the {runner.name} runner. {last_words}".strip()
        if "No module named" in last_words:  # These are Python's words, from the traceback.
            raise BundleError("MISSING_INPUT", why) from None
        raise BundleError("STATE_MISMATCH", why) from None


def _has_expected_rounds(report: _DriverReport, round_counts: Sequence[int]) -> bool:
    reported_counts = [len(rounds) for rounds in report.rounds]
    if report.start_error:
        return reported_counts == [0] * len(round_counts)
    return reported_counts == list(round_counts)


def _parse_rounds(report: _DriverReport, result_type: type[Trial | CommandResult]) -> list[list[Any]]:
    try:
        return [list(map(result_type.model_validate, rounds)) for rounds in report.rounds]
    except ValidationError:
        raise BundleError("STATE_MISMATCH", "The cold start's report is not in this release's format.") from None


def _judge_commands(results_by_command: list[list[CommandResult]], oracle: Oracle) -> list[list[Round]]:
    verdicts = []
    for position, results in enumerate(results_by_command):
        verdicts.append([judge_command(result, oracle, is_regression=position > 0) for result in results])
    return verdicts


def _judge_trials(
    bundle: Bundle, runner: BundleRunner, trials: list[list[Trial]], code: Tree
) -> tuple[list[list[Round]], tuple[str, ...]]:
    """Returns the verdict on each trial, and any connections that Python rules tried to make."""
    oracle = bundle.manifest.oracle
    judge_input = JudgeInput(
        inputs=bundle.agent_inputs,
        criteria=bundle.criteria,
        checks=(*oracle.failure, *oracle.success),
        brief=_read_brief(bundle, code),
        trials=tuple(map(tuple, trials)),
    )
    if any(rule.python for rule in bundle.criteria.rules.values()):
        report = _judge_in_cold_start(bundle, runner, judge_input)
        return report.verdicts, report.unmatched
    # The rules and the scenes may come from a stranger, so any crash is a finding about the bundle.
    verdicts, crash = guarded(lambda: judge_input.judge(PythonRules()))
    if verdicts is None:
        raise BundleError("UNSUPPORTED_SCHEMA", f"The bundle's rules cannot be applied to its scenes: {crash}.")
    return verdicts, ()


def _read_brief(bundle: Bundle, code: Tree) -> str | None:
    if not (bundle.agent and bundle.agent.brief):
        return None
    content = code.get(bundle.path_of(bundle.agent.brief))
    if content is None:
        return None
    return content.data.decode(errors="replace")


def _judge_in_cold_start(bundle: Bundle, runner: BundleRunner, judge_input: JudgeInput) -> _DriverReport:
    """Runs Python rules, which are the bundle's code too, in a cold start of their own with no agent in it."""
    job = _build_job(bundle, "judge", {"rules": bundle.tree(bundle.manifest.oracle.rule_code)})
    job["judge_input"] = judge_input.canonical()
    trial_counts = [len(trials) for trials in judge_input.trials]
    report, _ = _run_job(runner, job, _JUDGING_SECONDS_PER_TRIAL * sum(trial_counts))
    verdict_counts = [len(verdicts) for verdicts in report.verdicts]
    if report.start_error or verdict_counts != trial_counts:
        why = report.start_error or "They did not judge every trial."
        raise BundleError("MISSING_INPUT", f"The bundle's rules cannot be loaded. {why}")
    return report
