"""Fixtures for the tests that need a container engine. With no engine they fail; they never skip.

Docker's libraries are imported inside them, so that the other tests neither need nor wait for those.
"""

import io
import secrets
import socket
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

PYTHON_IMAGE = "casereplay-test-python"
POSTGRES_IMAGE = "casereplay-test-postgres"


@pytest.fixture(scope="session")
def _images():
    built = subprocess.run([Path(__file__).with_name("images.sh")], capture_output=True, text=True, check=False)
    if built.returncode:
        pytest.fail(built.stderr, pytrace=False)


@pytest.fixture(scope="session")
def engine(_images):
    from casereplay.containers.engine import open_engine

    with open_engine() as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres_image(_images):
    return POSTGRES_IMAGE


@pytest.fixture(scope="session")
def postgres_url(engine, postgres_image):
    """The superuser's URL of a server that all tests in this process share. It is for stores and sources."""
    import psycopg

    password = secrets.token_hex(24)
    server = engine.client.containers.run(
        postgres_image,
        ["postgres", "-c", "fsync=off", "-c", "max_connections=120"],
        environment={"POSTGRES_PASSWORD": password, "POSTGRES_INITDB_ARGS": "--no-sync --auth-host=scram-sha-256"},
        ports={"5432/tcp": ("127.0.0.1", 0)},
        tmpfs={"/var/lib/postgresql/data": "mode=1777"},
        labels=engine.labels,  # The engine removes it by these.
        use_config_proxy=False,
        detach=True,
    )
    server.reload()
    port = server.ports["5432/tcp"][0]["HostPort"]
    url = f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres?sslmode=disable"
    deadline = time.monotonic() + 120
    while True:
        try:
            psycopg.connect(url, connect_timeout=10).close()
            return url
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@pytest.fixture(scope="session")
def agent_image(engine):
    """Makes an image whose command runs the Python source, and gives its name.

    `files` maps paths in the image to their text. Other keywords are Docker's own, such as `User="root"`.
    """
    api, names = engine.client.api, []

    def make(source, files=None, **config):
        name = f"casereplay-test-agent-{secrets.token_hex(6)}"
        container = api.create_container(PYTHON_IMAGE, ["true"], use_config_proxy=False)
        try:
            if files:
                api.put_archive(container, "/", _archive(files))
            api.commit(container, name, conf={"Cmd": ["python3", "-c", source], "Labels": {"name": name}, **config})
        finally:
            api.remove_container(container)
        names.append(name)
        return name

    yield make
    for name in names:
        api.remove_image(name, force=True)


@pytest.fixture
def absent_image():
    """A name whose registry is a port that the test holds and does not listen on, so a pull goes nowhere."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}/absent:1"


def _archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()
