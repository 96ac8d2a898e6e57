"""Who may be swept. These need no engine."""

import os
import subprocess
import sys

import pytest

from casereplay.containers import owner


@pytest.fixture(scope="module")
def ended():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        pass
    return {**owner.new_labels(), owner.PID: str(process.pid)}


def test_a_live_owner_keeps_its_containers_and_one_that_has_ended_does_not(ended):
    assert not owner.is_abandoned(owner.new_labels(), idle_since_boot=True)
    assert owner.is_abandoned(ended, idle_since_boot=False)


def test_a_later_process_with_the_same_pid_is_not_the_owner(ended):
    assert owner.is_abandoned({**ended, owner.PID: str(os.getpid()), owner.STARTED: "1"}, idle_since_boot=False)


@pytest.mark.parametrize("label", [owner.HOST, owner.BOOT, owner.NAMESPACES, owner.PID])
def test_a_pid_that_means_nothing_here_is_taken_to_be_alive(ended, label):
    assert not owner.is_abandoned({**ended, label: "another"}, idle_since_boot=False)


def test_what_has_been_idle_since_this_machine_restarted_is_abandoned(ended):
    assert owner.is_abandoned({**ended, owner.BOOT: "earlier"}, idle_since_boot=True)
    assert not owner.is_abandoned({**ended, owner.BOOT: "earlier", owner.HOST: "another"}, idle_since_boot=True)
