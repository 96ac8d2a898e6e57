import json

import pytest

from casereplay import InputError
from tests.support import table_desk

EARLY = ["refund of fees", "late payment", "fee for a late refund", "opening hours", "closing an account", "lost card"]
QUERIES = ["Refunded FEE", "hours or payment", '" NEAR(* -', "", "nothing"]


def test_search_ranks_the_scenes_rows_and_later_rows_do_not_sway_it(tmp_path):
    # Counted in, these would make "hours" a common word, and put "late payment" first.
    later = "".join(f"2025-06-01,hours {n}\n" for n in range(40))
    rows = "at,text\n" + "".join(f"2025-01-01,{text}\n" for text in EARLY[::-1]) + later
    desk = table_desk(tmp_path, rows, {"history": {"shape": "events", "at": "at"}}, ["2025-03-05", "2025-07-01"])
    desk.set({"tools.find": {"search": {"table": "t", "columns": ["text"], "limit": 2}}})
    desk.agent(
        f"def it(case, tools): return [[row['text'] for row in tools.call('find', query=q)] for q in {QUERIES}]"
    ).run(repeats=1)
    before, after = (json.loads(trial.reply) for trial in desk.trials())
    assert before == [["refund of fees", "fee for a late refund"], ["opening hours", "late payment"], [], [], []]
    assert after[1][0] == "late payment"


def test_a_search_of_a_hidden_column_is_refused_before_the_run(desk):
    desk.set(
        {"tables.accounts.hide": ["active"], "tools.find": {"search": {"table": "accounts", "columns": ["active"]}}}
    )
    with pytest.raises(InputError, match=r"tools\.find\.search.*no such column: active"):
        desk.build()
