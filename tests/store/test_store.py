import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool, create_engine
from sqlmodel import SQLModel

import casereplay
from casereplay import InputError
from casereplay.case_sets.build import commit, prepare
from casereplay.model.run import silent
from casereplay.store import casesets
from casereplay.store.database import MIGRATIONS, SCHEMA
from tests.support import fill


def sql(desk, script):
    with closing(sqlite3.connect(desk.study.store_file)) as connection:
        connection.executescript(script)


def test_the_migrations_give_the_schema_that_the_code_expects(replayed):
    with create_engine(f"sqlite:///{replayed.study.store_file}", poolclass=NullPool).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == SCHEMA


def test_the_same_content_gives_no_new_version_and_an_old_version_never_changes(desk):
    first, stored = desk.build(), desk.store_bytes()
    assert desk.build().new is False
    assert desk.store_bytes() == stored
    more_open = desk.edit("cases.csv", "C7,", "C8,001,2025-04-01,,Hi,1.00,,,,\nC7,").build()
    assert more_open.version == 1
    assert more_open.digest == first.digest
    assert more_open.open == 2
    second = desk.edit("cases.csv", "One more", "Two more").build()
    assert second.version == 2
    assert second.digest != first.digest
    messages = [casereplay.show(desk.study, "C5", version=version).request["message"] for version in (1, 2)]
    assert messages == ["One more", "Two more"]


@pytest.mark.parametrize("statement", ["update members set answer = scene", "delete from blobs", "delete from trials"])
def test_what_is_stored_is_sealed(replayed, statement):
    with pytest.raises(sqlite3.IntegrityError, match="sealed"):
        sql(replayed, statement)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("drop trigger members_no_delete; delete from members where case_id = 'C5'", "does not match its digest"),
        ("drop trigger blobs_no_update; update blobs set data = cast(replace(data, 'pay', 'bay') as blob)", "changed"),
        ("update alembic_version set version_num = '9999'", "newer casereplay"),
        ("drop table alembic_version", "not a casereplay store"),
    ],
)
def test_a_store_that_cannot_be_trusted_is_refused_untouched(replayed, script, message):
    sql(replayed, script)
    before = replayed.store_bytes()
    with pytest.raises(InputError, match=message):
        replayed.score()
    assert replayed.store_bytes() == before


def test_a_file_that_is_no_database_is_named(replayed):
    with pytest.raises(InputError, match=r"store\.sqlite is damaged"):
        replayed.write(".casereplay/store.sqlite", "not a database " * 99).build()


def test_a_failure_while_sealing_leaves_neither_the_rulings_nor_the_version(replayed, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    workbook = casereplay.export_review(replayed.study, out=replayed.folder / "rulings.xlsx").review
    before = replayed.store_bytes()
    monkeypatch.setattr(casesets, "seal", fail)
    with pytest.raises(KeyboardInterrupt):
        casereplay.import_review(replayed.study, fill(workbook, {"C5": "Agent is right"}))
    assert replayed.store_bytes() == before


def test_a_build_that_began_before_a_ruling_cannot_undo_it(replayed):
    with replayed.study.open_store() as store:
        slow = prepare(replayed.edit("cases.csv", "Wrong fee", "Bad fee").study.load(), store, silent)
        replayed.rule({"C5": "Agent is right"})
        with pytest.raises(InputError, match="imported rulings while"):
            commit(slow, store)
    assert replayed.cases()["C5"].expected == "refuse"


@pytest.mark.slow
def test_builds_at_the_same_time_seal_one_version(desk):
    with ThreadPoolExecutor() as threads:
        builds = list(threads.map(lambda _: desk.cli_process("build", "--json"), range(3)))
    assert [(done.returncode, done.stderr) for done in builds] == [(0, "")] * 3
    assert [entry.kind for entry in casereplay.log(desk.study)] == ["version"]


def test_the_store_is_its_owners_alone_and_may_be_elsewhere(desk, tmp_path, monkeypatch):
    casereplay.build(casereplay.Study(desk.folder, f"sqlite:///{tmp_path}/one?.db"))
    monkeypatch.setenv("CASEREPLAY_STORE", str(tmp_path / "two"))
    casereplay.build(casereplay.Study(desk.folder))
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("one?.db", "two")] == [0o600, 0o700]
    assert not (desk.folder / ".casereplay").exists()


def test_a_password_in_a_store_url_is_not_repeated(desk):
    with pytest.raises(InputError) as caught:
        casereplay.Study(desk.folder, "mysql://user:hunter2@localhost/db")
    assert "hunter2" not in str(caught.value)
