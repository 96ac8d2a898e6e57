import random
from collections import Counter

import pytest

from tests.sandbox.remote.generated import Maker
from tests.sandbox.remote.twins import COLUMNS, chunks_of, outcome, twins


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["UTC", "Australia/Sydney", "America/Havana"])
def test_generated_sql_gives_the_same_rows_and_the_same_errors(server, zone):
    tally = Counter()
    for seed in range(20):
        maker = Maker(random.Random(f"{zone} {seed}"))
        with twins(server, chunks_of(maker.rows()), zone) as (embedded, remote):
            for method in ["query", "query", "query", "apply"] * 6:
                sql, params = maker.statement(writes=method == "apply"), maker.params()
                result = outcome(remote, sql, params, method)
                assert result == outcome(embedded, sql, params, method), (sql, params)
                tally[method, "failed" if result.startswith("failed") else "ran"] += 1
                tally["rows"] += result.startswith("[{")
                for table in COLUMNS if method == "apply" else ():
                    everything = f"select rowid, * from {table}"
                    assert outcome(remote, everything, {}) == outcome(embedded, everything, {}), (sql, params)
    for method in ("query", "apply"):
        assert tally[method, "ran"] > 2 * tally[method, "failed"]
    assert tally["rows"] > tally["query", "ran"] / 3
