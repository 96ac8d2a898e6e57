"""A time meets a date in the study's zone. Every expected value comes from `zoneinfo`, and all data is invented."""

import operator
import random
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from casereplay.sql.database import Database
from casereplay.sql.dialect import SqlError
from casereplay.sql.zones.rewrite import depends_on_zone

# Each zone has the days around which its cases arrive. Where it has clock changes, these are their days.
ZONES = {
    "Australia/Sydney": ["2025-04-06", "2025-10-05"],
    "Australia/Lord_Howe": ["2025-04-06", "2025-10-05"],  # The clocks move by half an hour.
    "Asia/Kathmandu": ["2025-01-01", "2024-03-01"],
    "Pacific/Kiritimati": ["2025-03-01"],
    "Europe/London": ["2025-03-30", "2025-10-26"],
    "America/St_Johns": ["2025-03-09", "2025-11-02"],
    "America/Los_Angeles": ["2025-03-09", "2025-11-02"],
    "America/Santiago": ["2025-09-07", "2025-04-06"],  # Midnight is skipped, and the last hour of a day repeats.
    "America/Havana": ["2025-03-09", "2025-11-02"],  # Midnight is skipped, and later it repeats.
}
COLUMNS = {"id": "integer", "at": "time", "day": "date", "sent": "text"}
DAY = timedelta(days=1)


class Facts(NamedTuple):
    """One row, and the case that sees it."""

    zone: ZoneInfo
    at: datetime
    day: date
    now: datetime

    @property
    def local(self):
        return self.at.astimezone(self.zone)

    @property
    def on(self):
        return self.local.date()

    @property
    def today(self):
        return self.now.astimezone(self.zone).date()

    def start(self, day, hour=0):
        return datetime.combine(day, time(hour), self.zone).astimezone(UTC)


def utc(instant):
    return instant.isoformat().replace("+00:00", "Z")


def world(zone_name, around, seed):
    """Returns rows and a case near one day, with times on and beside each midnight."""
    draw = random.Random(f"{zone_name} {around} {seed}")
    zone = ZoneInfo(zone_name)
    days = [date.fromisoformat(around) + n * DAY for n in (-7, -1, 0, 1, 2)]
    midnights = [datetime.combine(day, time(), zone).astimezone(UTC) for day in days]
    instants = [midnight + timedelta(seconds=seconds) for midnight in midnights for seconds in (-1, 0, 0.5)]
    instants += [midnights[2] + timedelta(minutes=minutes) for minutes in range(-100, 240, 25)]
    instants += [draw.choice(midnights) + timedelta(seconds=draw.randrange(86_400)) for _ in range(8)]
    now = midnights[draw.choice([2, 3])] + timedelta(minutes=draw.choice([5, 35, 95, 155, 570, 1370]))
    return [Facts(zone, instant, draw.choice(days), now) for instant in instants]


@pytest.fixture(scope="module")
def worlds():
    made = []
    for zone, days in ZONES.items():
        for seed, around in enumerate(days):
            facts = world(zone, around, seed)
            database = Database(zone)
            database.load("t", COLUMNS, [[n, utc(f.at), str(f.day), utc(f.at)] for n, f in enumerate(facts)])
            params = {"now": utc(facts[0].now), "today": str(facts[0].today), "given": str(facts[0].today)}
            made.append((database, facts, params))
    yield made
    for database, _, _ in made:
        database.close()


def check(worlds, query, expected):
    for database, facts, params in worlds:
        found = [next(iter(row.values())) for row in database.query(query, params)]
        wanted = [expected(one) for one in facts]
        if isinstance(wanted[0], float):
            wanted = pytest.approx(wanted, abs=1e-7)
        assert found == wanted, (query, facts[0].zone, params)


OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "is": operator.eq,
    "<>": operator.ne,
    "is not": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
TIMES = ["at", "coalesce(at, :now)", "(select max(u.at) from t u where u.id = t.id)", "sent"]
DATES = {
    ":today": lambda f: f.today,
    ":given": lambda f: f.today,
    "day": lambda f: f.day,
    "date(:today, '-7 days')": lambda f: f.today - 7 * DAY,
    "date(:now, '-1 day')": lambda f: f.today - DAY,
    "'2025-04-06'": lambda f: date(2025, 4, 6),
}


@pytest.mark.parametrize("sign", OPERATORS)
@pytest.mark.parametrize("a_time", TIMES)
def test_a_date_is_its_local_midnight_on_either_side_of_any_operator(worlds, a_time, sign):
    holds = OPERATORS[sign]
    some_worlds = random.Random(a_time + sign).sample(worlds, 4)
    for a_date, day_of in DATES.items():
        query = f"select {a_time} {sign} {a_date} from t"
        check(some_worlds, query, lambda f, day_of=day_of: holds(f.at, f.start(day_of(f))))
        query = f"select {a_date} {sign} {a_time} from t"
        check(some_worlds, query, lambda f, day_of=day_of: holds(f.start(day_of(f)), f.at))


SAME_DAY = [
    "date(at) = :today",
    "DATE (t.at) == DATE(:now)",
    '"date"([at]) = :today',
    "date(sent) = :today",
    "date(datetime(at)) = :today",
    "date(unixepoch(at), 'unixepoch') = :today",
    "date(julianday(at)) = :today",
    "date(json_extract(json_object('at', sent), '$.at')) = :today",
    "date(at) in (:today, '1999-01-01')",
    "case date(at) when :today then 1 else 0 end",
    "strftime('%Y-%m-%d', at) = :today",
    "strftime('%Y%j', at) = strftime('%Y%j', :now)",
    "strftime('%d/%m/%Y', at) = strftime('%d/%m/%Y', :today)",
    "substr(at, 1, 10) = :today",
    "substr(sent, 1, 10) = :today",
    "substring(at, 0, 11) = substr(:now, 1, 10)",
    "substr(datetime(at), 1, 10) = :today",
    "substr(at, 1, instr(at, 'T') - 1) = :today",
    "at like :today || '%'",
    "sent like :today || '%'",
    "not at not like :today || 'T%'",
    "at glob :today || '*'",
    "like(:today || '%', at)",
    "instr(at, :today) = 1",
    "cast(at as text) like :today || '%'",
    "at >= :today and at < date(:today, '+1 day')",
    "at >= datetime(:today) and at < datetime(:today, '+1 day')",
    "at >= datetime(:now, 'start of day') and at < datetime(:now, 'start of day', '+1 day')",
    "at >= :today || ' 00:00:00' and at < date(:today, '+1 day') || 'T00:00'",
    "at >= strftime('%Y-%m-%d 00:00:00', :now) and date(at) <= :today",
    "datetime(at, 'start of day') = datetime(:today)",
    "julianday(date(at)) = julianday(:today)",
    "julianday(:today) - julianday(date(at)) = 0",
    "days_between(date(at), :today) = 0",
]


@pytest.mark.parametrize("condition", SAME_DAY)
def test_each_way_of_saying_today_finds_the_local_day(worlds, condition):
    check(worlds, f"select {condition} from t", lambda f: f.on == f.today)


SINCE_MIDNIGHT = [
    "select at between :today and '9999-12-31' from t",
    "select :today between '1999-01-01' and at from t",
    "select not at not between :today and '9999-12-31T23:59:59Z' from t",
    "select max(at, :today) = at from t",
    "select min(:today, at) = :today from t",
    "select iif(at >= :today, 1, 0) from t",
    "select (at, 1) >= (:today, 1) from t",
    "select julianday(at) >= julianday(:today) from t",
    "select unixepoch(at) >= unixepoch(:today) from t",
    "select strftime('%s', at) - strftime('%s', :today) >= 0 from t",
    "select datetime(at) >= :today from t",
    "select strftime('%Y-%m-%dT%H:%M:%SZ', at) >= :today from t",
    "select substr(at, 1, 19) >= :today from t",
    "select max(at) >= :today from t group by id",
    "select count(*) filter (where at >= :today) from t group by id",
    "select max(at) over (partition by id rows between unbounded preceding and current row) >= :today from t",
    "select (select count(*) from (select replace(at, 'T', ' ') as at from t u where u.id = t.id and at >= :today)) from t",
    "select latest >= since from (select max(at) latest, :today as since from t group by id)",
    "with a(x, y) as (select max(at), :today from t group by id), b as (select x z, y from a) select y <= z from b",
    "with a(i, x, y, z) as materialized (select * from t) select date(x) >= :today from a",
    "with a as (select id, julianday(at) as j from t) select j >= julianday(:today) from a",
    "select end >= :today from (select null as end where 0 union all select at from t)",
    "select exists(select 1 from t u where u.id = t.id and(u.at)>=(:today)) from t",
]


@pytest.mark.parametrize("query", SINCE_MIDNIGHT)
def test_the_zone_holds_through_functions_subqueries_and_aliases(worlds, query):
    check(worlds, query, lambda f: f.at >= f.start(f.today))


VALUES = {
    "at in (day, :today)": lambda f: f.at in (f.start(f.day), f.start(f.today)),
    ":today in (select u.at from t u where u.id = t.id)": lambda f: f.at == f.start(f.today),
    "exists(select day intersect select at)": lambda f: f.at == f.start(f.day),
    "at not in (select :today)": lambda f: f.at != f.start(f.today),
    "case :today when at then 1 else 0 end": lambda f: f.at == f.start(f.today),
    "nullif(day, at) is null": lambda f: f.at == f.start(f.day),
    "(select count(*) from t a join t b on b.day = a.at where a.id = t.id and b.id = t.id)": lambda f: (
        f.at == f.start(f.day)
    ),
    "at >= datetime(:today, '09:00')": lambda f: f.at >= f.start(f.today, hour=9),
    "at >= date(:now, 'start of month')": lambda f: f.on >= f.today.replace(day=1),
    "at >= datetime(:now, 'start of month')": lambda f: f.on >= f.today.replace(day=1),
    "at >= strftime('%Y-%m', :now)": lambda f: f.on >= f.today.replace(day=1),
    "date(at, '+7 days')": lambda f: str(f.on + 7 * DAY),
    "date(at, '-90 minutes')": lambda f: str((f.at - timedelta(minutes=90)).astimezone(f.zone).date()),
    "date(at, 'weekday 0')": lambda f: str(f.on + (6 - f.on.weekday()) * DAY),
    "strftime('%w %H:%M', at)": lambda f: f.local.strftime("%w %H:%M"),
    "time(at)": lambda f: f.local.strftime("%H:%M:%S"),
    "substr(at, 1, 7)": lambda f: f.local.strftime("%Y-%m"),
    "julianday(:today) - julianday(at)": lambda f: (f.start(f.today) - f.at) / DAY,
    "julianday(:now) - julianday(at)": lambda f: (f.now - f.at) / DAY,
    "julianday(:today) - julianday(day)": lambda f: (f.today - f.day).days,
    "julianday(:now, 'start of day') - julianday(at, 'start of day')": lambda f: (f.today - f.on).days,
    "julianday(day) + 7 = julianday(:given)": lambda f: f.day + 7 * DAY == f.today,
    "days_between(at, :today)": lambda f: (f.start(f.today) - f.at) / DAY,
    "days_between(day || ' 09:00', :now)": lambda f: (f.now - f.start(f.day, hour=9)) / DAY,
    "date(day || ' 23:30')": lambda f: str(f.day),
}
TIME_WITH_TIME = {
    "at < :now": lambda f: f.at < f.now,
    "sent < :now": lambda f: f.at < f.now,
    "coalesce(at, :now) < :now": lambda f: f.at < f.now,
    "datetime(at) < datetime(:now)": lambda f: f.at < f.now,
    "datetime(sent) < :now": lambda f: f.at < f.now,
    "substr(at, 1, 16) < substr(:now, 1, 16)": lambda f: f.at < f.now,
    "at >= datetime(:now, '-7 days')": lambda f: f.at >= f.now - 7 * DAY,
    "coalesce(at, :now) >= datetime(:now, '-1 hour')": lambda f: f.at >= f.now - timedelta(hours=1),
    "at >= datetime(:now, '-' || 1 || ' days')": lambda f: f.at >= f.now - DAY,
    "at >= replace(datetime(:now, '-1 day'), ' ', 'T') || 'Z'": lambda f: f.at >= f.now - DAY,
}
RETURNED = {
    "at": lambda f: utc(f.at),
    "'Paid at ' || at": lambda f: f"Paid at {utc(f.at)}",
    "datetime(at)": lambda f: f.at.strftime("%Y-%m-%d %H:%M:%S"),
    "datetime(day)": lambda f: f"{f.day} 00:00:00",
    "max(at, '1999-01-01')": lambda f: utc(f.at),
}


@pytest.mark.parametrize("expression", VALUES)
def test_dates_and_parts_of_times_follow_the_local_calendar(worlds, expression):
    check(worlds, f"select {expression} from t", VALUES[expression])


@pytest.mark.parametrize("expression", TIME_WITH_TIME)
def test_two_times_compare_as_instants_in_the_repeated_hour(worlds, expression):
    check(worlds, f"select {expression} from t", TIME_WITH_TIME[expression])


@pytest.mark.parametrize("expression", RETURNED)
def test_a_whole_time_is_returned_as_it_is_stored(worlds, expression):
    check(worlds, f"select {expression} from t", RETURNED[expression])


@pytest.mark.parametrize(
    "query",
    [
        "select id, at from t union all select id + 1000, day from t order by 2, 1",
        "select id from (select id, day as x from (select id + 1000 as id, day from t) union all select id, at from t) order by x, id",
    ],
)
def test_dates_and_times_sort_together(worlds, query):
    for database, facts, params in worlds:
        events = [(f.at, n) for n, f in enumerate(facts)] + [(f.start(f.day), n + 1000) for n, f in enumerate(facts)]
        assert [row["id"] for row in database.query(query, params)] == [n for _, n in sorted(events)]


CLOCK = {"now": "2025-03-03T22:30:00Z", "today": "2025-03-04"}


@pytest.fixture
def sydney():
    """A refund at 08:15 on 4 March, seen from a case at 09:30."""
    with closing(Database("Australia/Sydney")) as database:
        database.load("t", COLUMNS, [[1, "2025-03-03T21:15:00Z", "2025-03-04", "Hello"]])
        yield database


def test_a_column_with_no_alias_keeps_its_name(sydney):
    assert sydney.query("select date(at), at>=:today, (select date(at)) from t", CLOCK) == [
        {"date(at)": "2025-03-04", "at>=:today": 1, "(select date(at))": "2025-03-04"}
    ]


def test_the_last_day_of_9999_stays_a_date(sydney):
    assert sydney.query("select date('9999-12-31T23:59:59Z') as day", CLOCK) == [{"day": "9999-12-31"}]


def test_times_keep_their_order_where_the_clocks_go_back_across_midnight():
    with closing(Database("America/St_Johns")) as database:
        times = ["2010-11-07T02:29:00Z", "2010-11-07T02:30:30Z", "2010-11-07T02:45:00Z", "2010-11-07T03:31:00Z"]
        database.load("t", {"at": "time"}, [[text] for text in reversed(times)])
        assert [row["at"] for row in database.query("select at from t order by at", {})] == times


def test_a_collation_of_the_study_s_own_still_counts(sydney):
    query = "select id from t where iif(at >= :today, sent, '') = 'HELLO' collate nocase"
    assert sydney.query(query, CLOCK) == [{"id": 1}]


def test_a_join_of_a_time_to_a_date_by_name_is_refused(sydney):
    sydney.load("u", {"at": "date"})
    with pytest.raises(SqlError, match="may join a time to a date"):
        sydney.inspect("select 1 from u join t using (at)", [])


def test_an_effect_finds_rows_by_the_local_day(sydney):
    sydney.apply("update t set id = 2, sent = date(at) where at >= :today", CLOCK)
    assert sydney.query("select id, sent from t", CLOCK) == [{"id": 2, "sent": "2025-03-04"}]


@pytest.mark.parametrize(
    "effect",
    [
        "update t set day = :now, at = :today",
        "delete from t; insert into t (day, at) values (:now, :today)",
        "delete from t; insert into t select 1, :today, :now, null",
    ],
)
def test_an_effect_converts_between_a_date_and_a_time_to_suit_the_column(sydney, effect):
    sydney.apply(effect, CLOCK)
    assert sydney.query("select day, at from t", CLOCK) == [{"day": "2025-03-04", "at": "2025-03-03T13:00:00Z"}]


@pytest.mark.parametrize(
    ("condition", "spelling"),
    [
        ("cast(at as date) = :today", "date(paid_at)"),
        ("replace(at, 'T', ' ') >= :today", "date(paid_at)"),
        ("printf('%.10s', at) = :today", "date(paid_at)"),
        ("substr(replace(at, '-', ''), 1, 8) = '20250304'", "date(paid_at)"),
        ("(select group_concat(at) from t) like '%' || :today || '%'", "date(paid_at)"),
        ("unixepoch(at) / 86400 = unixepoch(:now) / 86400", "date(paid_at)"),
        ("cast(julianday(at) + 0.5 as integer) = 2460739", "date(paid_at)"),
        ("at >= :today - 7", "date(:today, '-7 days')"),
        ("julianday(day) + 7 > julianday(:today) and julianday(at) > 0", "days_between"),
        ("date(unixepoch(day) + 86400, 'unixepoch') = :today", "days_between"),
        ("at >= :today || 'T00:00:00Z'", "datetime(:today, '09:00')"),
        ("at >= strftime('%Y-%m-%dT00:00:00Z', :now)", "datetime(:today, '09:00')"),
        ("date(at, '+10 hours') = :today", "Remove '+10 hours'"),
    ],
)
def test_what_cannot_be_made_right_is_refused_with_the_right_spelling(sydney, condition, spelling):
    with pytest.raises(SqlError) as caught:
        sydney.inspect(f"select 1 from t where {condition}", CLOCK)
    assert spelling in caught.value.fix


@pytest.mark.parametrize(
    ("condition", "depends"),
    [
        ("at >= :today", True),
        ("date(at) = day", True),
        ("cast(at as date) = day", True),
        ("days_between(at, :now) < 365 and days_between(day, :today) > 3", False),
        ("at >= datetime(:now, '-7 days')", False),
        ("julianday(:now) - julianday(at) < 1", False),
        ("day >= date(:today, '-7 days')", False),
        ("sent like '%refund%' and id < 3 and sent = :given", False),
    ],
)
def test_it_can_be_told_whether_the_zone_bears_on_some_sql(condition, depends):
    assert depends_on_zone(f"select * from t where {condition}", "Australia/Sydney", {"t": COLUMNS}) == depends


@pytest.mark.parametrize("zone", ["UTC", "Europe/London", "Australia/Sydney"])
@pytest.mark.parametrize(
    "condition, holds",
    [
        ("datetime(at, '+24 hours') > :now", 1),
        ("datetime(at, '+22 hours') > :now", 0),
        ("max(at) >= datetime(:now, '-24 hours')", 1),
        ("max(at) >= datetime(:now, '-22 hours')", 0),
        (":now between datetime(at) and datetime(at, '+1 day')", 1),
        ("datetime(at, '+23 hours') = :now", 1),
        ("at >= strftime('%Y-%m', :now)", 1),
        ("at >= '2025-07'", 0),
        ("at >= strftime('%Y', :now)", 1),
    ],
)
def test_a_time_compares_as_an_instant_however_the_other_side_is_spelt(zone, condition, holds):
    with closing(Database(zone)) as database:
        database.load("t", {"at": "time"}, [["2025-06-03T10:00:00Z"]])
        rows = database.query(f"select {condition} from t", {"now": "2025-06-04T09:00:00Z"})
    assert rows == [{condition: holds}]


def test_sql_in_a_utc_study_is_run_as_it_is_written():
    with closing(Database("UTC")) as database:
        database.load("t", COLUMNS)
        statement = "select date(at) from t where at >= :today"
        assert database.in_zone(statement, CLOCK).sql == statement
