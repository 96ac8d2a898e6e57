import re
from collections import Counter

import pytest

import casereplay
from casereplay import InputError


def groups(shop):
    return [case.group for case in shop.built()]


def three_each(customers):
    """Each customer has three cases, and every fourth case is refused."""
    return [{"who": f"K{n // 3}", "result": "refuse" if n % 4 == 0 else "pay"} for n in range(3 * customers)]


def test_cases_share_a_group_however_its_value_is_spelt_and_a_missing_value_is_none(shop):
    values = ["Ann@example.org", " ann@example.org", "0042", "42", "43", "", "N/A"]
    found = groups(shop.column("who", values).set({"cases.group": "who"}))
    assert found[0] == found[1]
    assert found[2] == found[3]
    assert len({found[0], found[2], found[4]}) == 3
    assert found[5:] == [None, None]


def test_a_groups_name_is_opaque_and_does_not_depend_on_the_other_cases(shop):
    [alone] = groups(shop.column("who", ["Quillfeather"]).set({"cases.group": "who"}))
    assert re.fullmatch("[0-9a-f]{16}", alone)
    assert groups(shop.column("who", ["Abbot", "Quillfeather"]))[1] == alone


def test_a_dropped_column_still_makes_groups_and_their_names_depend_on_the_key(shop, monkeypatch):
    plain = groups(shop.column("who", ["K1", "K2", "K1"]).set({"cases.group": "who"}))
    keyed = groups(shop.set({"protect.drop": ["cases.who"]}))
    monkeypatch.setenv("CASEREPLAY_PROTECT_KEY", "x" * 32)
    assert keyed[0] == keyed[2] != keyed[1]
    assert len({plain[0], keyed[0], groups(shop)[0]}) == 3


def test_naming_a_shown_column_as_the_group_changes_no_scene(shop):
    before = shop.column("item", [7, 8]).scenes()
    assert shop.set({"cases.group": "item"}).scenes() == before


def test_a_misspelt_group_gets_the_nearest_column(shop):
    with pytest.raises(InputError, match=r'\(cases.group\).*\nDid you mean "customer"'):
        shop.column("customer", ["K1"]).set({"cases.group": "custmer"}).build()


def test_whole_groups_are_held_back_near_the_wanted_share_of_each_outcome(shop):
    cases = shop.export(three_each(80)).set({"cases.group": "who", "cases.select.hold_back": 0.3}).built()
    held = [case for case in cases if case.held_back]
    outcomes = Counter(case.expected for case in held)
    assert set(Counter(case.group for case in held).values()) == {3}
    assert outcomes["pay"] == pytest.approx(54, abs=2)
    assert outcomes["refuse"] == pytest.approx(18, abs=1)


def test_a_new_case_of_a_held_back_group_is_held_back_until_the_share_is_lowered(shop):
    before = shop.export(three_each(20)).set({"cases.group": "who", "cases.select.hold_back": 0.5}).held()
    newcomers = [{"id": f"N{case}", "who": f"K{int(case[1:]) // 3}"} for case in before]
    assert shop.export([*three_each(20), *newcomers]).held() == before | {f"N{case}" for case in before}
    assert len(shop.set({"cases.select.hold_back": 0.1}).held()) == pytest.approx(9, abs=3)


def test_one_group_that_has_every_case_is_not_split(shop):
    built = shop.column("who", ["K1"] * 10).set({"cases.group": "who", "cases.select.hold_back": 0.3}).build()
    assert built.held_back == 0
    assert "holds back 0 where 3 cases are wanted" in built.warnings[0]


@pytest.mark.slow
def test_a_group_that_a_run_has_seen_is_never_held_back_though_the_exports_lose_the_seen_case(shop):
    shop.export({"id": f"OLD{n}", "who": f"K{n}"} for n in range(10)).set({"cases.group": "who"}).run("pays")
    shop.column("who", [f"K{n}" for n in range(20)]).set({"cases.select.hold_back": 0.5})
    assert shop.held() == {f"C{n:03}" for n in range(10, 20)}


@pytest.mark.slow
def test_a_group_stays_seen_when_the_case_that_was_seen_is_forgotten(shop):
    old = [{"id": f"OLD{n}", "who": f"K{n}"} for n in range(10)]
    shop.export(old).set({"cases.group": "who"}).run("pays")
    casereplay.forget(shop.study, *(row["id"] for row in old))
    shop.export([*({"who": f"K{n}"} for n in range(20)), *old]).set({"cases.select.hold_back": 0.5})
    assert shop.held() == {f"C{n:03}" for n in range(10, 20)}
