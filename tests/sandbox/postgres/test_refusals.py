import pytest

from casereplay import InputError
from casereplay.model.errors import Place
from casereplay.model.scene import Layout
from casereplay.model.tools import Tool
from casereplay.sandbox.check import check_tools
from casereplay.sandbox.postgres.check import check_carried
from tests.sandbox.postgres.twins import COLUMNS, outcome, twins

LAYOUT, PLACE = Layout(request={}, tables=COLUMNS), Place("casereplay.yaml") / "tools"
JOIN = "select name, kind from loans join f using (id)"
# What is refused, words of the message, and the same SQL after its mend.
REFUSED = [
    ("select coalesce(owed, 'none') from loans", "texts and numbers.*\n.*cast", "select coalesce(cast(owed as text), 'none') from loans"),
    ("select id * 2 || 'x' from loans", "Add brackets", "select (id * 2) || 'x' from loans"),
    ("select id = 2 is null from loans", "Add brackets", "select (id = 2) is null from loans"),
    ("select iif(name = 'a' collate nocase, name, '') from loans", "lower", "select iif(lower(name) = 'a', name, '') from loans"),
    ("select id from (select id from loans order by id desc limit 3) group by id", "every result column", "select id from (select id from loans order by id desc limit 3) group by id order by id"),
    ("select (select distinct ok from loans limit 1 offset 2)", "group by", "select (select ok from loans group by ok limit 1 offset 2)"),
    ("select * from (select id from loans limit 3) order by id", "Give the subquery", "select * from (select id from loans order by rowid limit 3) order by id"),
    ("select id, 0 from loans group by id union all select 1, 1 order by 2 desc", "every result column", "select id, 0 from loans group by id union all select 1, 1 order by 2 desc, 1"),
    ("select cast(at as date) from loans", "cast to `date`", "select date(at) from loans"),
    ("select sum(name) from loans", r"sum\(\) of a text", "select sum(cast(name as real)) from loans"),
    ("select printf('%d', id) from loans", r"printf\(\)", "select id || '' from loans"),
    ("select count(*) filter (where ok) from loans", "`case`", "select count(case when ok then 1 end) from loans"),
    ("select max(id) over () from loans", "subquery", "select (select max(id) from loans) from loans"),
    ("select date(julianday(at) + 1) from loans", "of a number", "select date(at, '+1 day') from loans"),
    ("select date(at, '+01:00') from loans", "modifier", "select date(at, '+1 hour') from loans"),
    ("select name, min(id), max(id) from loans", "group by", "select name, min(id), max(id) from loans group by name"),
    ("select distinct id from loans order by at", "Select it too", "select distinct id, at from loans order by at"),
    ("select id from loans except select id from fees", "not exists", "select id from loans l where not exists (select 1 from fees where id = l.id)"),
    ("select ok from loans union select 1", r"\+ 0", "select ok + 0 from loans union select 1"),
    ("select at from loans union select day from loans", "datetime", "select datetime(at) from loans union select datetime(day) from loans"),
    ("select * from loans natural join fees", "natural join", "select * from loans join fees using (id)"),
    (f"with f as (select * from fees) {JOIN}", "as materialized", f"with f as materialized (select * from fees) {JOIN}"),
    (f"with f as (select * from fees) {JOIN} order by 1", "every result column", f"with f as (select * from fees) {JOIN} order by 1, 2"),
    ("update loans set id = name", "number column `id`", "update loans set id = cast(name as integer)"),
    ("update loans set id = (select count(*) from loans l where l.id < loans.id)", "while its rows change", "update loans set id = (select count(*) from loans)"),
]  # fmt: skip
WITH_NO_REWRITE = [
    "with recursive r(n) as (select 1 union all select n + 1 from r where n < 3) select * from r",
    "select value from json_each('[1]')",
    "select name from sqlite_master",
    "select x'00'",
    "select typeof(id) from loans",
    "delete from loans returning id",
    "insert or replace into loans (id) values (1)",
    "update loans set owed = paid from fees",
]


def key_of(sql):
    return "read" if sql.startswith(("select", "with")) else "effect"


def check(sql, **params):
    tools = {"look": Tool(**{key_of(sql): sql}, params=params)}
    check_tools(tools, LAYOUT, PLACE)
    return check_carried(tools, LAYOUT, PLACE)


@pytest.mark.parametrize(("sql", "words"), [*(case[:2] for case in REFUSED), *((sql, "") for sql in WITH_NO_REWRITE)])
def test_a_refusal_names_the_place_and_the_mend(sql, words):
    with pytest.raises(InputError, match=f"(?s)tools.look.{key_of(sql)}.*{words}.*--sandbox embedded"):
        check(sql)


@pytest.mark.slow
@pytest.mark.xdist_group("carried")
@pytest.mark.parametrize(("sql", "mended"), [(case[0], case[2]) for case in REFUSED])
def test_a_trial_refuses_the_same_sql_and_the_mend_works(server, sql, mended):
    check(mended)
    method = "query" if key_of(sql) == "read" else "apply"
    with twins(server) as (embedded, carried):
        assert outcome(carried, sql, {}, method) == "refused"
        assert outcome(carried, mended, {}, method) == outcome(embedded, mended, {}, method) != "failed"


@pytest.mark.parametrize(
    ("numeric", "other"),
    [
        ("money", "string"),
        ({"type": ["integer", "null"]}, {"type": ["integer", "string"]}),
        ({"enum": [1, None]}, {"enum": [1, "all"]}),
        ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, {}),
    ],
)
def test_every_type_that_a_parameter_can_take_is_checked(numeric, other):
    sql = "select coalesce(:least, 0)"
    check(sql, least=numeric)
    with pytest.raises(InputError, match="texts and numbers"):
        check(sql, least=other)


@pytest.mark.slow
@pytest.mark.xdist_group("carried")
@pytest.mark.parametrize(
    ("sql", "given"),
    [("select date(:x)", "2025-02-30"), ("select at > :x from loans", "2025-W02-1"), ("select substr('a', :x)", 2**40)],
)
def test_a_value_that_versions_of_sqlite_or_python_read_differently_is_an_error(pair, sql, given):
    assert outcome(pair[1], sql, {"x": given}) == "refused"


@pytest.mark.parametrize("condition", ["at >= :today", "date(at) = day", "at < :since"])
def test_sql_that_reads_a_local_date_is_refused_before_the_run(condition):
    tools = {"look": Tool(read=f"select id from loans where {condition}", params={"since": "date"})}
    with pytest.raises(InputError, match=r"(?s)tools.look.read.*Australia/Sydney.*--sandbox embedded"):
        check_carried(tools, LAYOUT, PLACE, "Australia/Sydney")
