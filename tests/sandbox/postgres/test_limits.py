from contextlib import closing

import pytest

from casereplay.sql.dialect import SqlError
from tests.sandbox.postgres.twins import ZONE, chunk

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("carried")]
VAST = "big a, big b, big c, big d"


@pytest.mark.parametrize(
    ("method", "sql", "variable"),
    [
        ("query", f"select count(*) as n from {VAST}", "QUERY_TIME"),
        ("apply", f"update loans set n = (select count(*) from {VAST})", "QUERY_TIME"),
        ("query", "select a.word from big a, big b", "RESULT"),
    ],
)
def test_sql_past_a_limit_is_the_trial_s_fault_and_no_outage(server, monkeypatch, method, sql, variable):
    monkeypatch.setenv(f"CASEREPLAY_MAX_{variable}", "1" if variable == "QUERY_TIME" else "10000")
    chunks = {"big": chunk({"word": "text"}, [["word"]] * 500), "loans": chunk({"n": "integer"}, [[1]])}
    with closing(server.open(ZONE, chunks)) as records:
        with pytest.raises(SqlError, match=f"past the limit .* CASEREPLAY_MAX_{variable} raises"):
            getattr(records, method)(sql, {})
        assert records.query("select n from loans", {}) == [{"n": 1}]
