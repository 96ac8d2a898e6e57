"""What a host is sent before its first trial: the tools, the agent's settings, and the code of both."""

import os
import time
from collections.abc import Collection, Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path

from pydantic import ConfigDict

from casereplay.agents.environment import plain_environment
from casereplay.agents.plan import plan_agent
from casereplay.model.base import Digest, Frozen, digest
from casereplay.model.errors import InputError, Place
from casereplay.model.words import listed
from casereplay.replay.setup import WorkerSetup
from casereplay.user_code.digests import imported_files


class CodePackage(Frozen):
    """It holds no variable's value, so no key travels."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    setup: WorkerSetup
    files: dict[str, bytes]
    """By their paths from the study's folder, which may lead out of it."""
    programs: tuple[str, ...]
    variables: dict[str, Digest]
    """Those that count in the agent's digest, and so must be the same on every machine."""


@cache
def edition() -> Digest:
    """Of casereplay's own code, since two checkouts can differ under one version number."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix)
    return digest(b"\n".join(line for file in files for line in file.read_bytes().splitlines()))


def code_of(setup: WorkerSetup, rules: Iterable[str]) -> list[str]:
    """The agent's code and the tools'. `rules` are the study's Python rules, as FILE:FUNCTION.

    A rule's file is among the agent's only for lying beside it, and may give answers away. It stays behind unless
    something imports it, or the agent's `code` asks for it.
    """
    folder, agent = setup.study_file.parent, setup.plan.agent
    tools = [_file(folder, tool.python) for tool in setup.tools.values() if tool.python]
    files = {_normal(folder / name) for name in setup.plan.profile.code}
    if agent.python and not agent.code:
        files -= {_file(folder, rule) for rule in rules} - _with_imports(_file(folder, agent.python))
    return sorted(_name(file, folder) for file in files.union(*map(_with_imports, tools)))


def pack(setup: WorkerSetup, names: Collection[str]) -> CodePackage:
    folder, plan = setup.study_file.parent, setup.plan
    files = {name: (folder / name).read_bytes() for name in names}
    if changed := [name for name in files if plan.profile.code.get(name) not in (None, digest(files[name]))]:
        raise InputError(f"{listed(changed)} changed as the run was starting.", "Run the command again.")

    def portable(reference: str | None) -> str | None:
        return reference and f"{_name(_file(folder, reference), folder)}:{reference.rpartition(':')[2]}"

    command = plan.agent.command and tuple(w.replace(f"{folder}{os.sep}", "{study}/") for w in plan.agent.command)
    agent = plan.agent.model_copy(update={"python": portable(plan.agent.python), "command": command})
    changes = {
        "plan": plan.model_copy(update={"agent": agent, "argv": (), "folder": ""}),
        "tools": {
            name: tool.model_copy(update={"python": portable(tool.python)}) for name, tool in setup.tools.items()
        },
        "study_file": Path(setup.study_file.name),
    }
    return CodePackage(
        setup=setup.model_copy(update=changes),
        files=files,
        programs=tuple(name for name in names if os.access(folder / name, os.X_OK)),
        variables={name: digest(value) for name, value in plain_environment(agent).items()},
    )


def unpack(parcel: CodePackage, under: Path) -> WorkerSetup:
    """Writes the files, and checks that this machine has the agent's packages, program and keys."""
    folder = under.joinpath(*["study"] * (1 + max((name.split("/").count("..") for name in parcel.files), default=0)))
    folder.mkdir(parents=True)
    for name, content in parcel.files.items():
        path = _normal(folder / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o700 if name in parcel.programs else 0o600)
    plan = parcel.setup.plan
    # The endpoint stays the one that the run records, whatever this machine's environment names.
    endpoint = {"base_url": plan.endpoint} if plan.endpoint else {}
    bare = plan.agent.model_copy(update={"code": (), "brief": None, **endpoint})
    here = plan_agent(bare, folder, Place("the agent"))
    if other := [name for name, value in plain_environment(bare).items() if digest(value) != parcel.variables[name]]:
        problem = f"the agent is handed {listed(other)}, and the value there is not the one that the run began with."
        raise InputError(problem, "Give every worker the same value.")
    plan = plan.model_copy(update={"argv": here.argv, "folder": here.folder})
    changes = {"plan": plan, "study_file": folder / parcel.setup.study_file}
    if rules := parcel.setup.file_rules:
        # The files above were written just now, by this machine's clock, and are not the agent's own work.
        changes["file_rules"] = rules.model_copy(update={"since": time.time()})
    return parcel.setup.model_copy(update=changes)


def _with_imports(file: Path) -> set[Path]:
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
    found = imported_files(file, file.parents[: len(packages) + 1])
    return {file, *found, *(package / "__init__.py" for package in packages)}


def _file(folder: Path, reference: str) -> Path:
    return _normal(folder / reference.rpartition(":")[0])


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _name(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()
