"""Talking to an engine whose address is known. Workers import this, so it leaves testcontainers alone."""

import os
import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager

import docker
from docker.errors import APIError, DockerException, NotFound

from casereplay.model.base import Json
from casereplay.model.errors import OutageError

# The errors of `requests`, which the SDK lets through, are all OSErrors.
FAULTS = (DockerException, OSError)
_CONFLICT = 409
_REMOVAL_SECONDS = 30


def client_settings(address: str, version: str | None) -> dict[str, object]:
    environment = {**os.environ, "DOCKER_HOST": address}
    return {"environment": environment, "version": version, "use_ssh_client": address.startswith("ssh://")}


def connect(address: str, version: str | None = None) -> docker.DockerClient:
    """With no version of the API given, it asks the engine for one."""
    return docker.from_env(**client_settings(address, version))  # type: ignore[arg-type]


def reason(fault: BaseException) -> str:
    """The engine's or the system's own words, without the layers that HTTP libraries wrap them in."""
    while not isinstance(fault, APIError) and (cause := fault.__cause__ or fault.__context__):
        fault = cause
    return str(getattr(fault, "explanation", None) or getattr(fault, "strerror", None) or fault).strip().rstrip(".")


@contextmanager
def as_outage(doing: str) -> Iterator[None]:
    try:
        yield
    except FAULTS as fault:
        raise OutageError(f"The container engine failed while {doing}: {reason(fault)}.") from fault


def inspect_image(api: docker.APIClient, name: str) -> Json:
    return api.inspect_image(name)  # type: ignore[no-untyped-call]


def declared_volumes(api: docker.APIClient, image_id: str) -> list[str]:
    """Where the engine would mount a writable folder on its disk, unless something else is mounted there."""
    volumes = (inspect_image(api, image_id).get("Config") or {}).get("Volumes") or {}
    return sorted({posixpath.normpath("/" + path.lstrip("/")) for path in volumes})


def remove_container(api: docker.APIClient, container: str) -> None:
    """Kills it too. When this returns it is gone, even if someone else began the removal."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while True:
        try:
            return api.remove_container(container, force=True, v=True)
        except NotFound:
            return None
        except APIError as fault:
            if fault.status_code != _CONFLICT or time.monotonic() > deadline:
                raise
        time.sleep(0.05)
