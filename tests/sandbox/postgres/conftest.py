from contextlib import closing

import pytest

from casereplay.sandbox.postgres.server import Server, prepare
from tests.sandbox.postgres.twins import COLUMNS, twins


@pytest.fixture(scope="module")
def server(postgres_url):
    prepare(postgres_url)
    with closing(Server(postgres_url, {}, list(COLUMNS))) as opened:
        yield opened


@pytest.fixture(scope="module")
def pair(server):
    """For tests that only read."""
    with twins(server) as both:
        yield both
