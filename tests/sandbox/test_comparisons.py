"""SQL cannot compare a text with a number unnoticed."""

import pytest

from casereplay import InputError
from casereplay.sql.comparisons import check_comparisons
from casereplay.sql.dialect import SqlError
from tests.support import table_desk

TABLES = {
    "request": {"id": "text", "amount": "text", "at": "time", "days": "integer"},
    "paid": {"account": "integer", "amount": "money"},
}


@pytest.mark.parametrize(
    "sql",
    [
        "select 1 from request where amount > 500",
        "select 1 from request where -5 >= amount",
        "select 1 from request where amount between 1 and 5",
        "select 1 from request where amount in (1, 5)",
        "select 1 from request where amount = true",
        "select 1 from request where coalesce(amount, 0) > 500",
        "select 1 from request where amount * 1.0 > 500",
        "select 1 from request having sum(amount) > 500",
        "select 1 from request r, paid as p where p.amount > r.amount",
        "select 1 from paid where paid.amount > (select request.amount from request)",
        "with big as (select max(amount) as most from request) select 1 from big where most > 500",
        "select 1 from request where replace(amount, ',', '') > 500",
        "select 1 from request where strftime('%H', at) > 17",
        "select 1 from request r, paid p where p.amount = r.amount",
        "select 1 from paid having sum(amount) > '500'",
    ],
)
def test_a_rule_that_takes_a_text_for_a_number_is_refused(sql):
    with pytest.raises(SqlError, match="is text, but"):
        check_comparisons(sql, TABLES, is_rule=True)


@pytest.mark.parametrize(
    "sql",
    [
        "select 1 from request r, paid p where p.amount > 500 and r.amount = 'none'",
        "select 1 from request, paid where account = id",
        "select 1 from request where id in (select account from paid)",
        "select 1 from request where cast(amount as real) > 500 and length(id) = 4",
        "select 1 from request where days > '5' and at > date(:today, '-' || days || ' days')",
        "select 1 from request where julianday(:now) - julianday(at) > 1",
        "select count(*) as amount from request having count(*) > 1",
        "select 1 from request, json_each(id) where value > 1 or json_extract(id, '$.n') > 1",
    ],
)
def test_a_sound_rule_is_accepted(sql):
    assert check_comparisons(sql, TABLES, is_rule=True) is None


def test_a_tool_may_look_up_an_id_by_a_number_but_not_compare_their_sizes():
    check_comparisons("select * from request where id = :n", TABLES, number_params=["n"])
    with pytest.raises(SqlError, match='"id" is text, but is compared with the number ":n"'):
        check_comparisons("select * from request where id > :n", TABLES, number_params=["n"])


@pytest.mark.parametrize(
    ("where", "added", "place"),
    [
        ("v > 5", "", "tables.t.where"),
        ("true", "rules: {limit: {broken_when: select 1 from t where v > 5}}", "rules.limit"),
    ],
)
def test_the_build_names_the_place_of_the_comparison(tmp_path, where, added, place):
    desk = table_desk(tmp_path, "v\n12%\n", {"history": {"shape": "static"}, "where": where})
    desk.edit("casereplay.yaml", "version: 1", f"version: 1\n{added}")
    with pytest.raises(InputError, match=f'{place}.*"v" is text'):
        desk.build()


def test_a_column_with_no_values_may_be_compared_with_a_number(tmp_path):
    desk = table_desk(tmp_path, "name,v\na,\n", {"history": {"shape": "static"}})
    desk.set(
        {
            "rules.limit.broken_when": "select 1 from t where v > 5",
            "tools.look.read": "select name from t where v > 5",
            "cases.tags.large": "(select max(v) from t) > 5",
        }
    )
    assert desk.build().cases == 1
