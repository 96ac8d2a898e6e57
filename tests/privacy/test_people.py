"""All the people here are invented."""

import json
from datetime import date

import pytest

import casereplay
from casereplay import InputError, incident
from casereplay.privacy import patterns, prose
from casereplay.privacy.detector import Detector
from casereplay.privacy.people import People, ProtectedValue
from casereplay.privacy.scrubber import Scrubber
from casereplay.privacy.standins import StandIns
from casereplay.records.history import rebuild
from casereplay.study.protect_key import read_key
from tests.privacy.test_markers import stored

OWN = [
    ProtectedValue("names", "Zoë Müller-Brandt"),
    ProtectedValue("birth dates", "1984-06-03"),
    ProtectedValue("addresses", "Flat 2, 17 Larkspur Road, Thornbury, BS35 2QT"),
    ProtectedValue("phones", "07700 900461"),
]
OTHERS = [
    ProtectedValue("names", "Will Price"),
    ProtectedValue("names", "May Łukasik"),
    ProtectedValue("birth dates", "2001-09-14"),
]
of = StandIns(b"key").of
SCRUBBER = Scrubber(StandIns(b"key"), People([*OWN, *OTHERS]), Detector((), ()))

CUSTOMERS = """\
account,first_name,surname,born,sex,salary
001,Odalys,Price,1984-06-03,Female,45000
002,Will,Tarrowby,1990-01-02,Male,52000
003,Ines,Okonedo,1975-11-12,Female,61000
"""


@pytest.fixture
def customers(desk, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_PROTECT_KEY", "k" * 32)
    table = {"source": "customers.csv", "history": {"shape": "static"}, "link": {"account": "case.account"}}
    protect = {
        "pseudonymise": ["customers.first_name", "customers.surname"],
        "drop": ["customers.born", "customers.sex", "customers.salary"],
    }
    return desk.write("customers.csv", CUSTOMERS).set({"tables.customers": table, "protect": protect})


def messages(desk):
    past = rebuild(desk.study.load(), lambda *_: None)
    return dict(zip(past.cases.rows["id"], past.request["message"].values, strict=True))


FLAT, STREET, TOWN, POSTCODE = of(OWN[2].text).split(", ")
BORN = StandIns(b"key").of_date(date(1984, 6, 3))


@pytest.mark.parametrize(
    ("value", "stand_in"),
    [
        ("zoë", of("zoë")),
        ("ZOE MULLER", of("ZOË MÜLLER")),
        ("Mueller-Brandt, Zoe", of("Müller-Brandt, Zoë")),
        ("Z. Brandt", of("Z. Brandt")),
        ("3 June 1984", f"{BORN.day} {BORN:%B %Y}"),
        ("June 3, 1984", f"{BORN:%B} {BORN.day}, {BORN.year}"),
        ("03/06/84", f"{BORN:%d/%m/%y}"),
        ("6/3/1984", f"{BORN.month}/{BORN.day}/{BORN.year}"),
        ("3 Jun 84", f"{BORN.day} {BORN:%b %y}"),
        ("03061984", f"{BORN:%d%m%Y}"),
        ("1984-06-03", BORN.isoformat()),
        ("17 larkspur rd", STREET.lower()),
        ("Larkspur Road", of("Larkspur Road")),
        ("Thornbury", TOWN),
        ("Flat 2", FLAT),
        ("bs352qt", POSTCODE.lower().replace(" ", "")),
        ("Flat 2\n17 Larkspur Road\nThornbury\nBS35 2QT", f"{FLAT}\n{STREET}\n{TOWN}\n{POSTCODE}"),
        ("+44 7700 900461", "+44 " + of("07700 900461")[1:]),
        ("+44 (0)7700 900461", "+44 (0)" + of("07700 900461")[1:]),
        ("0044 7700 900461", "0044 " + of("07700 900461")[1:]),
        ("07700-900-461", of("07700-900-461")),
    ],
)
def test_a_value_in_its_owners_text_agrees_with_the_column(value, stand_in):
    assert SCRUBBER.scrub(f"About {value}, thanks.", OWN) == f"About {stand_in}, thanks."


@pytest.mark.parametrize(
    ("value", "stand_in"),
    [
        ("Will Price", of("Will Price")),
        ("PRICE, WILL", of("PRICE, WILL")),
        ("W. Price", of("W. Price")),
        ("Lukasik", of("Łukasik")),
        ("17 Larkspur Rd", STREET),
        ("BS35 2QT", POSTCODE),
    ],
)
def test_a_value_that_could_be_nothing_else_is_replaced_in_any_text(value, stand_in):
    assert SCRUBBER.scrub(f"About {value}, thanks.") == f"About {stand_in}, thanks."


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (ProtectedValue("addresses", "5 St. John's Drive"), "5 Saint John's Dr", of("5 St John's Drive")),
        (ProtectedValue("addresses", "5 St. John's Drive"), "St Johns Drive", of("St John's Drive").replace("'", "")),
        (ProtectedValue("names", "Pieter van der Berg"), "Vanderberg", of("Van der berg").replace(" ", "")),
        (ProtectedValue("names", "Ann O'Dwyer"), "Ms ODwyer", "Ms " + of("O'Dwyer").replace("'", "")),
        (ProtectedValue("cards", "4111111111111111"), "ending in 1111", "ending in " + of("4111111111111111")[-4:]),
        (ProtectedValue("names", "Jo Mueller Muller"), "Muller", of("Muller")),
    ],
)
def test_a_part_or_another_spelling_gets_its_share_of_the_stand_in(value, text, expected):
    assert Scrubber(StandIns(b"key"), People([value]), Detector((), ())).scrub(text, [value]) == expected


def test_neighbours_each_find_the_postcode_of_their_own_record(customers):
    addresses = ["4 Elm Road, LS6 2AB", "6 Elm Road, LS6 2AB"]
    customers.write("customers.csv", 'account,address\n001,"{}"\n002,"{}"\n'.format(*addresses))
    customers.set({"protect": {"pseudonymise": ["customers.address"]}})
    found = messages(customers.edit("cases.csv", "Refund please", "LS6 2AB").edit("cases.csv", "One more", "LS6 2AB"))
    stand_ins = StandIns(read_key(customers.study.load()))
    assert found["C1"] == stand_ins.of(addresses[0])[-7:]
    assert found["C5"] == stand_ins.of(addresses[1])[-7:]


def test_a_birth_date_moves_by_a_year_at_most():
    assert 0 < abs((BORN - date(1984, 6, 3)).days) <= 365


def test_a_birth_date_that_no_column_has_stays_a_date():
    scrubber = Scrubber(StandIns(b"key"), People([]), Detector(["birth dates"], ()))
    assert scrubber.scrub("She was born on 03/06/1984.") == f"She was born on {BORN:%d/%m/%Y}."


def test_a_stand_in_of_another_length_leaves_json_valid():
    cell = json.dumps(["Zoë Mueller, 3 June 1984"])
    assert json.loads(SCRUBBER.scrub(cell, OWN)) == [f"{of('Zoë Müller')}, {BORN.day} {BORN:%B %Y}"]


def test_a_postcode_that_is_a_json_number_gets_no_leading_zero():
    addresses = (f"{number} Elm Road, 90210" for number in range(1, 200))
    own = [ProtectedValue("addresses", next(address for address in addresses if of(address)[-5] == "0"))]
    scrubbed = Scrubber(StandIns(b"key"), People(own), Detector((), ())).scrub('{"zip": 90210}', own)
    assert json.loads(scrubbed) == {"zip": int(of(own[0].text)[-5:])}


@pytest.mark.parametrize("text", ["order 2025-000123", "See 2025-000123.", "Invoice no. 48211907"])
def test_an_orders_number_is_no_phone_or_account(text):
    scrubber = Scrubber(StandIns(b"key"), People([]), Detector(["phones", "accounts"], ["GB"]))
    assert scrubber.scrub(text) == text


@pytest.mark.parametrize(
    "text", ["Price is wrong. Will you look?", "I paid in May.", "It opened on 14/09/2001.", "A price will rise."]
)
def test_a_strangers_common_name_or_birthday_is_left_alone(text):
    assert SCRUBBER.scrub(text, OWN) == text


def test_a_strangers_birth_date_is_replaced_where_the_text_calls_it_one():
    assert "14/09/2001" not in SCRUBBER.scrub("She was born on 14/09/2001.", OWN)


def test_json_stays_valid_and_its_escapes_hide_no_name():
    cell = json.dumps([{"text": "Regards,\nZoë\tMüller", "read": True}])
    assert json.loads(SCRUBBER.scrub(cell, OWN)) == [{"text": "Regards,\n" + of("Zoë\tMüller"), "read": True}]


@pytest.mark.parametrize(
    "text", ["a87ff679a2f3e71d91812345678b122c", "12345678-1234-4abc-8def-123456789012", "ORD-20481234"]
)
def test_an_id_is_no_account_number(text):
    assert list(patterns.find("accounts", text, ["GB"])) == []


def test_a_text_belongs_to_the_customer_that_its_case_is_linked_to(customers):
    text = "Price here. Since 3 June 1984"
    found = messages(customers.edit("cases.csv", "Refund please", text).edit("cases.csv", "One more", text))
    assert "Price" not in found["C1"]
    assert "3 June 1984" not in found["C1"]
    assert found["C5"] == text


def test_a_dropped_category_or_amount_garbles_no_text(customers):
    text = "Female staff took 45000 from me"
    assert messages(customers.edit("cases.csv", "Refund please", text))["C1"] == text


def test_an_error_quotes_no_cell_of_a_study_with_protect(customers):
    with pytest.raises(InputError) as refusal:
        messages(customers.edit("cases.csv", "2025-03-06 09:00", "Odalys Price"))
    assert "Odalys" not in str(refusal.value)


def test_a_study_that_asks_for_anyones_names_is_refused_without_the_extra(customers, monkeypatch):
    monkeypatch.setattr(prose, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"casereplay\[privacy\]"):
        messages(customers.set({"protect.in_text": ["names"]}))


@pytest.mark.slow
@pytest.mark.skipif(not prose.is_installed(), reason="The extra `privacy` is not installed.")
def test_names_in_text_hides_anyone_and_what_else_would_tell_who_they_are(customers):
    values = ["Harriet Molyneux", "41 Quarry Lane", "9th May 1950", "AB 12 34 56 C"]
    text = "Please pay {} of {} who was born {} and has NI {}".format(*values)
    message = messages(customers.edit("cases.csv", "Refund please", text).set({"protect.in_text": ["names"]}))["C1"]
    assert [value for value in values if value in message] == []


@pytest.mark.slow
def test_an_imported_incident_is_protected_before_it_is_stored(customers, tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "get_account", "arguments": '{"account": "001"}'}}
    result = {"account": "001", "surname": "Price", "sex": "Female", "joint": {"surname": "Newcombe"}}
    trace = [
        {"role": "user", "content": "It is odalys, as on 3 June 1984. Newcombe is on it too."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
        {"role": "assistant", "content": "Thank you, Mrs Price."},
    ]
    (tmp_path / "trace.json").write_text(json.dumps({"messages": trace}))
    incident.import_trace(customers.study, tmp_path / "trace.json", ticket="T-1")
    kept = b"\n".join(stored(customers)).decode(errors="replace")
    assert "Thank you, Mrs " in kept
    assert [value for value in ("odalys", "Price", " 3 June 1984", "Female", "Newcombe") if value in kept] == []


@pytest.mark.slow
def test_an_explanation_quotes_no_value_from_a_row_that_was_left_out(customers):
    customers.write("calls.csv", "account,at,said\n001,2026-01-01,Spoke to odalys price\n")
    table = {"source": "calls.csv", "history": {"shape": "events", "at": "at"}, "link": {"account": "case.account"}}
    [left_out] = casereplay.explain(customers.set({"tables.rang": table}).study, "C1").explanation["rang"].left_out
    assert left_out.row["said"].startswith("Spoke to ")
    assert "price" not in left_out.row["said"]


@pytest.mark.parametrize(
    "number", ["020 7946 0456", "07700 900461", "01 99 00 12 34", "(415) 555-0132", "415-555-0132"]
)
def test_a_national_phone_number_is_replaced_where_the_zone_names_no_country(number):
    scrubber = Scrubber(StandIns(b"key"), People([]), Detector(["phones"], []))
    assert number not in scrubber.scrub(f"Ring me on {number}.")


@pytest.mark.parametrize("text", ["At 01-02-2025 10:30.", "On 01 02 2025.", "Order 0123456789.", "ORD-012-3456-7890"])
def test_dates_and_ids_are_no_national_phone_numbers(text):
    scrubber = Scrubber(StandIns(b"key"), People([]), Detector(["phones"], []))
    assert scrubber.scrub(text) == text
