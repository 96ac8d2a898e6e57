"""Two commands on one store, and other programs that hold it."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

import casereplay
from casereplay import InputError
from casereplay.store import holder, log


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("casereplay.store.sqlite.WAIT_SECONDS", 0.1)
    monkeypatch.setenv("CASEREPLAY_USER", "ada")


@contextmanager
def read_at_length(desk):
    """By another program, as a database browser or a backup would."""
    source = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('begin'); c.execute('select * from runs'); input('\\n')"
    command = [sys.executable, "-S", "-c", source, desk.study.store_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        try:
            yield reader
        finally:
            reader.kill()


def write(desk):
    with desk.study.open_store() as store:
        log.record(store, "export", "One", {})


def test_a_writer_that_gives_up_is_told_who_holds_the_store(replayed, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/bin/casereplay", "--store", "secret", "--json", "build", "C1"])
    holds, done = threading.Event(), threading.Event()

    def hold():
        with replayed.study.open_store() as store, store.writing():
            holds.set()
            done.wait(60)

    (thread := threading.Thread(target=hold)).start()
    holds.wait(60)
    try:
        with pytest.raises(InputError, match=f"is held by ada's casereplay build, process {os.getpid()} on "):
            write(replayed)
        assert len(replayed.trials()) == 12
    finally:
        done.set()
        thread.join()
    write(replayed)
    assert not list(replayed.study.outputs.glob("*holder*"))


def test_another_program_is_named_and_not_a_command_that_was_killed(replayed):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        note = holder.describe_this_process().replace(f"process {os.getpid()}", f"process {ended.pid}")
    (replayed.study.outputs / "store.sqlite-holder-1-1").write_text(note)
    with replayed.study.open_store() as store, closing(sqlite3.connect(replayed.study.store_file)) as other:
        other.execute("begin immediate")
        with pytest.raises(InputError, match="held by a program of another user or machine"), store.writing():
            pass
    with read_at_length(replayed) as reader, pytest.raises(InputError, match=f"held by .*, process {reader.pid} on"):
        write(replayed)


def test_a_second_command_on_a_run_is_told_who_has_it(replayed):
    run, said = casereplay.log(replayed.study)[-1].details["run"], f"still going, in ada's .*, process {os.getpid()} on"
    with replayed.study.open_store() as store, store.holding(run), pytest.raises(InputError, match=said):
        casereplay.resume(replayed.study, "sound")


@pytest.mark.slow
def test_a_run_outwaits_a_long_reader_and_says_whom_it_waits_for(replayed, monkeypatch, caplog):
    monkeypatch.setattr("casereplay.store.sqlite._QUIET_SECONDS", 0.6)
    reading, readers = read_at_length(replayed), []

    def let_go(record):
        readers[0].kill()
        return True

    def progress(doing, done, total):
        if doing.startswith("Replaying") and not readers:
            readers.append(reading.__enter__())

    caplog.handler.addFilter(let_go)
    try:
        result = replayed.run("sound", progress=progress)
    finally:
        caplog.handler.removeFilter(let_go)
        reading.__exit__(None, None, None)
    assert [trial.status for trial in replayed.trials()] == ["done"] * 12
    assert result.stopped is None
    assert f"process {readers[0].pid} on" in caplog.messages[0]


def test_a_half_read_list_of_trials_holds_nothing(replayed):
    trials = casereplay.trials(replayed.study)
    next(trials)
    write(replayed)
    assert len(list(trials)) == 11
