import pytest

from casereplay.model.errors import InputError
from tests.containers import PYTHON_IMAGE
from tests.sandbox.containers.agents import OBEDIENT, echo, plan, run
from tests.sandbox.containers.looking import containers_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("containers")]


@pytest.fixture(scope="module")
def without_perl(agent_image):
    return agent_image(OBEDIENT, {"/usr/bin/perl": ""})


def test_an_image_without_perl_borrows_the_first_proxy_to_be_had(engine, without_perl, absent_image, serve):
    spec = plan(engine, without_perl, [absent_image, PYTHON_IMAGE])
    assert spec.proxy_image == engine.image(PYTHON_IMAGE, "here").id
    source = "c = socket.create_connection(PROXY); c.sendall(b'x'); print(c.recv(1))"
    assert run(spec, source, serve(echo)).text == "b'x'\n"


def test_with_no_proxy_to_be_had_the_fix_is_given(engine, without_perl, absent_image):
    with pytest.raises(InputError, match=r"^casereplay.yaml, line 9: .* no image could run it") as refusal:
        plan(engine, without_perl, [absent_image])
    assert str(refusal.value).endswith(
        f"Install Perl in the agent's image (Debian's images have it), or pull {absent_image}."
    )


def test_an_image_with_no_command_is_refused(engine):
    with pytest.raises(InputError, match=r"has no command.\nAdd a CMD"):
        plan(engine, PYTHON_IMAGE)


def test_a_command_that_is_not_in_the_image_is_found_before_the_first_trial(engine, agent_image):
    name = agent_image("", Cmd=["no-such-agent"])
    with pytest.raises(InputError, match=r"does not start: .*no-such-agent"):
        plan(engine, name)
    assert engine.image(name, "here").id not in [container["ImageID"] for container in containers_of(engine)]


def test_a_volume_that_would_stay_writable_is_refused(engine, agent_image):
    with pytest.raises(InputError, match="could write to the engine's disk"):
        plan(engine, agent_image("", Volumes={"data": {}}))


@pytest.mark.parametrize(("key", "cap"), [("MemoryLimit", "memory"), ("PidsLimit", "processes")])
def test_an_engine_that_would_drop_a_cap_is_refused(engine, without_perl, monkeypatch, key, cap):
    info = engine.client.api.info()
    monkeypatch.setattr(engine.client.api, "info", lambda: {**info, key: False})
    with pytest.raises(InputError, match=f"cannot cap a container's {cap}"):
        plan(engine, without_perl)


def test_a_cap_of_nothing_is_not_taken_for_no_cap(engine, without_perl):
    with pytest.raises(InputError, match="Allow at least 16 MiB"):
        plan(engine, without_perl, memory=0)
