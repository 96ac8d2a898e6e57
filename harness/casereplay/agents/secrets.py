"""Finds the secrets in an agent's or a judge's settings, and gives those settings in a form that may be stored."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from casereplay.agents.environment import key_of
from casereplay.model.agent import SECRET_NAME, Agent
from casereplay.model.base import Json
from casereplay.privacy.secret_masks import MASK, masked, masked_prose
from casereplay.privacy.secret_values import (
    Secret,
    credential,
    is_credential_name,
    possible_credential,
    secrets_in_url,
    secrets_of,
)
from casereplay.privacy.secrets import json_without_secrets
from casereplay.system.variables import expand_variables, variable_names

_SEPARATORS = r"""\s"'=:;,|&<>()"""
"""The characters that can end a value inside a command, for use in a regular expression's character class."""
_NOT_A_CREDENTIAL = re.compile(r"[/.~{$].*|.*\.[a-z]{1,5}")
"""Matches a path, a variable, or the name of a file or a host."""
_MIN_RANDOM_LENGTH = 8
_MIN_RANDOM_LENGTH_IN_ONE_CASE = 16


def agent_secrets(agent: Agent) -> Iterator[Secret]:
    """Yields every secret that the agent's settings hold or name, so that each can be masked in what is stored."""
    yield from sent_secrets(agent)
    for name, text in agent.environment.items():
        yield from secrets_of(name, expand_variables(text, default=""))
    for name, value in _options(agent.command or ()):
        yield from secrets_of(name, value)
    # These are only guesses, so replies and calls keep them and no score changes.
    for word in _random_words(agent.command or ()):
        yield Secret(word, is_certain=False)
    yield from _secrets_in_settings("", agent.settings)


def sent_secrets(agent: Agent) -> Iterator[Secret]:
    """Yields the secrets that casereplay itself sends to a model or a service, which may quote them back."""
    if agent.provider:
        yield from credential(key_of(agent).value)
    for name, text in agent.headers.items():
        for variable in variable_names(text):
            value = os.environ.get(variable, "")
            if SECRET_NAME.search(name):
                yield from credential(value)
            else:
                yield from possible_credential(value)
    yield from secrets_in_url(agent.http or agent.base_url or "")


def masked_url(url: str) -> str:
    """Returns the URL without its query, where some services take their key, and with any other secret masked."""
    without_query = urlsplit(url)._replace(query="", fragment="").geturl()
    return masked_prose(without_query)


def masked_command(command: Sequence[str]) -> str:
    """Returns the command as one line, with its secrets masked.

    A password that is too short to be searched for in other text is still recognised here, by the option before it.
    """
    passwords = {value for name, value in _options(command) if value and is_credential_name(name)}
    words = list(command)
    for password in sorted(passwords, key=len, reverse=True):
        between_separators = re.compile(rf"(?<![^{_SEPARATORS}]){re.escape(password)}(?![^{_SEPARATORS}])")
        words = [between_separators.sub(MASK, word) for word in words]
    return shlex.join(map(masked, words))


def masked_settings(settings: dict[str, Json]) -> dict[str, Json]:
    """Returns a model's `settings` without the known secrets, and without anything that looks like a secret."""
    cleaned: dict[str, Json] = json_without_secrets(_mask_known_secrets(settings))[0]
    return cleaned


def _mask_known_secrets(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _mask_known_secrets(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_mask_known_secrets(item) for item in value]
    if isinstance(value, str):
        return masked(value)
    return value


def _options(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each name with its value, from `--name value`, `name=value`, `Name: value` and `--user name:password`.

    A word that follows no option is yielded with an empty name.
    """
    for previous, word in pairwise(["", *command]):
        if previous.startswith("-") and "=" not in previous and not word.startswith("--"):
            yield previous.lstrip("-"), word
        else:
            yield "", word
        if previous in ("-u", "--user") and ":" in word:
            yield "password", word.partition(":")[2]
        for separator in ("=", ": "):
            name, _, value = word.partition(separator)
            if separator in word and " " not in name:
                yield name.lstrip("-"), value.removeprefix("Bearer ")
        if " " in word:  # It may be a whole command for a shell.
            yield from _options([part.strip("\"'") for part in word.split()])


def _random_words(command: Sequence[str]) -> Iterator[str]:
    """Yields each part of a command's arguments that looks like a credential, whatever option it follows."""
    for part in re.split(f"[{_SEPARATORS}]+", " ".join(command[1:])):
        word = re.sub(r"^-[A-Za-z]", "", part)  # A value may be joined to its option, as in `-pPASSWORD`.
        if not _NOT_A_CREDENTIAL.fullmatch(word) and any(map(_looks_random, re.split(r"[-_./]", word))):
            yield word


def _looks_random(text: str) -> bool:
    """Says whether a text mixes digits with letters of both cases, or is long and mixes them with one case."""
    if not (re.search(r"\d", text) and re.search(r"[A-Za-z]", text)):
        return False
    if text.islower() or text.isupper():
        return len(text) >= _MIN_RANDOM_LENGTH_IN_ONE_CASE
    return len(text) >= _MIN_RANDOM_LENGTH


def _secrets_in_settings(name: str, value: Json) -> Iterator[Secret]:
    if isinstance(value, str):
        yield from secrets_of(name, value.removeprefix("Bearer "))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in_settings(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in_settings(name, item)
