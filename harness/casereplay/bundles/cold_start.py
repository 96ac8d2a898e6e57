"""One cold start, from the outside: what it is sent, what it reports, and what the oracle makes of that."""

import base64
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.request import getproxies

from pydantic import ValidationError

from casereplay.bundles.answer_fields import Shapes, shapes_of
from casereplay.bundles.bundle import Bundle, Tree, canonical
from casereplay.bundles.contents import HttpExchange
from casereplay.bundles.errors import BundleError
from casereplay.bundles.events import CommandResult, judged
from casereplay.bundles.rounds import Round
from casereplay.bundles.runners import BundleRunner
from casereplay.bundles.runtime import Probe, cell_source, zone_file
from casereplay.bundles.trial_judge import JudgeInput
from casereplay.model.base import Frozen, Json
from casereplay.model.trial import Trial
from casereplay.scoring.python_rules import PythonRules
from casereplay.user_code.loader import guarded

_PROGRAMS = ("__init__", "driver", "network", "standins", "commands", "shim", "probe")
_STARTING_SECONDS = 120
_MOST_SECONDS = 1_000_000
MODELS = {"OPENAI_BASE_URL": "openai", "ANTHROPIC_BASE_URL": "anthropic"}


class ServiceExchange(HttpExchange):
    variable: str


class _Report(Frozen):
    open_because: str | None
    unmatched: tuple[str, ...]
    exchanges: tuple[ServiceExchange, ...]
    probe: Probe | None = None
    ready_at: float = 0
    rounds: list[list[dict[str, Any]]] = []
    unfit: str | None = None
    verdicts: list[list[Round]] | str = []


@dataclass(frozen=True)
class ColdStartReport:
    rounds: list[list[Round]]
    """The subject's, and then each regression's."""
    probe: Probe
    open_because: str | None
    """Why it had a network."""
    unmatched: tuple[str, ...]
    exchanges: tuple[ServiceExchange, ...]
    shapes: Shapes
    rebuild_seconds: float
    artifacts: dict[str, bytes]


def cold_start(
    bundle: Bundle,
    runner: BundleRunner,
    rounds: Sequence[int],
    *,
    code: Tree | None = None,
    live: dict[str, Json] | None = None,
    imports: Sequence[str] = (),
) -> ColdStartReport:
    """`code` takes the place of the bundle's. `live` has the services to pass requests on to, at collection."""
    manifest, agent, began = bundle.manifest, bundle.agent, time.time()
    fixtures, code = bundle.tree(manifest.code.fixtures), bundle.code if code is None else code
    services = {
        one.variable: {"exchanges": [exchange.model_dump() for exchange in bundle.exchanges(one)]}
        for one in manifest.stand_ins.services
    }
    job = _job(bundle, code=code | fixtures, tools=bundle.tree(manifest.stand_ins.tool_code) | fixtures) | {
        "task": "agent" if agent else "command",
        "rounds": list(rounds),
        "imports": list(imports),
        "services": live or services,
        "keys": [f"{MODELS[variable].upper()}_API_KEY" for variable in live or services if variable in MODELS],
        "isolate": not live,
        "proxies": getproxies() if live else {},
        **manifest.entry.model_dump(),
        "stage": agent and bundle.stage.canonical(),
    }
    report, log = _reported(runner, job, sum(rounds) * (manifest.entry.timeout + 30))
    try:
        if report.probe is None or [len(own) for own in report.rounds] != [n * (not report.unfit) for n in rounds]:
            raise BundleError("STATE_MISMATCH", "The cold start did not report the rounds that were asked of it.")
        trials = [[Trial.model_validate(one) for one in own] for own in report.rounds if agent]
        ran = [[CommandResult.model_validate(one) for one in own] for own in report.rounds if not agent]
    except ValidationError:
        raise BundleError("STATE_MISMATCH", "The cold start's report is not in this release's form.") from None
    unmatched = report.unmatched
    if report.unfit:
        verdicts = [[Round(finished=False, why=report.unfit)] * number for number in rounds]
    elif agent:
        verdicts, more = _heard(bundle, runner, trials, code)
        unmatched += more
    else:
        verdicts = [[judged(one, manifest.oracle, is_regression=n > 0) for one in own] for n, own in enumerate(ran)]
    found = [[one.model_dump(mode="json") for one in own] for own in verdicts]
    return ColdStartReport(
        rounds=verdicts,
        probe=report.probe,
        open_because=report.open_because,
        unmatched=tuple(dict.fromkeys(unmatched)),
        exchanges=report.exchanges,
        shapes=shapes_of([one for own in trials for one in own], report.exchanges),
        rebuild_seconds=round(max(0, report.ready_at - began), 3),
        artifacts={"rounds.json": canonical(report.rounds), "verdicts.json": canonical(found), "log.txt": log},
    )


def _job(bundle: Bundle, **trees: Tree) -> dict[str, Json]:
    surroundings = bundle.manifest.surroundings
    return {
        **surroundings.model_dump(include={"zone", "locale", "seed", "environment"}),
        "clock": surroundings.clock.timestamp(),
        "zone_file": base64.b64encode(zone_file(surroundings.zone)).decode(),
        "programs": {f"{name}.py": cell_source(f"{name}.py") for name in _PROGRAMS},
        "folder": bundle.manifest.code.folder or "",
        "trees": {name: dict(_encoded(tree)) for name, tree in trees.items()},
        "isolate": True,
        "services": {},
        "proxies": {},
    }


def _encoded(tree: Tree) -> Iterator[tuple[str, tuple[str, int]]]:
    return ((path, (base64.b64encode(content.data).decode(), content.mode)) for path, content in tree.items())


def _reported(runner: BundleRunner, job: dict[str, Json], seconds: float) -> tuple[_Report, bytes]:
    report, log = runner.start(job, min(_STARTING_SECONDS + seconds, _MOST_SECONDS))
    try:
        return _Report.model_validate_json(report), log
    except ValidationError:
        last = " ".join(log.decode(errors="replace").strip().splitlines()[-1:])[:300]
        why = f"The cold start did not come to its end on the {runner.name} runner. {last}"
        raise BundleError("MISSING_INPUT" if "No module named" in last else "STATE_MISMATCH", why.strip()) from None


def _heard(
    bundle: Bundle, runner: BundleRunner, trials: list[list[Trial]], code: Tree
) -> tuple[list[list[Round]], tuple[str, ...]]:
    oracle, named = bundle.manifest.oracle, bundle.agent and bundle.agent.brief
    brief = code.get(bundle.path_of(named)) if named else None
    hearing = JudgeInput(
        stage=bundle.stage,
        standard=bundle.standard,
        checks=(*oracle.failure, *oracle.success),
        brief=brief and brief.data.decode(errors="replace"),
        trials=tuple(map(tuple, trials)),
    )
    if any(rule.python for rule in bundle.standard.rules.values()):
        job = _job(bundle, rules=bundle.tree(oracle.rule_code) | bundle.tree(bundle.manifest.code.fixtures))
        report, _ = _reported(
            runner, job | {"task": "judge", "hearing": hearing.canonical()}, 10 * sum(map(len, trials))
        )
        if isinstance(report.verdicts, str) or [*map(len, report.verdicts)] != [*map(len, trials)]:
            raise BundleError("MISSING_INPUT", f"Its rules cannot be loaded. {report.verdicts}")
        return report.verdicts, report.unmatched
    verdicts, crash = guarded(lambda: hearing.verdicts(PythonRules()))  # the rules and the scenes are a stranger's
    if verdicts is None:
        raise BundleError("UNSUPPORTED_SCHEMA", f"Its rules cannot be put to its scenes: {crash}.")
    return verdicts, ()
