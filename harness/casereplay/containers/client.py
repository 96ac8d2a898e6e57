"""Helpers for talking to a container engine whose address is known.

Workers import this module, so it does not import testcontainers, which is slow to load.
"""

import os
import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

import docker
from docker.errors import APIError, DockerException, NotFound

from casereplay.model.base import Json
from casereplay.model.errors import OutageError

ENGINE_ERRORS = (DockerException, OSError)
"""Docker's SDK lets the errors of `requests` through, and those are all OSErrors."""
_REMOVAL_SECONDS = 30
_RETRY_SECONDS = 0.05


def client_settings(address: str, version: str | None) -> dict[str, object]:
    """Returns the arguments that make `docker.from_env` connect to this address."""
    environment = {**os.environ, "DOCKER_HOST": address}
    return {"environment": environment, "version": version, "use_ssh_client": address.startswith("ssh://")}


def connect(address: str, version: str | None = None) -> docker.DockerClient:
    """Returns a client for the engine. If no version of the API is given, it asks the engine for one."""
    return docker.from_env(**client_settings(address, version))  # type: ignore[arg-type]


def describe_error(error: BaseException) -> str:
    """Returns the engine's or the system's own words, without the layers that HTTP libraries wrap them in."""
    while not isinstance(error, APIError):
        cause = error.__cause__ or error.__context__
        if cause is None:
            break
        error = cause
    words = getattr(error, "explanation", None) or getattr(error, "strerror", None) or error
    return str(words).strip().rstrip(".")


@contextmanager
def as_outage(doing: str) -> Iterator[None]:
    """Turns an error from the engine in the block into an `OutageError`. `doing` names the step that failed."""
    try:
        yield
    except ENGINE_ERRORS as error:
        raise OutageError(f"The container engine failed while {doing}: {describe_error(error)}.") from error


def inspect_image(api: docker.APIClient, name: str) -> Json:
    return api.inspect_image(name)  # type: ignore[no-untyped-call]


def image_config(api: docker.APIClient, image_id: str) -> Json:
    """Returns what the image's Dockerfile set, such as `Cmd`, `Env` and `Volumes`."""
    return inspect_image(api, image_id).get("Config") or {}


def declared_volumes(api: docker.APIClient, image_id: str) -> list[str]:
    """Returns the paths at which the engine would mount a writable folder on its disk, unless something else is."""
    volumes = image_config(api, image_id).get("Volumes") or {}
    return sorted({posixpath.normpath("/" + path.lstrip("/")) for path in volumes})


def remove_container(api: docker.APIClient, container: str) -> None:
    """Kills and removes a container. It is gone when this returns, even if someone else began the removal."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while True:
        try:
            api.remove_container(container, force=True, v=True)
            return
        except NotFound:
            return
        except APIError as error:
            is_being_removed = error.status_code == HTTPStatus.CONFLICT
            if not is_being_removed or time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)
