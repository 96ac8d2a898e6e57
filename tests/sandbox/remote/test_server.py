"""The SQL server keeps trials apart, keeps to the limits, and is never the agent's error when it fails."""

import ast
import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import casereplay.sql
from casereplay.model.errors import OutageError
from casereplay.model.limits import SizeLimit
from casereplay.model.scene import Chunk
from casereplay.sql.dialect import SqlError
from casereplay.sql.records import SHARED_FROM_ROWS
from casereplay.sql.remote.launch import server_program
from casereplay.sql.results import LimitError
from casereplay.sql.zone_data import read_zone_file
from tests.sandbox.remote.pipes import PipeChannel, piped_server
from tests.sandbox.remote.twins import ZONE, chunk, chunks_of

NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)"
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


def large(word):
    return chunk({"word": "text"}, [[word]] * SHARED_FROM_ROWS)


def test_the_sql_package_imports_only_the_standard_library_and_what_is_sent_with_it():
    sent = server_program()["sources"]
    own = [path.read_text(encoding="utf-8") for path in Path(casereplay.sql.__file__).parent.rglob("*.py")]
    for source in [*own, *sent.values()]:
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import):
                assert {alias.name.partition(".")[0] for alias in statement.names} <= sys.stdlib_module_names
            elif isinstance(statement, ast.ImportFrom):
                module = statement.module
                is_ours = module in sent or module.startswith("casereplay.sql.")
                assert is_ours or module.partition(".")[0] in sys.stdlib_module_names


def test_trials_on_threads_of_two_workers_see_only_their_own_effects(connect):
    workers, big = [connect(), connect()], large("many")

    def trial(n):
        with closing(workers[n % 2].open(ZONE, {**chunks_of(), "big": big})) as records:
            records.apply("update loans set owed = :n", {"n": n})
            return records.query("select max(owed) as owed, (select count(*) from big) as big from loans", {})

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(trial, range(24))) == [[{"owed": n, "big": SHARED_FROM_ROWS}] for n in range(24)]


def test_a_trial_cannot_reach_another_trial_s_table(server):
    with closing(server.open(ZONE, {"big": large("one")})), closing(server.open(ZONE, chunks_of())) as other:
        with pytest.raises(SqlError, match="no such table"):
            other.query("select * from big", {})
        with pytest.raises(SqlError, match="can only insert, update or delete"):
            other.apply("attach 'file:/casereplay-0?vfs=memdb' as other", {})


def test_a_large_table_that_an_effect_writes_is_the_trial_s_own(server):
    chunks = {"loans": large("own")}
    with closing(server.open(ZONE, chunks)) as first, closing(server.open(ZONE, chunks)) as second:
        first.apply("delete from loans", {})
        counts = [records.query("select count(*) as n from loans", {}) for records in (first, second)]
    assert counts == [[{"n": 0}], [{"n": SHARED_FROM_ROWS}]]


def test_a_table_is_sent_once_and_dropped_when_the_worker_no_longer_keeps_it(monkeypatch):
    sent, send = [], PipeChannel.send
    with piped_server([]) as (client, _):
        monkeypatch.setattr(PipeChannel, "send", lambda channel, data: (sent.append(data), send(channel, data)))
        kept = large("kept")
        client.open(ZONE, {"big": kept}).close()
        with closing(client.open(ZONE, {"big": kept})) as running:
            assert sum(b'"kind":"chunk"' in line for line in sent) == 1
            del kept
            gc.collect()
            client.open(ZONE, {}).close()
            assert sum(b'"kind":"drop_chunk"' in line for line in sent) == 1
            assert running.query("select count(*) as n from big", {}) == [{"n": SHARED_FROM_ROWS}]


def test_a_table_of_several_megabytes_arrives_whole(server):
    text = "é😀\n\r" * 300_000
    with closing(server.open(ZONE, {"notes": chunk({"text": "text"}, [[text]])})) as records:
        assert records.query("select text from notes", {}) == [{"text": text}]


def test_a_query_after_the_trial_is_an_error_in_the_sql_and_no_outage(server):
    records = server.open(ZONE, chunks_of())
    records.close()
    records.close()
    with pytest.raises(SqlError, match="its trial is over"):
        records.query("select 1", {})


def test_the_server_uses_this_machine_s_rules_for_a_zone_and_not_its_own(connect, monkeypatch):
    rules = {"Europe/London": read_zone_file("Asia/Kathmandu"), "UTC": read_zone_file("UTC")}
    monkeypatch.setattr("casereplay.sql.remote.client.read_zone_file", rules.get)
    with closing(connect().open("Europe/London", {})) as records:
        assert records.query("select time(:at) as local", {"at": "2025-01-01T00:00:00Z"}) == [{"local": "05:45:00"}]


def test_a_zone_is_read_from_the_tzdata_package_where_the_system_has_none(monkeypatch):
    monkeypatch.setattr("zoneinfo.TZPATH", ())
    assert read_zone_file("America/Argentina/Salta").startswith(b"TZif")


@pytest.mark.parametrize(
    ("method", "sql", "limit", "amount"),
    [
        ("query", ENDLESS, SizeLimit.QUERY_TIME, 1),
        ("apply", f"update loans set id = ({ENDLESS})", SizeLimit.QUERY_TIME, 1),
        ("query", f"{NUMBERS} select i from n", SizeLimit.RESULT, 10_000),
        ("query", f"{NUMBERS} select count(distinct hex(zeroblob(1000)) || i) from n", SizeLimit.QUERY_MEMORY, 10**7),
    ],
)
def test_sql_past_a_limit_is_the_trial_s_error_and_no_outage(connect, monkeypatch, method, sql, limit, amount):
    monkeypatch.setenv(limit.variable, str(amount))
    with closing(connect().open(ZONE, chunks_of())) as records:
        with pytest.raises(LimitError, match=f"past the limit .* {limit.variable} raises") as caught:
            getattr(records, method)(sql, {})
        assert caught.value.limit is limit
        assert records.query("select count(*) as n from loans", {}) == [{"n": 5}]


def test_a_slow_query_holds_up_no_other_trial_and_the_server_s_death_ends_it():
    with piped_server([]) as (client, process), ThreadPoolExecutor() as pool:
        records = client.open(ZONE, chunks_of())
        slow = pool.submit(records.query, ENDLESS, {})
        time.sleep(0.1)
        assert client.open(ZONE, {}).query("select 1 as one", {}) == [{"one": 1}]
        assert not slow.done()
        process.kill()
        with pytest.raises(OutageError, match="The container sandbox has stopped"):
            slow.result()
        with pytest.raises(OutageError):
            records.apply("delete from loans", {})
        with pytest.raises(OutageError):
            client.open(ZONE, chunks_of())
        records.close()


def test_a_crash_in_the_server_is_an_outage_that_quotes_no_record(server):
    with pytest.raises(OutageError, match="internal error, KeyError") as caught:
        server.open(ZONE, {"loans": Chunk('{"columns": {"a": "MARKER"}, "rows": []}')})
    assert "MARKER" not in str(caught.value)
