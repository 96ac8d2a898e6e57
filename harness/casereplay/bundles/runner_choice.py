"""Opens the runner that the user chose for a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from casereplay.agents.plan import require
from casereplay.bundles.runners import BundleRunner, LocalRunner, RunnerName
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import quoted


@contextmanager
def open_runner(name: str, python: str, image: str | None) -> Iterator[BundleRunner]:
    if name not in get_args(RunnerName):
        raise InputError(f"There is no runner {quoted(name)}.", nearest(name, get_args(RunnerName)))
    if name == "local":
        yield LocalRunner(python)
        return
    require("containers", "The container runner")
    from casereplay.bundles.container import open_container_runner

    with open_container_runner(python, image) as runner:
        yield runner
