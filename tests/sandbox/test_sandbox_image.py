"""Which image the container sandbox uses, and the upgrade step from PostgreSQL. These need no engine."""

import sys

import pytest

import casereplay
from casereplay import InputError
from casereplay.containers.sandbox_image import choose_image, refuse_postgres_settings
from casereplay.model.errors import Place
from casereplay.runs import environment

PLACE = Place("casereplay.yaml") / "sandbox" / "image"
UPGRADE = r"is a PostgreSQL image, .*\nRemove that setting to use python:.* CASEREPLAY_SANDBOX_IMAGE, which replaces"


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    monkeypatch.delenv("CASEREPLAY_SANDBOX_IMAGE", raising=False)
    monkeypatch.delenv("CASEREPLAY_POSTGRES_IMAGE", raising=False)


def test_the_study_outranks_the_variable_which_outranks_the_default(monkeypatch):
    assert choose_image(None, PLACE).name.startswith(f"python:3.{sys.version_info.minor}-slim-")
    monkeypatch.setenv("CASEREPLAY_SANDBOX_IMAGE", "team/python")
    assert choose_image(None, PLACE).name == "team/python"
    assert choose_image("own/python", PLACE).name == "own/python"


@pytest.mark.parametrize("name", ["postgres", "postgres:17-bookworm", "mirror.test:5000/team/postgresql@sha256:1"])
def test_a_postgres_image_gets_the_upgrade_step(name):
    with pytest.raises(InputError, match=rf"^casereplay.yaml \(sandbox.image\): .* {UPGRADE}"):
        refuse_postgres_settings(choose_image(name, PLACE))


def test_the_old_variable_gets_the_upgrade_step_until_a_python_image_is_named(monkeypatch):
    monkeypatch.setenv("CASEREPLAY_POSTGRES_IMAGE", "team/database:17")
    with pytest.raises(InputError, match=f"^CASEREPLAY_POSTGRES_IMAGE: .* {UPGRADE}"):
        refuse_postgres_settings(choose_image(None, PLACE))
    refuse_postgres_settings(choose_image("postgres:5000/python", PLACE))


def test_a_study_that_names_a_postgres_image_is_refused_only_for_the_container_sandbox(desk, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    desk.set({"sandbox": {"kind": "container", "image": "postgres:17-bookworm"}})
    with pytest.raises(InputError, match=UPGRADE):
        desk.run("sound")
    assert desk.run("sound", sandbox="embedded", limit=1, repeats=1).tested.sandbox == "embedded"


def test_a_stored_run_and_its_certificate_that_name_a_postgres_image_still_open_and_verify(desk, monkeypatch, tmp_path):
    digest = "postgres@sha256:" + "1" * 64
    desk.set({"sandbox": {"kind": "container", "image": "postgres:17-bookworm"}})
    with monkeypatch.context() as as_first_release:
        as_first_release.setattr(
            environment, "_start_containers", lambda _, spec, plan, *rest: environment._Containers(plan, None, digest)
        )
        desk.run("sound", repeats=1)
    certificate = casereplay.report(desk.study, out=tmp_path / "certificate.json")
    assert certificate.tested.sandbox_image == digest
    verification = casereplay.verify(tmp_path / "certificate.json", study=desk.study)
    assert verification.valid
    assert verification.recomputed
