import shutil

import pytest

import casereplay
from casereplay.store import log
from tests.store.marks import sqlite
from tests.support import ROOT

LIFT = "".join(f"drop trigger {table}_no_{change};" for table in ("events", "links") for change in ("update", "delete"))
SWAP = "update {0} set id = -id where id in (2, 3); update {0} set id = 5 + id where id < 0;"


def tamper(study, script):
    with sqlite(study) as connection:
        connection.executescript(LIFT + script)


@pytest.fixture
def older(tmp_path):
    """A store from before the chain. Its fourth entry is a ruling on C2."""
    folder = shutil.copytree(ROOT / "tests/formats/first", tmp_path / "older")
    return casereplay.Study(folder, folder / "store")


def test_an_entry_names_its_user(desk, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.delenv("CASEREPLAY_USER", raising=False)
    with desk.study.open_store() as store:
        assert log.head(store) is None
        log.record(store, "export", "One", {})
        monkeypatch.setenv("CASEREPLAY_USER", "Grace H")
        log.record(store, "export", "Two", {})
        assert log.head(store) == casereplay.verify_log(desk.study).head is not None
    assert [entry.who for entry in casereplay.log(desk.study)] == ["ada", "Grace H"]


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("update events set body = replace(body, 'lenient', 'sound') where id = 3", r"Entry 3 (score"),
        ("update events set body = 'nonsense' where id = 2", "Entry 2 has been edited"),
        ("delete from events where id = 2", "Entry 2 has been removed"),
        ("delete from events where id = (select max(id) from events)", "has been removed"),
        ("delete from events where id = 1; delete from links where id = 1", "Entry 1 has been removed"),
        (SWAP.format("events"), "has been edited or moved"),
        (SWAP.format("events") + SWAP.format("links"), "does not follow"),
        ("insert into events (body) select body from events where id = 3", "has no link"),
        ("delete from links", "has no link"),
    ],
)
def test_a_change_is_found_and_a_later_entry_does_not_hide_it(replayed, script, problem):
    assert casereplay.verify_log(replayed.study).valid
    tamper(replayed.study, script)
    assert problem in casereplay.verify_log(replayed.study).problems[0]
    with replayed.study.open_store() as store:
        log.record(store, "export", "Later", {})
    assert not casereplay.verify_log(replayed.study).valid


def test_a_cut_off_end_is_found_by_whoever_noted_the_head(replayed):
    whole = replayed.cli("log", "--verify")
    head = whole.stdout.split("Head: ")[1].split()[0]
    tamper(replayed.study, "delete from events where id > 3; delete from links where id > 3")
    cut = replayed.cli("log", "--verify", "--head", head)
    assert whole.returncode == 0
    assert cut.returncode == 1
    assert "cut short" in cut.stdout


def test_older_entries_are_sealed_by_the_first_new_one(older):
    before = older.store_file.read_bytes()
    assert casereplay.verify_log(older).model_dump() == {"valid": True, "problems": (), "entries": 5, "head": None}
    assert older.store_file.read_bytes() == before
    casereplay.forget(older, "C2")
    assert casereplay.verify_log(older).valid is True
    assert casereplay.log(older)[3].details["reason"] == "(erased)"
    tamper(older, "update events set body = replace(body, 'Agent is right', 'x') || ' ' where id in (1, 4)")
    assert [problem[:7] for problem in casereplay.verify_log(older).problems] == ["Entry 1", "Entry 4"]


def test_an_entry_that_no_receipt_covers_may_not_be_erased(older):
    casereplay.forget(older, "C1")
    with older.open_store() as store:
        erased = log.bare(dict(log.bodies(store))[4])
    tamper(older, f"update events set body = '{erased}' where id = 4")
    assert [problem[:7] for problem in casereplay.verify_log(older).problems] == ["Entry 4"]
