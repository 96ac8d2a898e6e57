"""What a bundle takes from the environment of the command that collects it."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from casereplay.agents.environment import endpoint_of, headers_of, key_of
from casereplay.agents.secrets import agent_secrets
from casereplay.bundles.cold_start import MODELS
from casereplay.bundles.runtime import is_python
from casereplay.model.agent import SECRET_NAME, VARIABLE, Agent
from casereplay.model.base import Json
from casereplay.model.errors import InputError, Place
from casereplay.model.words import quoted
from casereplay.privacy import secret_values

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_BY_THE_RUNNER = re.compile(r"CASEREPLAY_.*|TZ|LC_ALL|HOME|TMPDIR|PYTHONHASHSEED|(?i:(https?|no)_proxy)")
_NOT_REPLAYED = {"base_url", "headers", "key_variable", "prices", "gateway"}


def allowed(given: Sequence[str], agent: Agent | None, root: Path) -> dict[str, str]:
    """Each is `NAME` or `NAME=VALUE`. Those that the agent's settings hand on are allowed without asking."""
    handed = [name for text in (agent.environment.values() if agent else ()) for name in VARIABLE.findall(text)]
    found = {}
    for name, has_value, value in (text.partition("=") for text in (*handed, *given)):
        if not _NAME.fullmatch(name) or _SET_BY_THE_RUNNER.fullmatch(name):
            raise InputError(f"--env cannot set {quoted(name)}.", "Give a plain name that a cold start does not set.")
        if not has_value and name not in os.environ:
            raise InputError(f"The environment has no variable {name}.", "Set it, or give --env NAME=VALUE.")
        found[name] = _rooted(value if has_value else os.environ[name], root)
    return found


def known_secrets(agent: Agent | None, environment: dict[str, str]) -> set[str]:
    secrets = [*secret_values.known_secrets(), *(agent_secrets(agent) if agent else ())]
    values = {secret.value for secret in secrets if secret.is_certain}
    return values | {value for name, value in environment.items() if SECRET_NAME.search(name) and len(value) >= 8}


def own_folders(*folders: Path) -> set[str]:
    """A folder such as /app or /usr says nothing of anyone's machine, and may well be an ordinary word."""
    deep = {str(folder) for folder in (*folders, Path(sys.prefix), Path(sys.base_prefix)) if len(folder.parts) > 2}
    return deep - {"/usr/local"} | {os.path.expanduser("~")} - {"/", "~"}  # noqa: PTH111


def live_services(names: Sequence[str], agent: Agent | None, place: Place) -> dict[str, Json]:
    """Where each stand-in passes requests on to while it records, and with which key."""
    services: dict[str, Json] = {}
    for variable in names:
        if variable in MODELS:
            services |= _model(Agent.model_validate({MODELS[variable]: "any"}), place)
        elif _NAME.fullmatch(variable) and os.environ.get(variable, "").startswith(("http://", "https://")):
            services[variable] = _service(os.environ[variable], {})
        else:
            raise InputError(f"--service {quoted(variable)} is no variable that holds a web address.", "Set it first.")
    return services | (_model(agent, place) if agent and agent.provider else {})


def keyed_models() -> list[str]:
    """An agent's own code may ask either of these, as it would in a run."""
    return [variable for variable, kind in MODELS.items() if key_of(Agent.model_validate({kind: "any"}))[1]]


def _model(agent: Agent, place: Place) -> dict[str, Json]:
    variable, key = key_of(agent)
    is_bearer = agent.provider == "openai" or variable == "ANTHROPIC_AUTH_TOKEN"
    headers = {"authorization": f"Bearer {key}"} if is_bearer else {"x-api-key": key}
    headers = (headers if key else {}) | {name.lower(): value for name, value in headers_of(agent).items()}
    return {f"{agent.provider}_BASE_URL".upper(): _service(endpoint_of(agent, place) or "", headers)}


def _service(url: str, headers: dict[str, str]) -> Json:
    is_own = re.fullmatch(r"localhost|::1|127[.\d]+", urlsplit(url).hostname or "")
    return {"upstream": url, "headers": headers, "by_proxy": not is_own}


def portable_agent(agent: Agent, folder: Path) -> dict[str, Json]:
    settings = agent.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_REPLAYED)
    if agent.command:
        words = ("{python}" if word == sys.executable else word for word in agent.command)
        settings["command"] = [word.replace(str(folder), "{study}") for word in words]
    return settings


def command_of(given: str | Sequence[str], root: Path, flag: str) -> Iterator[str]:
    try:
        program, *rest = shlex.split(given) if isinstance(given, str) else given
    except ValueError:
        raise InputError(
            f"{flag} {quoted(given)} is no command.", 'Write it in quotes, as in "python job.py".'
        ) from None
    for word in (word for word in rest if word in ("|", "&&", "||", ";", ">", "<")):
        raise InputError(f"No shell reads {flag}, so {quoted(word)} would be an argument.", "Put it in a script.")
    program = "{python}" if is_python(program) else _rooted(program, root)
    yield Path(program).name if Path(program).is_absolute() else program
    yield from (_rooted(word, root) for word in rest)


def _rooted(text: str, root: Path) -> str:
    return re.sub(re.escape(str(root)) + r"(?![\w.-])", "{root}", text) if len(root.parts) > 1 else text
