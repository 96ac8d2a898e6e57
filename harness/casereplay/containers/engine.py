"""The container engine for one run: finding it, its images, and leaving nothing on it."""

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
from casereplay.containers.client import FAULTS, as_outage, connect, inspect_image, reason, remove_container
from casereplay.containers.interrupts import uninterrupted
from casereplay.model.base import Frozen, Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.words import quoted

_USUAL_ADDRESS = "npipe:////./pipe/docker_engine" if sys.platform == "win32" else "unix:///var/run/docker.sock"
_SETTLING_SECONDS = 1.5


class Image(Frozen):
    name: str
    id: str
    """What containers are started by, so that a tag moved during a run changes nothing."""
    digest: str
    """The name by which a registry knows this content, or the id if it came from none."""


class Engine:
    def __init__(self, address: str, client: docker.DockerClient) -> None:
        self.address = address
        self.client = client
        self.labels = owner.new_labels()
        self._shared = False

    def labels_for_workers(self) -> dict[str, str]:
        self._shared = True
        return self.labels

    def image(self, name: str, place: str) -> Image:
        """Pulls it if the engine does not have it."""
        with as_outage(f"looking for the image {quoted(name)}"):
            try:
                found = self._inspect_or_pull(name)
            except DockerException as fault:
                raise InputError(
                    f"{place}: the image {quoted(name, 200)} is not on the container engine, and could not be pulled: "
                    f"{reason(fault)}.",
                    "Check the name. Then build the image, load it with `docker load`, "
                    "or sign in to its registry with `docker login`.",
                ) from None
        return Image(name=name, id=found["Id"], digest=_digests_of(name, found)[0])

    def _inspect_or_pull(self, name: str) -> Json:
        with suppress(ImageNotFound):
            return inspect_image(self.client.api, name)
        for event in self.client.api.pull(name, stream=True, decode=True):
            # A pull that fails half way has already answered 200.
            if "error" in event:
                raise DockerException(event["error"])
        return inspect_image(self.client.api, name)

    def sweep(self) -> None:
        """Removes what killed runs left. What will not go is no reason to stop this run."""
        api, boot = self.client.api, psutil.boot_time()
        for container in api.containers(all=True, filters={"label": owner.RUN}):
            idle = container["State"] in ("created", "exited", "dead") and container["Created"] < boot
            if owner.is_abandoned(container["Labels"], idle):
                with suppress(APIError):
                    remove_container(api, container["Id"])
        for volume in self._volumes(owner.RUN):
            if owner.is_abandoned(volume["Labels"], _made_before(volume, boot)):
                with suppress(APIError):
                    api.remove_volume(volume["Name"])

    def clear(self, cut_short: bool) -> None:
        """Removes all that carries this run's label, whichever process made it."""
        with uninterrupted(), as_outage("removing this run's containers, which the next run will sweep"):
            found = self._remove_own()
            if self._shared and (cut_short or found):
                # The engine finishes making a container for a worker that has died, and lists it only then.
                time.sleep(_SETTLING_SECONDS)
                self._remove_own()

    def _remove_own(self) -> bool:
        api, label = self.client.api, f"{owner.RUN}={self.labels[owner.RUN]}"
        containers, faults = api.containers(all=True, filters={"label": label}), []
        for container in containers:
            try:
                remove_container(api, container["Id"])
            except APIError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]
        for volume in self._volumes(label):
            with suppress(NotFound):
                api.remove_volume(volume["Name"])
        return bool(containers)

    def _volumes(self, label: str) -> list[Json]:
        return self.client.api.volumes(filters={"label": label})["Volumes"] or []


@contextmanager
def open_engine() -> Iterator[Engine]:
    """For the process that leads a run. Its workers must have ended before the block does."""
    engine = _reach()
    with closing(engine.client):
        with as_outage("sweeping what killed runs left"):
            engine.sweep()

        def clear_quietly() -> None:
            # The error that ended the run says more than one that follows from it.
            with uninterrupted(), suppress(OutageError):
                atexit.unregister(clear_quietly)
                engine.clear(cut_short=True)

        # For a second Ctrl-C that lands before the clearing has shut it out.
        atexit.register(clear_quietly)
        try:
            yield engine
        except BaseException:
            clear_quietly()
            raise
        engine.clear(cut_short=False)
        atexit.unregister(clear_quietly)


def local_image_digests(name: str, place: str) -> list[str]:
    """Every digest by which the engine knows an image, the preferred one first. Nothing is pulled or removed."""
    engine = _reach()
    with closing(engine.client), as_outage(f"looking for the image {quoted(name)}"):
        try:
            return _digests_of(name, inspect_image(engine.client.api, name))
        except ImageNotFound:
            problem = f"{place}: the image {quoted(name, 200)} is not on the container engine."
            raise InputError(problem, "Build, load or pull it.") from None


def _digests_of(name: str, image: Json) -> list[str]:
    digests = sorted(image.get("RepoDigests") or [])
    # One image may have been in several repositories. The one that the user named comes first.
    named = [digest for digest in digests if digest.partition("@")[0] == parse_repository_tag(name)[0]]
    return [*named, *digests, image["Id"]]


def _reach() -> Engine:
    address = _address()
    try:
        return Engine(address, connect(address))
    except (*FAULTS, ValueError) as fault:
        raise InputError(
            f"No container engine answers at {address}: {reason(fault)}.",
            "Start Docker or a compatible engine, or set DOCKER_HOST to its address. "
            "`docker info` should then work for this user.",
        ) from None


def _address() -> str:
    """The first of tc.host, DOCKER_HOST, DOCKER_CONTEXT, the current context and the usual socket."""
    name = os.environ.get("DOCKER_CONTEXT")
    # The docker command reads this variable, and testcontainers does not.
    if name and not (testcontainers_config.tc_properties_get_tc_host() or os.environ.get("DOCKER_HOST")):
        if (context := ContextAPI.get_context(name)) is None:
            raise InputError(
                f"DOCKER_CONTEXT is {quoted(name)}, and Docker has no such context.",
                "Choose one from `docker context ls`, or unset it.",
            )
        return context.Host or _USUAL_ADDRESS
    return get_docker_host() or _USUAL_ADDRESS


def _made_before(volume: Json, instant: float) -> bool:
    with suppress(KeyError, ValueError):
        return datetime.fromisoformat(volume["CreatedAt"]).timestamp() < instant
    return False
