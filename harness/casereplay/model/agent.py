"""The agents that a study names, and what a run records of the one that it tested."""

import re
from typing import Annotated, Literal, Self, TypeAlias, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, WithJsonSchema, model_validator

from casereplay.model.base import Digest, Frozen, Section, is_empty
from casereplay.model.code import Reference
from casereplay.model.usage import Prices
from casereplay.model.words import listed, quoted

Kind: TypeAlias = Literal["python", "openai", "anthropic", "command", "http", "image"]
Provider: TypeAlias = Literal["openai", "anthropic"]
SECRET_NAME = re.compile("auth|key|token|secret|passw|cookie|credential", re.IGNORECASE)
VARIABLE = re.compile(r"\$\{(\w+)\}")

_MODELS = ("openai", "anthropic")
_ONLY_FOR = {
    "base_url": (*_MODELS, "image"),
    "key_variable": (*_MODELS, "image"),
    "prices": (*_MODELS, "image"),
    "retries": (*_MODELS, "image", "http"),
    "headers": (*_MODELS, "image", "http"),
    "settings": _MODELS,
    "max_steps": _MODELS,
    "api": ("openai",),
    "gateway": ("http",),
    "environment": ("command", "image"),
    "relay": ("image",),
    "memory": ("image",),
    "processes": ("image",),
}
_OWN_SETTINGS = {"model", "messages", "input", "system", "instructions", "tools", "functions", "stream", "store"}
BEYOND_THE_SCENE = {
    "mcp_servers", "web_search_options", "container", "previous_response_id", "conversation", "background",
    "data_sources", "plugins", "prompt",
}  # fmt: skip
"""What a request can hold that has a provider act, search or remember on the agent's behalf."""


def _address(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if "@" in url.partition("://")[2].partition("/")[0]:
        raise ValueError("this address holds a password.\nRemove it, and send it under `headers` as ${VARIABLE}.")
    if not is_sound or not url.isprintable() or " " in url:
        raise ValueError(f"{quoted(url)} is no web address.\nWrite it in full, as in http://127.0.0.1:8000/v1.")
    return url


def _argv(given: object) -> object:
    if isinstance(given, str):
        raise ValueError('a command is a list, and no shell reads it.\nWrite it as [node, "{study}/agent.js"].')
    if isinstance(given, list) and any(word == {name: None} for word in given for name in ("study", "python")):
        raise ValueError('YAML reads braces as a mapping.\nPut quotes around the word, as in "{python}".')
    return given


def _bytes(given: object) -> int:
    if match := re.fullmatch(r"(\d{1,6}) ?([mg])b?", str(given).lower()):
        return int(match[1]) << {"m": 20, "g": 30}[match[2]]
    raise ValueError(f"{quoted(given)} is no amount of memory.\nGive megabytes or gigabytes: 512m or 2g.")


def _memory(given: object) -> str:
    _bytes(given)
    return str(given)


Address: TypeAlias = Annotated[str, AfterValidator(_address)]
Name: TypeAlias = Annotated[str, Field(pattern=r"\S")]


class GatewaySettings(Section):
    host: str = "127.0.0.1"
    """The address that the gateway listens on."""
    port: int = Field(default=0, ge=0, le=65535)
    """Its port. By default, any that is free."""
    url: Address | None = None
    """The gateway as the service sees it, where that differs, as behind a proxy that adds TLS."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.url is None and self.host in ("0.0.0.0", "::", ""):
            raise ValueError("the service cannot be told to call every address.\nAdd the `url` that it should call.")
        if self.url and not self.port:
            raise ValueError("`url` cannot lead to a port that changes.\nAdd the `port` to listen on.")
        return self


class Agent(Section):
    python: Reference | None = None
    """`FILE.py:FUNCTION`. The function, plain or async, takes `(case, tools)` and returns the reply."""
    openai: Name | None = None
    """A model, called through OpenAI's SDK."""
    anthropic: Name | None = None
    """A model, called through Anthropic's SDK."""
    command: Annotated[tuple[str, ...], BeforeValidator(_argv), Field(min_length=1)] | None = None
    """A program and its arguments. `{study}` is the study's folder, and `{python}` casereplay's interpreter."""
    http: Address | None = None
    """The address of a service, to which each case is posted."""
    image: Name | None = None
    """An image, run in a confined container for each trial."""
    timeout: float = Field(default=120, gt=0, le=1_000_000)
    """Seconds that one trial may take. Waiting out a provider's outage does not count."""
    max_calls: int = Field(default=1000, gt=0)
    """Tool calls that one trial may make."""
    version: str | None = None
    """A label, shown in the report."""
    code: tuple[str, ...] = ()
    """Globs of the files that make up the agent's digest. By default, the `.py` files under a Python agent's
    folder, or the study's files that a command names."""
    brief: str | None = None
    """A text file, kept with the run and counted in the digest. It is a model's system prompt."""
    base_url: Address | None = None
    """The model's endpoint. By default `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`, or else the provider's own."""
    key_variable: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    """The environment variable that holds the model's key, if it is not the SDK's usual one."""
    api: Literal["chat", "responses"] = "chat"
    """For `openai`: `chat` for Chat Completions, or `responses`."""
    settings: dict[str, JsonValue] = {}
    """Sent with each request to the model, as given: `max_tokens`, `tool_choice` and the like."""
    max_steps: int = Field(default=20, gt=0)
    """Answers that a model may give to one message from the customer."""
    retries: int = Field(default=6, ge=0, le=100)
    """How often one request is sent again after a rate limit or an outage, before the run stops."""
    prices: Prices | None = None
    """What the model's tokens cost; see below."""
    headers: dict[str, str] = {}
    """Sent to the service or the model. `${VARIABLE}` is taken from the environment."""
    gateway: GatewaySettings = GatewaySettings()
    """For `http`: where the tool gateway listens; see below."""
    environment: dict[str, str] = {}
    """Variables for a command or an image. A value may hold `${VARIABLE}`, `{base_url}`, `{mcp_url}` and
    `{token}`; and for a command, `{study}`."""
    relay: Provider | None = None
    """For `image`: the API that its one model endpoint speaks, `openai` or `anthropic`. Without it, it has none."""
    memory: Annotated[str, BeforeValidator(_memory), WithJsonSchema({"type": "string"})] = "1g"
    """For `image`: the container's memory."""
    processes: int = Field(default=256, ge=8)
    """For `image`: the container's processes and threads."""

    @property
    def kind(self) -> Kind:
        kind: Kind = next(kind for kind in get_args(Kind) if getattr(self, kind) is not None)
        return kind

    @property
    def provider(self) -> Provider | None:
        """Whose API casereplay calls for this agent."""
        return "openai" if self.openai else "anthropic" if self.anthropic else self.relay

    @property
    def memory_bytes(self) -> int:
        return _bytes(self.memory)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in get_args(Kind)) != 1:
            raise ValueError(f"an agent is of one kind.\nGive exactly one of {listed(get_args(Kind))}.")
        for key in (key for key in _ONLY_FOR if key in self.model_fields_set):
            if self.kind not in _ONLY_FOR[key]:
                raise ValueError(f"`{key}` means nothing to this kind of agent.\nIt is for {listed(_ONLY_FOR[key])}.")
            if self.image and not self.relay and "openai" in _ONLY_FOR[key]:
                raise ValueError(f"`{key}` is for the relay.\nAdd `relay: openai` or `relay: anthropic`.")
        for key in self.settings:
            if key in _OWN_SETTINGS:
                raise ValueError(f"casereplay itself sets {quoted(key)}.\nTake it out of `settings`.")
            if key in BEYOND_THE_SCENE:
                raise ValueError(f"{quoted(key)} would let the model reach past its scene.\nTake it out of `settings`.")
        for name in self.headers:
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                raise ValueError(f"{quoted(name)} cannot name a header.\nUse letters, digits and hyphens.")
            if SECRET_NAME.search(name) and not VARIABLE.search(self.headers[name]):
                raise ValueError(f"the header {name} holds a secret.\nWrite ${{VARIABLE}} in its place, and set that.")
        for name in self.environment:
            if not name.isidentifier() or name.startswith("CASEREPLAY_"):
                raise ValueError(f"{quoted(name)} cannot be set.\nUse a plain name that is not one of casereplay's.")
        if any("\0" in text for text in (*(self.command or ()), *self.environment.values())):
            raise ValueError("a command cannot be given a null character.\nRemove it.")
        return self


class AgentProfile(Frozen):
    """What the agent of a run was. It holds no key and no header's value."""

    kind: Kind = "python"
    target: str = ""
    """Its function, model, command, address or image."""
    endpoint: str | None = None
    settings: dict[str, JsonValue] = {}
    brief: str | None = None
    """The text itself."""
    code: dict[str, Digest] = {}
    image_digest: str | None = None
    identified: bool = True
    """False if nothing in its digest would change when the agent does."""
    prices: Prices | None = None
    definition_digest: Digest | None = Field(default=None, exclude_if=is_empty)
    """The digest of its settings and files alone, if its own digest also covers environment variables."""
