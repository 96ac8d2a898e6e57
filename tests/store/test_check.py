import json
import re
import sqlite3
from contextlib import closing

import pytest

import casereplay
from casereplay import InputError
from tests.store.marks import tamper


@pytest.fixture(scope="module")
def _full(_replayed, tmp_path_factory):
    desk = _replayed.copy(tmp_path_factory.mktemp("full") / "study")
    desk.rule({"C5": "Agent is right"})
    return desk


@pytest.fixture
def full(_full, tmp_path):
    return _full.copy(tmp_path / "study")


def test_a_whole_store_is_counted_and_left_as_it_is_with_no_study_or_export_at_hand(full):
    before = full.store_bytes()
    for name in ("cases.csv", "accounts.csv", "agents.py", "casereplay.yaml"):
        (full.folder / name).unlink()
    found = casereplay.check(full.study)
    assert found.valid is True
    assert found.damage == ()
    assert found.notes == ()
    assert full.store_bytes() == before
    assert [found.checked[part] for part in ("version", "ruling", "run", "trial")] == [2, 1, 2, 24]


SCENE = "(select scene from members where case_id = 'C2')"
TRIAL = "where run = 1 and case_id = 'C4' and repeat = 2"


@pytest.mark.parametrize(
    ("script", "part", "said"),
    [
        (f"delete from blobs where digest = {SCENE}", "blob", "the scene of C2 .*missing"),
        (f"update blobs set data = x'789c00' where digest = {SCENE}", "blob", "the scene of C2 .*not match"),
        (f"update blobs set data = 7 where digest = {SCENE}", "blob", "the scene of C2 .*not match"),
        ("update blobs set data = swap(data, 'Had one', 'Had two')", "blob", "the answer key of C2 .*not match"),
        ("update blobs set data = swap(data, '[\"002\"', '[\"009\"')", "blob", "table accounts of C2 and C5"),
        ("insert into blobs values ('sha256:00', x'7b7d')", "blob", "sha256:00.*not match"),
        ("delete from members where case_id = 'C1' and version = 2", "version", "version 2.*list of 5 cases"),
        ("update members set answer = scene where version = 1", "version", "version 1.*not match"),
        ("update casesets set digest = 'sha256:00' where version = 2", "version", "version 2.*in the log"),
        ("delete from casesets where version = 2", "version", "version 2.*missing"),
        ("delete from builds where version = 1", "version", "version 1.*build is missing"),
        ("update builds set census = '{' where version = 1", "version", "a build of version 1"),
        ("insert into forgotten values ('C5')", "version", "C5.*barred"),
        ("delete from rulings", "ruling", "ruling 1, on C5.*missing"),
        ("update rulings set body = swap(body, 'refuse', 'escalate')", "ruling", "ruling 1, on C5.*not the one"),
        ("update rulings set body = 'x'", "ruling", "ruling 1, on C5.*cannot be read"),
        ("insert into rulings select 2, body from rulings", "ruling", "ruling 2.*log does not have"),
        ("delete from runs where number = 2", "run", "run 20.*missing"),
        ("delete from runs where number = 2", "trial", "run number 2.*no such run"),
        ("update runs set version = 2 where number = 1", "run", "not the one in the log"),
        ("update runs set body = swap(body, '0.4', '0.1') where number = 1", "run", "settings do not match"),
        ("update runs set body = '' where number = 1", "run", "cannot be read"),
        (f"update trials set body = x'00' {TRIAL}", "trial", "case C4, repeat 2.*cannot be read"),
        (f"update trials set repeat = 3 {TRIAL}", "trial", "case C4, repeat 3.*another trial"),
        (
            f"update trials set body = swap(body, 'scene_digest\":\"', 'scene_digest\":\"0') {TRIAL}",
            "trial",
            "C4.*another scene",
        ),
        (
            f"update trials set body = swap(body, 'agent_digest\":\"', 'agent_digest\":\"0') {TRIAL}",
            "trial",
            "C4.*another agent",
        ),
        (f"update trials set case_id = 'C9', body = swap(body, 'C4', 'C9') {TRIAL}", "trial", "C9.*no such trial"),
        (f"update trials set body = swap(body, 'Thank', 'Blank') {TRIAL}", "trial", "trials of run.*changed"),
        (f"delete from trials {TRIAL}", "trial", "trials of run.*1 record of them removed"),
        ("insert into grades values (1, 'sha256:00', '[', 'C1')", "grade", "sha256:00.*cannot be read"),
        ("update events set body = swap(body, 'lenient', 'strict') where id = 2", "log", "Entry 2.*edited"),
        ("update events set body = x'ff' where id = 3", "log", "Entry 3"),
        ("delete from events where id = 3", "log", "Entry 3 has been removed"),
        ("drop table grades", "database", "grades"),
        ("drop table trials", "run", "no such table: trials"),
    ],
)
def test_damage_is_named(full, script, part, said):
    tamper(full.study.store_file, script)
    found = casereplay.check(full.study)
    assert not found.valid
    assert [one for one in found.damage if one.part == part and re.search(said, f"{one.where}: {one.problem}")]


def test_a_missing_trigger_is_named(full):
    with closing(sqlite3.connect(full.study.store_file)) as store:
        store.execute("drop trigger trials_no_delete")
    assert [(one.part, one.where) for one in casereplay.check(full.study).damage] == [("database", "trials")]


@pytest.mark.slow
def test_no_torn_page_goes_unseen_or_ends_the_check(full):
    whole = full.store_bytes()
    with closing(sqlite3.connect(full.study.store_file)) as store:
        assert store.execute("pragma freelist_count").fetchone() == (0,)
    for start in range(0, len(whole), 4096 * 3):
        full.study.store_file.write_bytes(whole[:start] + b"\xa5" * 4096 + whole[start + 4096 :])
        assert not casereplay.check(full.study).valid
    full.study.store_file.write_bytes(whole[: len(whole) // 2])
    assert not casereplay.check(full.study).valid


def test_a_store_that_is_absent_or_has_been_emptied_does_not_pass(desk):
    with pytest.raises(InputError, match="There is no store"):
        casereplay.check(desk.study)
    desk.study.outputs.mkdir()
    with pytest.raises(InputError, match="There is no store"):
        casereplay.check(desk.write(".casereplay/store.sqlite", "").study)
    assert desk.store_bytes() == b""


@pytest.mark.slow
def test_erasure_is_no_damage_and_what_is_left_is_sealed_again(full):
    casereplay.forget(full.study, "C5")
    assert casereplay.check(full.study).damage == ()
    full.score("lenient")
    kept = full.store_bytes()
    tamper(full.study.store_file, f"delete from trials {TRIAL}")
    assert [one.part for one in casereplay.check(full.study).damage] == ["trial"]
    full.study.store_file.write_bytes(kept)
    casereplay.purge(full.study)
    assert casereplay.check(full.study).damage == ()
    full.build()
    assert casereplay.check(full.study).damage == ()


@pytest.mark.slow
def test_the_command_exits_1_and_quotes_nothing_of_a_case(full):
    assert (done := full.cli("check")).returncode == 0
    assert "2 versions" in done.stdout and "store.sqlite is whole." in done.stdout
    tamper(full.study.store_file, "update blobs set data = swap(data, 'Had one', 'Had two')")
    plain, as_json = full.cli("check"), full.cli("check", "--json")
    assert plain.returncode == 1
    assert as_json.returncode == 1
    assert "Had" not in plain.stdout + as_json.stdout
    assert plain.stdout.startswith("Damaged: the answer key of C2 (sha256:")
    assert json.loads(as_json.stdout)["damaged"] == {"blob": 1}
