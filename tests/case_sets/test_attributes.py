import json

import pytest
from openpyxl import load_workbook
from sqlmodel import select

import casereplay
from casereplay import InputError
from casereplay.bundles.commands.subjects import of_cases
from casereplay.model.run import silent
from casereplay.store.database import expand
from casereplay.store.tables import BlobRow

# Invented people. K1 moved on 4 March.
PEOPLE = """\
who,since,surname,born,sex,ethnic_group_name,region,grade
K1,2020-01-01,Quillfeather,1950-02-03,F,White,Northmarker,1
K1,2025-03-04,Quillfeather,1950-02-03,F,White,Southmarker,1
K2,2020-01-01,White,1999-03-04,M,Asian,Northmarker,2
K3,2020-01-01,Thraxby,1988-04-05,,White,Southmarker,2
"""
BAND = "select case when born < '1960-01-01' then 'older' else 'younger' end from people"


@pytest.fixture
def shop(shop):
    rows = [
        {"who": "K1", "channel": "web", "amount": "12.50"},
        {"who": "K1", "channel": "phone", "amount": "-3", "at": "2025-03-06 09:00", "result": "refuse"},
        {"who": "K2", "channel": "", "amount": ""},
        {"who": "K3", "channel": "web", "amount": "0"},
        {"who": "K9", "channel": "web", "amount": "1,200.00"},
    ]
    history = {"shape": "versions", "key": ["who"], "valid_from": "since"}
    table = {"source": "people.csv", "history": history, "link": {"who": "case.who"}, "show": ["grade"]}
    return shop.export(rows).write("people.csv", PEOPLE).set({"tables.people": table})


def values(shop, given):
    return [case.attributes["it"] for case in shop.set({"cases.attributes.it": given}).built()]


def stored(shop):
    with shop.study.open_store() as store:
        return b"".join(expand(data) for (data,) in store.rows(select(BlobRow.data)))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Channel", ["web", "phone", "", "web", "web"]),
        ("loud", ["WEB", "PHONE", "", "WEB", "WEB"]),
        ("select sex from people", ["F", "F", "M", "", ""]),
        ("(select region from people)", ["Northmarker", "Southmarker", "Northmarker", "Southmarker", ""]),
        ("select count(*) from people;", ["1", "1", "1", "1", "0"]),
        ("select item || substr(:today, 9) from request", ["kettle03", "kettle06", *["kettle03"] * 3]),
        ("select sex from people join (select 2 as grade) using (grade)", ["", "", "M", "", ""]),
    ],
)
def test_an_attribute_is_a_column_or_a_query_over_the_records_at_arrival(shop, given, expected):
    assert values(shop.set({"cases.columns.loud": "upper(channel)"}), given) == expected


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("chanel", 'Did you mean "channel"'),
        ("people.sex", "write `select sex from people`"),
        ("select regon from people", 'Did you mean "region"'),
        ("select sex from poeple", 'Did you mean "people"'),
        ("select sex, region from people", "gives 2 columns"),
        ("select sex from people union select 'X'", 'several values for case "C000": "F" and "X"'),
    ],
)
def test_an_attribute_that_cannot_work_names_its_line_and_the_fix(shop, given, said):
    with pytest.raises(InputError, match=r"line \d+ \(cases.attributes.it\)") as raised:
        values(shop, given)
    assert said in str(raised.value)


def test_a_tag_reads_a_hidden_column_as_it_stood_at_arrival_and_steers_the_draw(shop):
    shop.set({"cases.tags.south": "(select region from people) = 'Southmarker' and channel != ''"})
    cases = shop.set({"cases.select": {"size": 2, "at_least": {"south": 2}}}).built()
    assert {case.id: case.tags for case in cases} == {"C001": ("south",), "C003": ("south",)}


def test_a_standing_ruling_still_cannot_read_a_hidden_column(shop):
    ruling = {"when": "(select sex from people) = 'F'", "outcome": "pay", "reason": "Policy", "by": "Owner"}
    with pytest.raises(InputError, match="no such column: sex"):
        shop.set({"cases.outcome.override": [ruling]}).build()


def test_a_tag_gives_the_same_cases_with_a_subquery_as_without(shop):
    condition = "amount > 0 and :today < '2025-03-05'"
    cases = shop.set({"cases.tags": {"plain": condition, "queried": f"(select {condition})"}}).built()
    assert [case.tags for case in cases] == [("plain", "queried"), (), (), (), ("plain", "queried")]


def test_exposure_is_the_size_of_the_amount_and_a_missing_cell_is_none(shop):
    cases = shop.set({"cases.exposure": "amount"}).built()
    assert [case.exposure for case in cases] == [12.5, 3, None, 0, 1200]
    assert ["exposure" in case.model_dump() for case in cases] == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"cases.exposure": "channel"}, r'row 2, column channel: "web" is not a number'),
        ({"cases.exposure": "amont"}, 'Did you mean "amount"'),
        ({"cases.exposure": "amount", "protect.drop": ["cases.amount"]}, "is protected"),
    ],
)
def test_an_exposure_that_cannot_work_is_refused(shop, changes, said):
    with pytest.raises(InputError, match=said):
        shop.set(changes).build()


@pytest.fixture
def protected(shop):
    dropped = ["people.surname", "people.born", "people.sex", "people.ethnic_group_name"]
    return shop.set({"protect": {"pseudonymise": ["people.who"], "drop": dropped, "in_text": ["emails"]}})


def test_an_attribute_reads_a_category_that_is_dropped_from_scenes(protected):
    given = {
        "sex": "select sex from people where who is not null",
        "ethnicity": "select ethnic_group_name from people",
        "age": BAND,
    }
    first = protected.set({"cases.attributes": given}).built()[0]
    assert first.attributes == {"sex": "F", "ethnicity": "White", "age": "older"}


@pytest.mark.parametrize(
    "given",
    [
        "who",
        "select upper(surname) from people",
        "select born from people",
        "select 'Customer ' || surname from people",
        "select 'ann@example.org'",
    ],
)
def test_an_attribute_cannot_store_what_tells_who_someone_is(protected, given):
    with pytest.raises(InputError, match="`protect` hides") as raised:
        values(protected, given)
    assert "quillfeather" not in str(raised.value).lower()


def test_with_protect_an_attribute_with_a_value_for_each_case_is_refused(shop):
    shop.export({"who": "K1", "note": f"Note {n}"} for n in range(101)).set({"protect.in_text": ["emails"]})
    with pytest.raises(InputError, match="has 101 different values"):
        values(shop, "note")


@pytest.mark.slow
def test_a_kept_case_loses_an_attribute_that_the_study_removes_or_redefines_and_stays(shop):
    given = {"sex": "select sex from people", "place": "select region from people", "age": "select born from people"}
    shop.set({"cases.attributes": given, "cases.group": "who"}).build()
    casereplay.refresh(shop.study, add=["C000"])
    casereplay.refresh(shop.export([{"id": "NEW", "who": "K2"}]).study)
    kept = shop.set({"cases.attributes": {"sex": given["sex"], "age": BAND}}).built()[0]
    assert kept.id == "C000"
    assert kept.attributes == {"sex": "F", "age": ""}
    assert kept.group is not None


@pytest.mark.slow
def test_forget_and_purge_erase_attributes(shop):
    shop.set({"cases.attributes.it": "select surname from people"}).build()
    assert b"Thraxby" in stored(shop)
    casereplay.forget(shop.study, "C003")
    assert b"Thraxby" not in stored(shop)
    assert b"Quillfeather" in stored(shop)
    casereplay.purge(shop.study)
    assert stored(shop) == b""


@pytest.mark.slow
def test_no_scene_trial_or_workbook_has_an_attribute(shop):
    shop.write(
        "agents.py", "def pays(case, tools):\n    tools.call('pay')\n    return f'{case} {tools.call(\"read\")}'\n"
    )
    shop.set({"tools.read.read": "select * from people", "cases.attributes.it": "select region from people"})
    book = load_workbook(shop.run("pays").review)
    assert json.loads(shop.cli("cases", "--json").stdout.splitlines()[0])["attributes"] == {"it": "Northmarker"}
    assert "marker" not in str(shop.scenes())
    assert "marker" not in str(shop.trials())
    assert "marker" not in str([list(sheet.values) for sheet in book])


def test_a_bundle_of_a_case_has_no_attribute_group_or_exposure(shop):
    shop.set({"cases.attributes.it": "select region from people", "cases.group": "who", "cases.exposure": "amount"})
    with shop.study.open_store() as store:
        [key] = of_cases(shop.study.load(), store, ["C000"], None, silent).criteria.keys
    assert json.loads(key.canonical()) == {"original": "pay", "expected": "pay"}
