import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from casereplay.containers.agent_container import ContainerExit
from casereplay.model.errors import OutageError
from tests.sandbox.containers.agents import MEMORY, OBEDIENT, PROCESSES, echo, plan, run
from tests.sandbox.containers.looking import containers_of, eventually

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("agent containers")]


@pytest.fixture(scope="module")
def spec(engine, agent_image):
    files = {"/data/notes.txt": "kept"}
    return plan(engine, agent_image(OBEDIENT, files, User="root", Volumes={"/data": {}, "/tmp": {}}))


@pytest.fixture
def port(serve):
    return serve(echo)


def made_for(engine, spec):
    return [container for container in containers_of(engine) if container["ImageID"] == spec.image]


@pytest.fixture(autouse=True)
def _nothing_is_left(engine, spec):
    yield
    assert made_for(engine, spec) == []


def test_input_output_and_the_exit_code_pass_through(spec, port):
    given = os.urandom(3_000_000)
    source = "sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.stderr.write('oh'); sys.exit(7)"
    seen = run(spec, source, port, given)
    assert seen.ended == ContainerExit(7)
    assert seen.began == 1
    assert seen.output[2] == b"oh"
    assert hashlib.sha256(seen.output[1]).digest() == hashlib.sha256(given).digest()


def test_output_is_taken_from_the_engine_while_the_caller_is_busy(engine, spec, port):
    def stop(seen):
        if seen.output[1] and not exited:
            exited.append(eventually(lambda: "exited" in [each["State"] for each in made_for(engine, spec)]))

    exited = []
    assert len(run(spec, "sys.stdout.write('x' * 8_000_000)", port, stop=stop).text) == 8_000_000
    assert exited == [True]


def test_an_agent_need_not_read_its_input_nor_wait_for_its_children(spec, port):
    source = "os.fork() or time.sleep(600); print('done')"
    assert run(spec, source, port, bytes(5_000_000)).text == "done\n"


def test_the_limits_hold_as_seen_from_inside(spec, port):
    source = """
        def writable(folder):
            try:
                open(folder + "/x", "w").close()
            except OSError as error:
                return error.strerror
            return True
        def forks():
            for made in range(1000):
                try:
                    os.fork() or os.execv("/bin/sleep", ["sleep", "600"])
                except BlockingIOError:
                    return made
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        print(json.dumps({
            "ids": [os.getuid(), os.getgid(), *set(os.getgroups()) - {65534}],
            "status": [status[key].strip() for key in ("CapBnd", "CapEff", "NoNewPrivs")],
            "writable": [writable(folder) for folder in ("/", "/var/tmp", "/data", os.environ["HOME"])],
            "tmp": os.statvfs("/tmp").f_blocks * os.statvfs("/tmp").f_frsize,
            "volume": open("/data/notes.txt").read(),
            "interfaces": [name for _, name in socket.if_nameindex() if name == "lo" or name.startswith(("eth", "en"))],
            "routes": open("/proc/net/route").readlines()[1:],
            "init": ["init" in open("/proc/1/comm").read(), os.stat("/proc/1").st_uid],
            "forks": forks(),
        }))
    """
    found = json.loads(run(spec, source, port).text)
    assert found == {
        "ids": [65534, 65534],
        "status": ["0" * 16, "0" * 16, "1"],
        "writable": ["Read-only file system"] * 3 + [True],
        "tmp": 64 * 2**20,
        "volume": "kept",
        "interfaces": ["lo"],
        "routes": [],
        "init": [True, 65533],
        "forks": PROCESSES - 1,
    }


def test_passing_the_cap_on_memory_is_reported(spec, port):
    assert run(spec, f"b'x' * {2 * MEMORY}", port).ended == ContainerExit(137, out_of_memory=True)


def test_a_hang_is_stopped_and_nothing_of_the_host_was_mounted(engine, spec, port):
    def stop(seen):
        if seen.output[1]:
            found.extend(engine.client.api.inspect_container(each["Id"]) for each in made_for(engine, spec))
        return bool(found)

    found = []
    assert run(spec, "print('up', flush=True); time.sleep(600)", port, stop=stop).ended == ContainerExit(None)
    assert [(each["HostConfig"]["LogConfig"]["Type"], each["LogPath"]) for each in found] == [("none", "")] * 2
    mounts = [(m["Type"], m["Destination"], m["RW"]) for each in found for m in each["Mounts"] if m["Type"] != "tmpfs"]
    assert mounts == [("volume", "/data", False)]


def test_a_flood_is_stopped(spec, port):
    seen = run(spec, "while True: os.write(1, bytes(65536))", port, stop=lambda seen: len(seen.output[1]) > 20_000_000)
    assert seen.ended == ContainerExit(None)
    assert 20_000_000 < len(seen.output[1]) <= 20_000_000 + 65536


def test_a_callbacks_own_error_is_not_blamed_on_the_engine(spec, port):
    def stop(seen):
        if seen.began:
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        run(spec, "time.sleep(600)", port, stop=stop)


def test_a_trial_stopped_during_set_up_never_begins(spec, port):
    seen = run(spec, "print('ran')", port, stop=lambda seen: True)
    assert seen.ended == ContainerExit(None)
    assert seen.began == 0


def test_containers_at_once_each_reach_their_own_gateway_and_have_their_own_files(spec, serve):
    source = """
        open("/tmp/mine", "x").close()
        print(socket.create_connection(PROXY).recv(9).decode())
    """
    ports = [serve(lambda connection, n=n: connection.sendall(b"%d" % n)) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda port: run(spec, source, port).text, ports)) == ["0\n", "1\n", "2\n", "3\n"]


def test_a_proxy_that_dies_is_an_outage_and_not_the_agents_crash(engine, spec, port):
    def stop(seen):
        if seen.output[1]:
            seen.output[1].clear()
            [proxy] = [each for each in made_for(engine, spec) if each["HostConfig"]["NetworkMode"] == "none"]
            engine.client.api.kill(proxy["Id"])

    with pytest.raises(OutageError, match="proxy of an agent's container exited"):
        run(spec, "os.write(1, b'up'); time.sleep(600)", port, stop=stop)


def test_an_engine_that_has_gone_is_an_outage(spec, port, tmp_path):
    with pytest.raises(OutageError, match="The container engine failed"):
        run(spec.model_copy(update={"address": f"unix://{tmp_path}/gone"}), "", port)


def test_an_agent_does_not_outlive_a_worker_that_is_killed(engine, spec, port):
    worker = """if True:
        import os, sys
        from casereplay.containers.agent_container import AgentContainerSpec, run_agent_container
        assert "testcontainers" not in sys.modules
        source = "import os, time; os.write(1, b'up\\\\n'); time.sleep(600)"
        run_agent_container(AgentContainerSpec.model_validate_json(sys.argv[1]), {"SOURCE": source}, b"", int(sys.argv[2]), os.write, bool)
    """
    command = [sys.executable, "-c", worker, spec.model_dump_json(), str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        said = process.stdout.readline()
        process.kill()
    assert said == b"up\n"
    assert eventually(lambda: [each["State"] for each in made_for(engine, spec)] == ["exited"] * 2)
    for container in made_for(engine, spec):
        engine.client.api.remove_container(container["Id"])
