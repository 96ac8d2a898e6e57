import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from casereplay.containers.engine import open_engine
from casereplay.model.errors import InputError
from tests.containers import PYTHON_IMAGE
from tests.sandbox.containers.looking import containers_of, volumes_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("containers")]

RUN = """
import os, signal, sys
from casereplay.containers.engine import open_engine
from casereplay.containers.sandbox_container import start_sandbox
from tests.sandbox.containers.test_engine import litter

def interrupting(call):
    def interrupted(*given, **named):
        os.kill(os.getpid(), signal.SIGINT)
        answer = call(*given, **named)
        print(call.__name__, flush=True)
        return answer
    return interrupted

with open_engine() as engine:
    api = engine.client.api
    run = litter(engine)
    if sys.argv[1] == "twice":
        api.remove_container = interrupting(api.remove_container)
    print(run, flush=True)
    if sys.argv[1] == "creating":
        api.create_container_from_config = interrupting(api.create_container_from_config)
        with start_sandbox(engine, engine.image("casereplay-test-python", "here"), "here"):
            pass
    sys.stdin.read()
"""


def litter(engine):
    """As a worker would leave them: known to the run by their labels alone."""
    api = engine.client.api
    api.start(api.create_container(PYTHON_IMAGE, ["sleep", "600"], labels=engine.labels, network_disabled=True))
    api.create_volume(labels=engine.labels)
    return engine.labels["casereplay.run"]


def left(engine, run):
    return len(containers_of(engine, run)), len(volumes_of(engine, run))


@pytest.fixture
def start_run(engine, pytestconfig):
    with ExitStack() as processes:

        def start(how="plainly"):
            command, pipe = [sys.executable, "-c", RUN, how], subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=pytestconfig.rootpath, text=True)
            run = processes.enter_context(process).stdout.readline().strip()
            assert run
            return process, run

        yield start


def test_nothing_is_left_after_success(engine):
    with open_engine() as own:
        run = litter(own)
        assert left(engine, run) == (1, 1)
    assert left(engine, run) == (0, 0)


def test_nothing_is_left_after_a_failure(engine):
    with pytest.raises(ZeroDivisionError), open_engine() as own:
        run = litter(own)
        raise ZeroDivisionError
    assert left(engine, run) == (0, 0)


@pytest.mark.parametrize("how", ["once", "twice"])
def test_nothing_is_left_after_ctrl_c(engine, start_run, how):
    process, run = start_run(how)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert process.stdout.read().split() == ["remove_container"] * (how == "twice")
    assert left(engine, run) == (0, 0)


def test_ctrl_c_waits_for_a_container_that_is_being_made_and_then_removes_it(engine, start_run):
    process, run = start_run("creating")
    assert process.wait() == -signal.SIGINT
    assert process.stdout.read().split() == ["create_container_from_config"]
    assert left(engine, run) == (0, 0)


def test_the_next_run_sweeps_a_killed_one_and_spares_a_live_neighbour(engine, start_run):
    (killed, killed_run), (_, live_run) = start_run(), start_run()
    assert left(engine, killed_run) == (1, 1)
    killed.kill()
    killed.wait()
    with open_engine():
        assert left(engine, killed_run) == (0, 0)
    assert left(engine, live_run) == (1, 1)
    assert containers_of(engine, live_run)[0]["State"] == "running"


def test_with_no_engine_the_address_and_the_fix_are_given(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(InputError) as refusal, open_engine():
        pass
    problem, fix = str(refusal.value).splitlines()
    assert problem == f"No container engine answers at unix://{tmp_path}/none: No such file or directory."
    assert "set DOCKER_HOST" in fix


def test_a_context_that_does_not_exist_is_not_passed_over(monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "casereplay-test-none")
    with pytest.raises(InputError, match="no such context"), open_engine():
        pass


def test_with_no_image_the_place_and_the_fix_are_given(engine, absent_image):
    with pytest.raises(InputError, match=rf'^study, line 3: the image "{absent_image}" is not on .*\n.*docker login'):
        engine.image(absent_image, "study, line 3")


def test_a_name_that_no_image_can_have_is_bad_input(engine, absent_image):
    with pytest.raises(InputError, match=r"^study, line 3: "):
        engine.image(absent_image.replace("absent", "Not A Name"), "study, line 3")


def test_an_image_from_no_registry_is_known_by_its_id(engine):
    image = engine.image(PYTHON_IMAGE, "here")
    assert image.digest == image.id == engine.client.images.get(PYTHON_IMAGE).id


def test_an_image_from_a_registry_is_known_by_the_digest_of_the_repository_named(engine, monkeypatch):
    found = {"Id": "sha256:1", "RepoDigests": ["a/mirror@sha256:2", "team/agent@sha256:3"]}
    monkeypatch.setattr(engine.client.api, "inspect_image", lambda _: found)
    assert engine.image("team/agent:4", "here").digest == "team/agent@sha256:3"
