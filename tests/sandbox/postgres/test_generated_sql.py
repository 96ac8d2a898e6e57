import random
from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.sandbox.postgres.generated import Maker
from tests.sandbox.postgres.twins import COLUMNS, chunks_of, outcome, twins

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("carried")]


def test_generated_sql_gives_what_sqlite_gives_or_is_refused(server):
    tally = Counter()

    # A seed does not shrink, and a failure shows the one statement at fault.
    @settings(max_examples=60, phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def compare(seed):
        maker = Maker(random.Random(seed))
        rows = maker.rows()
        with twins(server, chunks_of(rows)) as (embedded, carried):
            for method in ["query", "query", "query", "apply"] * 6:
                sql, params = maker.statement(writes=method == "apply"), maker.params()
                result = outcome(carried, sql, params, method)
                tally[method, "lost" if result in ("refused", "failed") else "compared"] += 1
                tally["rows"] += result.startswith("[{")
                if result != "refused":
                    assert result == outcome(embedded, sql, params, method), (sql, params)
                for table in COLUMNS if method == "apply" else ():
                    after = [outcome(each, f"select rowid, * from {table}", {}) for each in (carried, embedded)]
                    assert after[0] == after[1], (sql, params)

    compare()
    for method in ("query", "apply"):
        assert tally[method, "compared"] > 2 * tally[method, "lost"]
    assert tally["rows"] > tally["query", "compared"] / 2
