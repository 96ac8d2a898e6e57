"""Freezes a workspace, and a case, an incident or a command with it, as the draft of a bundle."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from casereplay.agents.kinds import find_kind
from casereplay.agents.plan import plan_agent
from casereplay.bundles.bundle import Bundle, as_blob, code_parts
from casereplay.bundles.collection import UNKNOWN
from casereplay.bundles.commands import surroundings
from casereplay.bundles.commands.code import any_workspace, bar_study, could_be_code, with_imports
from casereplay.bundles.commands.subjects import of_cases, of_incident
from casereplay.bundles.events import event
from casereplay.bundles.manifest import ORACLE_VERSION, SCHEMA, OracleCheck
from casereplay.bundles.replay import now
from casereplay.bundles.runtime import own_locale, own_zone, python_behind
from casereplay.bundles.sanitiser import VERSION, Sanitiser
from casereplay.bundles.verification import is_event
from casereplay.bundles.workspace_files import Workspace
from casereplay.case_sets.workspace import Study
from casereplay.model.agent import Agent
from casereplay.model.base import Json, utc_text
from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.run import Progress
from casereplay.model.words import quoted
from casereplay.privacy.detector import best_method
from casereplay.runs.data_protection import check_clearance
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.study.cases import NO_CASES
from casereplay.study.phone_regions import phone_regions
from casereplay.user_code.loader import locate, prints_to_stderr

_AGENT_ROUNDS, _COMMAND_ROUNDS = 10, 3


@dataclass(frozen=True)
class Options:
    """What a bundle of any kind may be given."""

    fixtures: Sequence[str] = ()
    omit: Sequence[str] = ()
    env: Sequence[str] = ()
    services: Sequence[str] = ()
    regressions: Sequence[str] = ()
    receipts: Sequence[str] = ()
    redact: Sequence[str] = ()
    oracle: Sequence[str] = ()
    planted: str | None = None
    """An injection, whose planted copy of the case is what fails."""
    image: str | None = None
    seed: int = 0
    rounds: int | None = None
    least_hit_rate: float | None = None
    keep_original: int | None = None
    """Days."""


class BundleDraft(NamedTuple):
    bundle: Bundle
    workspace: Workspace
    python: str
    live: dict[str, Json]
    sanitiser: Sanitiser
    warnings: Sequence[str] = ()


def of_agent(study: Study, name: str, agent_name: str, options: Options, progress: Progress) -> BundleDraft:
    file = study.load(needs_cases=False)
    settings, folder, place = file.settings, file.folder, file.place / "agents" / agent_name
    if (agent := settings.agents.get(agent_name)) is None:
        raise (file.place / "agents").error(
            f"there is no agent {quoted(agent_name)}.", nearest(agent_name, settings.agents)
        )
    if not find_kind(agent.kind).can_be_bundled:
        mend = "Name its code as a `python` or `command` agent. --image pins what that runs in."
        raise place.error(f"an `{agent.kind}` agent's code is not here to be bundled.", mend)
    check_clearance(file, [plan := plan_agent(agent, folder, place)])
    workspace = Workspace(folder, {})
    bar_study(workspace, study, file, plan.profile.code)
    workspace.bar(_omitted(folder, options))

    def python_of(references: Iterable[str | None], what: str) -> set[Path]:
        paths = [locate(folder, reference, file.place)[0] for reference in references if reference]
        for path in paths:
            workspace.need(path, what)
        return workspace.take(one for path in paths for one in with_imports(Path(os.path.normpath(path))))

    python_of([agent.python], "the agent's file")
    if agent.brief:
        workspace.need(folder / agent.brief, "the agent's brief")
    # Before the exports are read, which may take minutes.
    code = workspace.take(folder / path for path in plan.profile.code)
    tools = python_of((tool.python for tool in settings.tools.values()), "a tool's file")
    python_of((rule.python for rule in settings.rules.values()), "a rule's file")
    fixtures = workspace.matching(options.fixtures)
    with study.open_store() as store, prints_to_stderr():
        is_incident = name in IncidentRepository(file, store).tickets() or settings.cases is NO_CASES
        if is_incident and (options.regressions or options.planted):
            mend = "For an incident, give `bundle prove` --regression BUNDLE."
            raise InputError("--regression and --planted are for a case.", mend)
        matter = (
            of_incident(file, store, name)
            if is_incident
            else of_cases(file, store, [name, *options.regressions], options.planted, progress)
        )
    workspace.bar({folder / document: "a case's document" for document in matter.documents})
    code, fixtures = workspace.take(code), workspace.take(fixtures)
    rules = python_of((rule.python for rule in matter.standard.rules.values()), "a rule's file")
    root = Path(os.path.commonpath([folder, *(path.parent for path in {*code, *tools, *rules, *fixtures})]))
    is_code = could_be_code(agent, folder)
    parts = _parts(workspace, root, code, fixtures, is_code, agent, options)
    parts["subject"] = {
        "kind": "incident" if is_incident else "case",
        "id": name,
        "study": settings.name,
        "agent": agent_name,
    }
    parts["subject"]["regressions"] = options.regressions
    parts["entry"] = {"agent": surroundings.portable_agent(agent, folder), "timeout": agent.timeout}
    parts["stand_ins"] |= {"stage": as_blob(matter.stage), "tool_code": workspace.tree(tools, root)}
    parts["oracle"] |= {"success": matter.success, "standard": as_blob(matter.standard)}
    parts["oracle"] |= {"rule_code": workspace.tree(rules, root), "rounds": options.rounds or _AGENT_ROUNDS}
    judged = [f"The judged rule {quoted(n)} is left out: it needs a model." for n in matter.standard.unjudged]
    models = [] if agent.provider or options.image else surroundings.keyed_models()
    live = surroundings.live_services([*options.services, *models], agent, place)
    sanitiser = _sanitiser(workspace, parts, agent, options, phone_regions(file))
    return BundleDraft(
        Bundle.sealed(parts | {"trace": matter.trace}, {}), workspace, sys.executable, live, sanitiser, judged
    )


def of_command(
    name: str,
    run: str | Sequence[str],
    folder: Path,
    events: tuple[Sequence[str], Sequence[str]],
    timeout: float,
    options: Options,
) -> BundleDraft:
    """`events` are those that mark the failure, and those that mark success."""
    workspace = any_workspace(folder)
    workspace.bar(_omitted(folder, options))
    root, fixtures = workspace.top, workspace.matching(options.fixtures)
    commands = [list(surroundings.command_of(run, root, "--run"))]
    commands += [list(surroundings.command_of(given, root, "--regression")) for given in options.regressions]
    failure, success = (
        [_event(text, flag) for text in texts] for texts, flag in zip(events, ("--event", "--success"), strict=True)
    )
    for path in (path for path in fixtures if not path.is_relative_to(root)):
        raise InputError(f"The fixture {path} is outside {root}.", "Move it inside.")
    python = python_behind((shlex.split(run) if isinstance(run, str) else run)[0])
    parts = _parts(workspace, root, workspace.take(workspace.visible), fixtures, lambda _: True, None, options)
    parts["subject"] = {"kind": "command", "id": name, "regressions": options.regressions}
    parts["entry"] = {"commands": commands, "timeout": timeout}
    parts["oracle"] |= {
        "failure": failure or [UNKNOWN],
        "success": success,
        "rounds": options.rounds or _COMMAND_ROUNDS,
    }
    parts["runtime"]["python"] = python and ""
    live = surroundings.live_services(options.services, None, Place("--service"))
    sanitiser = _sanitiser(workspace, parts, None, options, [])
    return BundleDraft(Bundle.sealed(parts, {}), workspace, python or sys.executable, live, sanitiser)


def _omitted(folder: Path, options: Options) -> dict[Path, str]:
    return {folder / pattern: "omitted" for pattern in options.omit}


def _parts(
    workspace: Workspace,
    root: Path,
    code: set[Path],
    fixtures: set[Path],
    is_code: Callable[[Path], bool],
    agent: Agent | None,
    options: Options,
) -> dict[str, Json]:
    origin, base = workspace.committed(root, lambda path: path in code or (is_code(path) and not path.exists()))
    below, locks = workspace.folder.relative_to(root).as_posix(), workspace.locks()
    workspace.check_still()
    return {
        "schema": SCHEMA,
        "code": {
            **code_parts(origin, base, workspace.tree(code, root)),
            "folder": None if below == "." else below,
            "fixtures": workspace.tree(fixtures, root),
        },
        "runtime": {"python": "", "platform": "", "packages": {}, "needs": [], "locks": locks, "image": None},
        "surroundings": {
            "clock": utc_text(now().replace(microsecond=0)),
            "zone": own_zone(),
            "locale": own_locale(),
            "seed": options.seed,
            "environment": surroundings.allowed(options.env, agent, root),
            "observed": None,
        },
        "stand_ins": {},
        "oracle": {"version": ORACLE_VERSION, "failure": [UNKNOWN], "hits": 0, "least_hit_rate": 1},
        "receipts": options.receipts,
        "provenance": {},
        "sanitiser": {"version": VERSION, "counts": {}, "survived": True},
    }


def _sanitiser(
    workspace: Workspace, parts: Json, agent: Agent | None, options: Options, regions: list[str]
) -> Sanitiser:
    secrets = surroundings.known_secrets(agent, parts["surroundings"]["environment"])
    return Sanitiser(
        surroundings.own_folders(workspace.folder, workspace.top), secrets, regions, options.redact, best_method()
    )


def _event(text: str, flag: str) -> OracleCheck:
    with suppress(ValueError, RecursionError):
        if is_event(fields := json.loads(text)):
            return event(fields)
    mend = 'Give the fields that a line of JSON must have, as in \'{"event": "refund_failed"}\'.'
    raise InputError(f"{flag} {quoted(text)} is no structured event.", mend)
