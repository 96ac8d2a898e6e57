import unicodedata
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import iban, luhn

from casereplay.privacy.detector import Detector
from casereplay.privacy.people import People, ProtectedValue
from casereplay.privacy.scrubber import Scrubber
from casereplay.privacy.standins import StandIns

of = StandIns(b"key", {"LN"}).of
NAMES = [ProtectedValue("names", name) for name in ("Dr Bill O'Hara", "José Green", "山田太郎")]
SCRUBBER = Scrubber(
    stand_ins=StandIns(b"key", {"LN"}),
    people=People(
        [*NAMES, *(ProtectedValue("ids", one) for one in ("0042", "LN-77123", "10050", "7"))], spared=["green"]
    ),
    detector=Detector(["emails", "phones", "cards", "accounts"], ["GB"]),
    spared={"R-0042", "55554444"},
)


def test_different_ids_never_collide_and_none_stands_for_itself():
    ids = [f"{n:03}" for n in range(1, 1000)] + [
        "".join(pair) for pair in product("ABCDEFGHIJKLMNOPQRSTUVWXYZ", repeat=2)
    ]
    assert sorted(map(of, ids)) == sorted(ids)
    assert [one for one in ids if of(one) == one] == ["LN"]


@given(st.text())
def test_any_text_keeps_its_shape(text):
    assert list(map(unicodedata.category, of(text))) == list(map(unicodedata.category, text))


@pytest.mark.parametrize("name", ["Жанна", "Ελένη", "山田太郎", "محمد", "Zoë"])
def test_a_name_keeps_its_script(name):
    assert of(name) != name
    assert {unicodedata.name(c).split()[0] for c in of(name)} == {unicodedata.name(name[0]).split()[0]}


def test_check_digits_hold_where_they_held():
    assert luhn.is_valid(of("4111111111111111")) and not luhn.is_valid(of("4111111111111112"))
    assert iban.is_valid(of("GB82 WEST 1234 5698 7654 32"), check_country=False)
    assert of("+44 7700 900123") == "+44 " + of("07700 900123")[1:]


@pytest.mark.parametrize(
    "value",
    [
        "0042",
        "ln 77123",
        "10050",
        "Bill",
        "bill o'hara",
        "JOSÉ",
        "山田太郎",
        "a.b+c@mail.example.co.uk",
        "07700 900123",
        "+1 (202) 555-0143",
        "(020) 7946-0958",
        "5500-0055-5555-5559",
        "de89370400440532013000",
        "31926819",
    ],
)
def test_it_is_replaced_in_a_sentence(value):
    assert SCRUBBER.scrub(f"About {value}, thanks.", NAMES) == f"About {of(value)}, thanks."


@pytest.mark.parametrize(
    "text",
    [
        "the bill",
        "Dr Green",
        "7 days",
        "100.50",
        "£10050",
        "1,234,567.89",
        "2025-03-04",
        "2025-03-04 10:30",
        "04/03/2025",
        "20250304",
        "R-0042",
        "55554444",
        "from 2025-03-04 to 2025-04-04",
        "12.50 13.75 14.00",
        "2019-2024",
    ],
)
def test_the_facts_of_a_case_are_left_alone(text):
    assert SCRUBBER.scrub(f"About {text}, thanks.", NAMES) == f"About {text}, thanks."
