"""Finds the secrets in an agent's or a judge's settings, and gives those settings in a form that may be stored."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise

from casereplay.agents.environment import key_of
from casereplay.model.agent import SECRET_NAME, VARIABLE, Agent
from casereplay.model.base import Json
from casereplay.privacy.secret_masks import MASK, masked
from casereplay.privacy.secret_values import (
    Secret,
    credential,
    is_credential_name,
    possible_credential,
    secrets_in_url,
    secrets_of,
)
from casereplay.privacy.secrets import json_without_secrets

_SEPARATORS = r"""\s"'=:;,|&<>()"""
_NOT_A_CREDENTIAL = re.compile(r"[/.~{$].*|.*\.[a-z]{1,5}")
"""Matches a path, a variable, or the name of a file or a host."""


def agent_secrets(agent: Agent) -> Iterator[Secret]:
    yield from sent_secrets(agent)
    for name, text in agent.environment.items():
        yield from secrets_of(name, VARIABLE.sub(lambda match: os.environ.get(match[1], ""), text))
    for name, value in _options(agent.command or ()):
        yield from secrets_of(name, value)
    # These are only guesses, so replies and calls keep them and no score changes.
    yield from (Secret(word, is_certain=False) for word in _random_words(agent.command or ()))
    yield from _in_settings("", agent.settings)


def sent_secrets(agent: Agent) -> Iterator[Secret]:
    """Gives those that casereplay itself sends to a model or a service, which may quote them back."""
    if agent.provider:
        yield from credential(key_of(agent)[1])
    for name, text in agent.headers.items():
        find = credential if SECRET_NAME.search(name) else possible_credential
        for variable in VARIABLE.findall(text):
            yield from find(os.environ.get(variable, ""))
    yield from secrets_in_url(agent.http or agent.base_url or "")


def masked_command(command: Sequence[str]) -> str:
    """A password that is too short to be looked for elsewhere is still known here, by the option before it."""
    passwords = {value for name, value in _options(command) if is_credential_name(name)}
    words = list(command)
    for password in sorted(filter(None, passwords), key=len, reverse=True):
        alone = re.compile(rf"(?<![^{_SEPARATORS}]){re.escape(password)}(?![^{_SEPARATORS}])")
        words = [alone.sub(MASK, word) for word in words]
    return shlex.join(map(masked, words))


def masked_settings(settings: dict[str, Json]) -> dict[str, Json]:
    cleaned: dict[str, Json] = json_without_secrets(_without_known(settings))[0]
    return cleaned


def _without_known(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _without_known(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_known(item) for item in value]
    return masked(value) if isinstance(value, str) else value


def _options(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Gives each name with its value, from `--name value`, `name=value`, `Name: value` and `--user name:password`."""
    for before, word in pairwise(["", *command]):
        is_value = before.startswith("-") and "=" not in before and not word.startswith("--")
        yield before.lstrip("-") if is_value else "", word
        if before in ("-u", "--user") and ":" in word:
            yield "password", word.partition(":")[2]
        for separator in ("=", ": "):
            name, found, value = word.partition(separator)
            if found and " " not in name:
                yield name.lstrip("-"), value.removeprefix("Bearer ")
        if " " in word:  # it may be a shell's whole command
            yield from _options([part.strip("\"'") for part in word.split()])


def _random_words(command: Sequence[str]) -> Iterator[str]:
    """Gives each part of a command's arguments that looks like a credential, whatever option it follows."""
    for part in re.split(f"[{_SEPARATORS}]+", " ".join(command[1:])):
        word = re.sub(r"^-[A-Za-z]", "", part)  # A value may be joined to its option, as in `-pPASSWORD`.
        if not _NOT_A_CREDENTIAL.fullmatch(word) and any(map(_looks_random, re.split(r"[-_./]", word))):
            yield word


def _looks_random(text: str) -> bool:
    """It must mix digits with letters of both cases, or with letters of one case if it is long."""
    if not (re.search(r"\d", text) and re.search(r"[A-Za-z]", text)):
        return False
    has_one_case = text.islower() or text.isupper()
    return len(text) >= (16 if has_one_case else 8)


def _in_settings(name: str, value: Json) -> Iterator[Secret]:
    if isinstance(value, str):
        yield from secrets_of(name, value.removeprefix("Bearer "))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _in_settings(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _in_settings(name, item)
