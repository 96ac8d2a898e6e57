import gc
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from casereplay.model.errors import OutageError
from casereplay.sandbox.postgres.connections import DATABASE
from casereplay.sandbox.postgres.server import Server, prepare
from casereplay.sql.records import SHARED_FROM_ROWS
from tests.sandbox.postgres.twins import ZONE, chunk, chunks_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("carried")]


@pytest.fixture
def admin(server, postgres_url):
    with psycopg.connect(postgres_url, dbname=DATABASE, autocommit=True) as connection:
        yield connection


def large(word):
    return chunk({"word": "text"}, [[word]] * SHARED_FROM_ROWS)


def exists(admin, table):
    return admin.execute("select to_regclass(%s) is not null", [table]).fetchone()[0]


def test_a_trial_s_role_reads_its_own_tables_and_no_other_trial_s(server):
    first, second = (server.open(ZONE, {**chunks_of(), "big": large(word)}) for word in ("one", "two"))
    with closing(first), closing(second):
        for table, rows in zip(first.tables, (5, 5, SHARED_FROM_ROWS), strict=True):
            probe = f"select count(*) from {table}"
            assert first.connection.execute(probe).fetchone() == (rows,)
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                second.connection.execute(probe)


def test_a_trial_s_role_can_change_only_the_rows_that_effects_write(server):
    with closing(server.open(ZONE, {**chunks_of(), "small": chunk({"a": "text"}, []), "big": large("one")})) as records:
        loans, _, small, big = records.tables
        assert records.connection.execute(f"delete from {loans}").rowcount == 5
        for sql in (
            f"delete from {small}",
            f"delete from {big}",
            f"drop table {loans}",
            "create table shared.note (a int)",
            "create temporary table note (a int)",
            "set role postgres",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                records.connection.execute(sql)


def test_a_trial_s_role_needs_its_password_and_goes_with_its_schema(server, admin, postgres_url):
    with closing(server.open(ZONE, chunks_of())) as records:
        [role] = records.connection.execute("select session_user").fetchone()
        left = "select (select count(*) from pg_roles where rolname = %(r)s), count(*) from pg_namespace where nspname = %(r)s"
        assert admin.execute(left, {"r": role}).fetchone() == (1, 1)
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(postgres_url, dbname=DATABASE, user=role)
    assert admin.execute(left, {"r": role}).fetchone() == (0, 0)


def test_trials_on_threads_of_two_workers_see_only_their_own_effects(server, postgres_url):
    def trial(n):
        with closing((server, other)[n % 2].open(ZONE, {**chunks_of(), "big": large("many")})) as records:
            records.apply("update loans set owed = :n", {"n": n})
            return records.query("select max(owed) as owed, (select count(*) from big) as big from loans", {})

    with closing(Server(postgres_url, {}, ["loans"])) as other, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(trial, range(24))) == [[{"owed": n, "big": SHARED_FROM_ROWS}] for n in range(24)]


def test_a_large_table_is_loaded_once_and_dropped_when_no_worker_keeps_it(server, admin, postgres_url):
    with closing(Server(postgres_url, {}, [])) as other:
        kept, tables = {worker: large("kept") for worker in (server, other)}, set()
        for worker in kept:
            with closing(worker.open(ZONE, {"big": kept[worker]})) as records:
                tables.update(records.tables)
        [table] = tables
        for worker, stays in ((server, True), (other, False)):
            del kept[worker]
            gc.collect()
            worker.open(ZONE, {}).close()
            assert exists(admin, table) == stays


def test_a_large_table_that_an_effect_writes_is_the_trial_s_own(server):
    chunks = {"loans": large("own")}
    with closing(server.open(ZONE, chunks)) as first, closing(server.open(ZONE, chunks)) as second:
        first.apply("delete from loans", {})
        counts = [records.query("select count(*) as n from loans", {}) for records in (first, second)]
    assert counts == [[{"n": 0}], [{"n": SHARED_FROM_ROWS}]]


def test_a_lost_server_is_an_outage_and_closing_still_works(admin, postgres_url):
    before = [pid for (pid,) in admin.execute("select pid from pg_stat_activity")]
    with closing(Server(postgres_url, {}, [])) as lost, closing(lost.open(ZONE, chunks_of())) as records:
        ended = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s and pid <> all(%s)"
        admin.execute(ended + " and backend_type = 'client backend'", [DATABASE, before])
        for _ in range(2):
            with pytest.raises(OutageError):
                records.query("select * from loans", {})
        with pytest.raises(OutageError):
            lost.open(ZONE, chunks_of())


@pytest.mark.parametrize("password", ["marker", "marker%zz"])
def test_an_unreachable_server_is_an_outage_that_keeps_the_password_back(password):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(OutageError) as caught:
            prepare(f"postgresql://postgres:{password}@127.0.0.1:{held.getsockname()[1]}/postgres")
    assert "marker" not in str(caught.value)
