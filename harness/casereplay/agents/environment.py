"""What an agent's settings take from the environment."""

import os
import re
from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from casereplay.model.agent import SECRET_NAME, VARIABLE, Address, Agent
from casereplay.model.errors import Place
from casereplay.sandbox.trial_sandbox import GatewayAccess

_KEYS = {"openai": ("OPENAI_API_KEY",), "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")}
_ENDPOINTS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_AGAIN = "Set it, and run the command again."


def key_of(agent: Agent) -> tuple[str, str]:
    """The variable that holds the model's key, and the key; which is empty if none is set."""
    names = [agent.key_variable] if agent.key_variable else _KEYS[agent.provider or ""]
    name = next((name for name in names if os.environ.get(name, "").strip()), names[0])
    return name, os.environ.get(name, "").strip()


def endpoint_variable(agent: Agent) -> str:
    """The variable that names the model's endpoint, unless the study gives `base_url`."""
    return f"{agent.provider}_BASE_URL".upper()


def endpoint_of(agent: Agent, place: Place) -> str | None:
    if agent.provider is None:
        return None
    variable = endpoint_variable(agent)
    try:
        return TypeAdapter(Address).validate_python(
            agent.base_url or os.environ.get(variable) or _ENDPOINTS[agent.provider]
        )
    except ValidationError:
        raise place.error(
            f"{variable} is no web address, or holds a password.", "Mend it, or give `base_url`."
        ) from None


def check_variables(agent: Agent, place: Place) -> None:
    for section, values in (("headers", agent.headers), ("environment", agent.environment)):
        for name, text in values.items():
            for variable in VARIABLE.findall(text):
                if not os.environ.get(variable):
                    raise (place / section / name).error(f"the environment has no variable {variable}.", _AGAIN)
    sent = {f"the header {name}": value for name, value in headers_of(agent).items()}
    if agent.provider:
        variable, sent["the key"] = key_of(agent)
        if not sent["the key"]:
            mend = f"{_AGAIN} For a server that needs no key, set it to `none`."
            raise place.error(f"the environment has no {variable}, the model's key.", mend)
        if agent.image and any(os.environ[n].strip() == sent["the key"] for n in _variables(agent.environment)):
            mend = "Remove it. The relay holds the key, and the container gets a stand-in."
            raise (place / "environment").error("this would hand the model's key to the agent.", mend)
    for what, value in sent.items():
        if not (value.isascii() and value.isprintable()):
            raise place.error(f"{what} holds a character that HTTP cannot carry.", "Check how its variable is set.")


def headers_of(agent: Agent) -> dict[str, str]:
    return {
        name: VARIABLE.sub(lambda m: os.environ[m[1]].strip(), text).strip() for name, text in agent.headers.items()
    }


def environment_of(agent: Agent, access: GatewayAccess, study: str = "{study}") -> dict[str, str]:
    """What a command or a container is told of its trial."""
    own = {"base_url": access.base_url, "mcp_url": access.mcp_url, "token": access.token}
    slots = re.compile(VARIABLE.pattern + r"|\{(base_url|mcp_url|token|study)\}")
    given = {
        name: slots.sub(lambda m: os.environ[m[1]] if m[1] else own.get(m[2], study), text)
        for name, text in agent.environment.items()
    }
    return given | {f"CASEREPLAY_{name.upper()}": value for name, value in own.items()}


def plain_environment(agent: Agent) -> dict[str, str]:
    """The variables that it is handed and that are no secret. They count in its digest."""
    return {name: os.environ.get(name, "") for name in _variables(agent.environment) - _secret_variables(agent)}


def _variables(values: Mapping[str, str]) -> set[str]:
    return {variable for text in values.values() for variable in VARIABLE.findall(text)}


def _secret_variables(agent: Agent) -> set[str]:
    handed = {name: text for name, text in agent.environment.items() if SECRET_NAME.search(name + text)}
    usual = (name for names in _KEYS.values() for name in names)
    return {*usual, *filter(None, [agent.key_variable]), *_variables(agent.headers), *_variables(handed)}
