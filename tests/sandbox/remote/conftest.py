from contextlib import ExitStack, closing

import pytest

from tests.containers import PYTHON_IMAGE
from tests.sandbox.remote.pipes import piped_server
from tests.sandbox.remote.twins import COLUMNS, twins

IN_CONTAINER = pytest.param("container", marks=[pytest.mark.slow, pytest.mark.xdist_group("container sandbox")])


@pytest.fixture(scope="module", params=["pipe", IN_CONTAINER])
def connect(request):
    """Starts a new SQL server, as each worker does, and gives its client."""
    with ExitStack() as stack:
        if request.param == "pipe":
            yield lambda: stack.enter_context(piped_server(list(COLUMNS)))[0]
            return
        from casereplay.containers.sandbox_connection import connect_to_sandbox
        from casereplay.containers.sandbox_container import start_sandbox

        engine = request.getfixturevalue("engine")
        sandbox = stack.enter_context(start_sandbox(engine, engine.image(PYTHON_IMAGE, "here"), "here"))
        yield lambda: stack.enter_context(closing(connect_to_sandbox(sandbox.address, list(COLUMNS))))


@pytest.fixture(scope="module")
def server(connect):
    return connect()


@pytest.fixture(scope="module")
def pair(server):
    """For tests that only read."""
    with twins(server) as both:
        yield both
