"""The container engine of one run. This module finds it and its images, and makes sure that nothing is left on it."""

import atexit
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime

import docker
import psutil
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.utils import parse_repository_tag
from testcontainers.core.config import testcontainers_config
from testcontainers.core.docker_client import get_docker_host

from casereplay.containers import owner
from casereplay.containers.client import (
    ENGINE_ERRORS,
    as_outage,
    connect,
    describe_error,
    inspect_image,
    remove_container,
)
from casereplay.containers.interrupts import uninterrupted
from casereplay.model.base import Frozen, Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.words import quoted

_USUAL_ADDRESS = "npipe:////./pipe/docker_engine" if sys.platform == "win32" else "unix:///var/run/docker.sock"
_LATE_CONTAINER_SECONDS = 1.5
_MAX_QUOTED_NAME = 200
"""An image's name may end in a digest, which makes it longer than most values in messages."""


class Image(Frozen):
    """An image that the engine has."""

    name: str
    id: str
    """Containers are started by this, so that a tag that moves during a run changes nothing."""
    digest: str
    """The name by which a registry knows this content, or the id if the image came from no registry."""


class Engine:
    """A connection to the container engine, with the labels that mark what this run makes on it."""

    def __init__(self, address: str, client: docker.DockerClient) -> None:
        self.address = address
        self.client = client
        self.labels = owner.new_labels()
        self._workers_make_containers = False

    def labels_for_workers(self) -> dict[str, str]:
        """Returns the labels, and notes that other processes will make containers with them."""
        self._workers_make_containers = True
        return self.labels

    def image(self, name: str, place: str) -> Image:
        """Returns the image with this name, and pulls it if the engine does not have it."""
        with as_outage(f"looking for the image {quoted(name)}"):
            try:
                details = self._inspect_or_pull(name)
            except DockerException as error:
                raise InputError(
                    f"{place}: the image {quote_image(name)} is not on the container engine, and could not be pulled: "
                    f"{describe_error(error)}.",
                    "Check the name. Then build the image, load it with `docker load`, "
                    "or sign in to its registry with `docker login`.",
                ) from None
        return Image(name=name, id=details["Id"], digest=_list_digests(name, details)[0])

    def remove_abandoned(self) -> None:
        """Removes what killed runs left behind. If something cannot be removed, this run still goes on."""
        api = self.client.api
        boot_time = psutil.boot_time()
        for container in api.containers(all=True, filters={"label": owner.RUN}):
            is_idle = container["State"] in ("created", "exited", "dead")
            if owner.is_abandoned(container["Labels"], idle_since_boot=is_idle and container["Created"] < boot_time):
                with suppress(APIError):
                    remove_container(api, container["Id"])
        for volume in self._list_volumes(owner.RUN):
            if owner.is_abandoned(volume["Labels"], idle_since_boot=_was_made_before(volume, boot_time)):
                with suppress(APIError):
                    api.remove_volume(volume["Name"])

    def clean_up(self, *, was_cut_short: bool) -> None:
        """Removes all that carries this run's label, whichever process made it."""
        with uninterrupted(), as_outage("removing this run's containers, which the next run will remove"):
            found_containers = self._remove_own()
            if self._workers_make_containers and (was_cut_short or found_containers):
                # The engine finishes making a container for a worker that has died, and lists it only then.
                time.sleep(_LATE_CONTAINER_SECONDS)
                self._remove_own()

    def _inspect_or_pull(self, name: str) -> Json:
        with suppress(ImageNotFound):
            return inspect_image(self.client.api, name)
        for event in self.client.api.pull(name, stream=True, decode=True):
            # A pull that fails half way has already answered with the status 200.
            if "error" in event:
                raise DockerException(event["error"])
        return inspect_image(self.client.api, name)

    def _remove_own(self) -> bool:
        """Removes this run's containers and volumes, and says whether there were any containers."""
        api = self.client.api
        label = f"{owner.RUN}={self.labels[owner.RUN]}"
        containers = api.containers(all=True, filters={"label": label})
        errors = []
        for container in containers:
            try:
                remove_container(api, container["Id"])
            except APIError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        for volume in self._list_volumes(label):
            with suppress(NotFound):
                api.remove_volume(volume["Name"])
        return bool(containers)

    def _list_volumes(self, label: str) -> list[Json]:
        return self.client.api.volumes(filters={"label": label})["Volumes"] or []


@contextmanager
def open_engine() -> Iterator[Engine]:
    """Connects to the engine for the length of a run, and then removes all that the run made.

    Only the process that leads the run calls this. Its workers must have ended before the block does.
    """
    engine = _connect_to_engine()
    with closing(engine.client):
        with as_outage("removing what killed runs left"):
            engine.remove_abandoned()

        def clean_up_quietly() -> None:
            # The error that ended the run says more than one that follows from it.
            with uninterrupted(), suppress(OutageError):
                atexit.unregister(clean_up_quietly)
                engine.clean_up(was_cut_short=True)

        # This is for a second Ctrl-C that comes just before the clean-up starts to delay signals.
        atexit.register(clean_up_quietly)
        try:
            yield engine
        except BaseException:
            clean_up_quietly()
            raise
        engine.clean_up(was_cut_short=False)
        atexit.unregister(clean_up_quietly)


def local_image_digests(name: str, place: str) -> list[str]:
    """Returns every digest by which the engine knows an image, the preferred one first. It pulls nothing."""
    engine = _connect_to_engine()
    with closing(engine.client), as_outage(f"looking for the image {quoted(name)}"):
        try:
            return _list_digests(name, inspect_image(engine.client.api, name))
        except ImageNotFound:
            problem = f"{place}: the image {quote_image(name)} is not on the container engine."
            raise InputError(problem, "Build, load or pull it.") from None


def quote_image(name: str) -> str:
    """Returns an image's name as it is shown in a message."""
    return quoted(name, _MAX_QUOTED_NAME)


def _list_digests(name: str, details: Json) -> list[str]:
    digests = sorted(details.get("RepoDigests") or [])
    # One image may have been in several repositories. The one that the user named comes first.
    repository, _ = parse_repository_tag(name)
    preferred = [digest for digest in digests if digest.partition("@")[0] == repository]
    return [*preferred, *digests, details["Id"]]


def _connect_to_engine() -> Engine:
    address = _find_address()
    try:
        return Engine(address, connect(address))
    except (*ENGINE_ERRORS, ValueError) as error:
        raise InputError(
            f"No container engine answers at {address}: {describe_error(error)}.",
            "Start Docker or a compatible engine, or set DOCKER_HOST to its address. "
            "`docker info` should then work for this user.",
        ) from None


def _find_address() -> str:
    """Tries tc.host, DOCKER_HOST, DOCKER_CONTEXT, the current context and the usual socket, in that order."""
    # The docker command reads DOCKER_CONTEXT. testcontainers reads all the others, but not that one.
    context_name = os.environ.get("DOCKER_CONTEXT")
    if not context_name or testcontainers_config.tc_properties_get_tc_host() or os.environ.get("DOCKER_HOST"):
        return get_docker_host() or _USUAL_ADDRESS
    context = ContextAPI.get_context(context_name)
    if context is None:
        raise InputError(
            f"DOCKER_CONTEXT is {quoted(context_name)}, and Docker has no such context.",
            "Choose one from `docker context ls`, or unset it.",
        )
    return context.Host or _USUAL_ADDRESS


def _was_made_before(volume: Json, timestamp: float) -> bool:
    try:
        return datetime.fromisoformat(volume["CreatedAt"]).timestamp() < timestamp
    except (KeyError, ValueError):
        return False
