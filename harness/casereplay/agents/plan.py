"""Works out, before the first trial, what an agent is and whether it can start."""

import os
import shutil
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from casereplay.agents.environment import check_variables, endpoint_of, plain_environment
from casereplay.agents.secrets import agent_secrets, masked_command, masked_settings
from casereplay.model.agent import Agent, AgentProfile
from casereplay.model.base import Digest, Frozen, Json, digest_of
from casereplay.model.errors import Place, missing_extra
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked_prose
from casereplay.privacy.secret_values import remember
from casereplay.system.text_files import decode_text
from casereplay.user_code.digests import code_digests, is_installed
from casereplay.user_code.loader import locate

_EXTRAS = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "command": ["mcp"],
    "http": ["mcp"],
    "image": ["mcp", "containers"],
}
_PACKAGES = {"mcp": ["mcp", "uvicorn", "httpx2"], "containers": ["testcontainers"]}
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".sh", ".rb", ".jar", ".dll")
NOT_THE_AGENT = {"prices", "retries", "gateway", "key_variable"}
"""Settings that cannot change what an agent does, and so are not in its digest."""


class AgentPlan(Frozen):
    """All that a worker needs to start an agent."""

    agent: Agent
    place: str
    """Where the study names the agent, for messages."""
    profile: AgentProfile
    argv: tuple[str, ...] = ()
    """A command with its paths in full; or a Python agent's file and function."""
    folder: str = ""
    """The study's."""
    endpoint: str = ""
    cell: Json = None
    brief: str | None = None
    """As the model is given it. The profile, which is stored, has it without secrets."""

    @property
    def digest(self) -> Digest:
        return agent_digest(self.agent, self.profile, plain_environment(self.agent))


def agent_digest(agent: Agent, profile: AgentProfile, variables: Mapping[str, str]) -> Digest:
    """`variables` are the values that the agent takes from the environment, without the secret ones."""
    settings = agent.model_dump(exclude_defaults=True, exclude=NOT_THE_AGENT)
    found = [profile.endpoint, profile.image_digest, variables]
    return digest_of([settings, profile.code, *filter(None, found)])


def definition_digest(agent: Agent, code: dict[str, Digest]) -> Digest:
    """Covers the agent's settings and files, and nothing that comes from the machine that runs it."""
    return agent_digest(agent, AgentProfile(code=code), variables={})


def require(extra: str, doing: str) -> None:
    if not all(map(find_spec, _PACKAGES.get(extra, [extra]))):
        raise missing_extra(doing, extra)


def plan_agent(agent: Agent, folder: Path, place: Place) -> AgentPlan:
    """An image's digest is not known until there is an engine to ask."""
    at = place / agent.kind
    for extra in _EXTRAS.get(agent.kind, ()):
        require(extra, f"{at}: this kind of agent")
    check_variables(agent, place)
    if agent.command:
        _check_program(agent.command, folder, at)
    return describe_agent(agent, folder, place)


def describe_agent(agent: Agent, folder: Path, place: Place) -> AgentPlan:
    """Reads the agent's settings and files, without checking that this machine could start it."""
    remember(agent_secrets(agent))
    at = place / agent.kind
    files, argv, under = [], [], None
    if agent.python:
        path, function = locate(folder, agent.python, at)
        files, argv, under = [path], [str(path), function], path.parent
    elif agent.command:
        argv = _resolved(agent.command, folder, at)
        named = (Path(os.path.normpath(word.rpartition("=")[2])) for word in argv if word != sys.executable)
        files = [path for path in named if path.is_relative_to(folder) and os.path.isfile(path)]  # noqa: PTH113
        files = [
            path for path in files if not any(is_installed(folder / p) for p in path.relative_to(folder).parents[:-1])
        ]
    brief = read_brief(agent, folder, place)
    code = code_digests(
        folder, [*files, *([folder / agent.brief] if agent.brief else [])], agent.code, place / "code", under
    )
    endpoint = endpoint_of(agent, place)
    profile = AgentProfile(
        kind=agent.kind,
        target=masked_command(agent.command) if agent.command else _public(agent.http) or getattr(agent, agent.kind),
        endpoint=_public(endpoint),
        settings=masked_settings(agent.settings),
        brief=brief and masked_prose(brief),
        code=code,
        identified=agent.kind not in ("command", "http") or bool(files or agent.code or agent.version),
        prices=agent.prices,
        definition_digest=definition_digest(agent, code) if plain_environment(agent) else None,
    )
    return AgentPlan(
        agent=agent,
        place=str(at),
        profile=profile,
        argv=tuple(argv),
        brief=brief,
        endpoint=endpoint or "",
        folder=str(folder),
    )


def _public(url: str | None) -> str | None:
    """Without its query, where some services want their key."""
    return url and masked_prose(urlsplit(url)._replace(query="", fragment="").geturl())


def read_brief(agent: Agent, folder: Path, at: Place) -> str | None:
    if (name := agent.brief) is None:
        return None
    place = at / "brief"
    try:
        content = (folder / name).read_bytes()
        text = decode_text(content, name)
    except OSError:
        mend = "Put the text in a file, and give its path from the study file."
        raise place.error(f"there is no file {quoted(name)}.", mend) from None
    if "\0" in text or not text.strip():
        raise place.error(f"{quoted(name)} is empty, or is not plain text.", "Write the brief, and save it as UTF-8.")
    return text.replace("\r\n", "\n")


def _resolved(command: tuple[str, ...], folder: Path, place: Place) -> list[str]:
    """A command starts in an empty folder, so each of the study's files is named in full."""
    argv: list[str] = []
    for given in command:
        word = given.replace("{study}", str(folder)).replace("{python}", sys.executable)
        exists = os.path.isfile(folder / word)  # noqa: PTH113 - it takes any text, however long
        if not exists and word.endswith(_SCRIPTS) and not any(mark in given for mark in " =:\n") and argv:
            raise place.error(f"there is no file {quoted(given)}.", "Give its path from the study file.")
        argv.append(os.path.normpath(folder / word) if exists else word)
    if program := shutil.which(argv[0]):
        argv[0] = str(Path(program).absolute())
    return argv


def _check_program(command: tuple[str, ...], folder: Path, place: Place) -> None:
    program = _resolved(command, folder, place)[0]
    if shutil.which(program):
        return
    fix = 'Install it, or give its path. A script needs its interpreter first, as in ["{python}", agent.py].'
    if "/" in program and not os.path.lexists(program):
        fix = "Make it, or mend its path from the study file."
    raise place.error(f"there is no program {quoted(command[0])} that can be run.", fix)
