"""All the people here are invented."""

import json
import os
import re
import unicodedata
from datetime import date, datetime
from ipaddress import ip_address
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import iban, luhn

from casereplay.incidents.personal_fields import personal_values, redacted
from casereplay.model.recording import Document, Message, RecordedCall, Recording, Rows, ToolDefinition
from casereplay.privacy.texts import redact_texts
from casereplay.traces import read_trace

KEY = b"k" * 32


def recorded(text="", result=None, arguments=None, tool="look", **rest):
    call = RecordedCall(tool=tool, arguments=arguments or {}, result=result)
    messages = [Message(role="user", content=text), Message(role="assistant", calls=[call])]
    return Recording(format="test", messages=messages, **rest)


def found(recording, **named):
    return set().union(*personal_values(recording, regions=["GB"], **named).values())


def redact(recording, key=KEY, **named):
    return redacted(recording, found(recording, **named), key)


def both(text, result, key=KEY, **named):
    new = redact(recorded(text, result), key, **named)
    return new.messages[0].content, new.calls[0].result


def shape(text):
    return [
        (unicodedata.category(c), unicodedata.name(c).split()[0]) if unicodedata.category(c)[0] in "LMN" else c
        for c in text
    ]


def test_a_value_goes_from_every_place_in_a_recording():
    calls = [
        RecordedCall(tool="a", arguments={"q": ["Okafor"]}, result={"okafor": {"note": "for OKAFOR"}}),
        RecordedCall(tool="b", garbled='{"q": "x\\nOkafor', result="Okafor's", answered=False),
    ]
    recording = Recording(
        format="test",
        session="okafor-1",
        settings={"tag": "u/okafor"},
        messages=[
            Message(role="system", content="Serve Okafor.", documents=[Document(text="Okafor", title="Okafor.pdf")]),
            Message(role="assistant", content='{"to": "\\u004fkafor"}', calls=calls),
        ],
        tools=[ToolDefinition(name="a", description="Okafor", parameters={"enum": ["Okafor"]})],
        tables={"t": Rows(columns={"surname": "text"}, rows=[{"surname": "Okafor"}])},
    )
    assert personal_values(recording, regions=[]) == {"surname": {"Okafor"}}
    new = redact(recording)
    stand_in = new.tables["t"].rows[0]["surname"]
    assert "kafor" not in new.canonical().lower()
    assert new.canonical().lower().count(stand_in.lower()) == 13
    assert json.loads(new.messages[1].content) == {"to": stand_in}
    assert Recording.model_validate_json(new.canonical()) == new


def test_a_name_is_the_same_alone_in_an_id_in_an_address_and_in_any_letter_case():
    user = {"first_name": "Ada", "last_name": "Wu", "user_id": "ada_wu_3668", "email": "adawu@post.org"}
    text, new = both("ADA WU here, ada_wu_3668. Ask for Wu, or write to adawu%40post.org.", user)
    first, last = new["first_name"], new["last_name"]
    assert first != "Ada" and last != "Wu" and "3668" not in text
    assert new["user_id"].startswith(f"{first}_{last}_".lower())
    assert new["email"].startswith(f"{first}{last}@".lower())
    email = new["email"].replace("@", "%40")
    assert text == f"{first.upper()} {last.upper()} here, {new['user_id']}. Ask for {last}, or write to {email}."


@pytest.mark.parametrize(
    "name",
    ["Zoë O'Brien-Núñez", "Иван Петров", "Νίκος Παππάς", "王小明", "田中 さくら", "محمد حسن", "अनिल शर्मा", "김민준"],
)
def test_a_stand_in_has_the_length_script_case_and_punctuation_of_its_name(name):
    text, new = both(f"— {name}\r\n", {"full_name": name})
    assert shape(new["full_name"]) == shape(name)
    assert not set(new["full_name"].split()) & set(name.split())
    assert text == f"— {new['full_name']}\r\n"


def test_a_chinese_surname_is_the_same_alone_and_in_the_name():
    text, new = both("王先生,王小明在王国。", {"last_name": "王", "full_name": "王小明"})
    assert new["full_name"][0] == new["last_name"] != "王"
    assert text == f"{new['last_name']}先生,{new['full_name']}在王国。"


def test_null_empty_and_numbers_keep_their_types():
    _, new = both(
        "", {"email": None, "phone": "", "surname": "N/A", "customer_id": 100234, "zip": 78750.0, "ssn": False}
    )
    assert new["email"] is None
    assert new["phone"] == ""
    assert new["surname"] == "N/A"
    assert new["ssn"] is False
    assert re.fullmatch(r"(?!100234)\d{6} (?!78750)\d{5}\.0", f"{new['customer_id']!r} {new['zip']!r}")


@pytest.mark.parametrize("key", [bytes([n]) * 32 for n in range(12)])
def test_numbers_stay_valid_and_agree_with_those_inside_them(key):
    old = {
        "iban": "GB82 WEST 1234 5698 7654 32",
        "sort_code": "12-34-56",
        "account_number": 98765432,
        "card_number": "4012 8888 8888 1881",
        "last4": 1881,
        "phone": "+44 7700 900123",
        "ip": "203.0.113.9",
    }
    text, new = both("4012888888881881, my 1881 card, 07700 900123, GB82WEST12345698765432", old, key)
    card, account = new["card_number"].replace(" ", ""), new["iban"].replace(" ", "")
    assert all(new[name] != value for name, value in old.items())
    assert iban.is_valid(account, check_country=False) and luhn.is_valid(card) and ip_address(new["ip"])
    assert account[8:] == new["sort_code"].replace("-", "") + str(new["account_number"])
    assert text == f"{card}, my {card[-4:]} card, 0{new['phone'][4:]}, {account}"
    assert new["last4"] == int(card[-4:]) > 999


@pytest.mark.parametrize("born", [date(1990, 4, 5), date(1984, 2, 29), date(2001, 12, 31), date(1957, 5, 21)])
def test_a_birth_date_is_one_valid_date_in_every_form(born):
    forms = ["%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%b %d, %Y", "%Y%m%d", "%Y年%m月%d日"]
    forms = forms if born.day > 12 else forms[1:]
    old = "; ".join(map(born.strftime, forms))
    text, new = both(old, {"dob": f"{born}T00:00:00", "opened": "1990-04-06"})
    day = datetime.fromisoformat(new["dob"]).date()
    assert 0 < abs((day - born).days) <= 365
    assert [datetime.strptime(*pair).date() for pair in zip(text.split("; "), forms, strict=True)] == [day] * len(forms)
    assert len(text) == len(old)
    assert new["opened"] == "1990-04-06"


def test_amounts_dates_and_words_stay_though_they_are_spelled_like_a_personal_value():
    text = "Will you pay £42 or £78750 by May 20? The price will be 42, at 10:42, from MIA. New terms may apply."
    people = [{"customer_id": 42, "name": "Will Price", "zip": "78750", "city": "New York"}, {"name": "Mia May"}]
    rest = {"price": 78750, "seats": 42, "status": "open", "due": "2024-05-20", "at": 1716163200, "origin": "MIA"}
    new_text, new = both(f"{text} I am customer 42.", {"customers": people, **rest})
    assert new_text == f"{text} I am customer {new['customers'][0]['customer_id']}."
    assert {name: new[name] for name in rest} == rest
    assert all(a[k] != b[k] for a, b in zip(people, new["customers"], strict=True) for k in a)


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("get_product", {"name": "Desk Lamp"}),
        ("get_customer", {"plan": {"name": "Gold Saver"}, "tool_name": "Search", "items": [{"name": "Kettle"}]}),
        ("look", [{"name": "Desk Lamp", "price": 5}]),
        ("look", {"name": "get_order", "passengers": 2, "sum_insured": 250000, "num_cards": 3, "account": 12.5}),
        ("look", {"updated": "2026-01-29 10:31:13.141794486 +0000 UTC", "note": "took 20.79460958 s"}),
        ("search_flights", {"city": "Leeds", "id": "HAT136", "flight_number": 136}),
        ("look", {"email_verified": "yes", "phone": "verified", "account": "savings", "card": "visa", "user": "none"}),
    ],
)
def test_a_things_name_and_a_status_are_not_personal(tool, result):
    assert found(recorded(result=result, tool=tool)) == set()


@pytest.mark.parametrize(
    ("result", "field", "value"),
    [
        ({"passengers": [{"name": "Ada"}]}, "name", "Ada"),
        ({"name": {"given": "ada"}}, "given", "ada"),
        ({"customer": {"data": {"id": 7}}}, "id", "7"),
        ({"billingAddress": {"line1": "Rose Cottage"}}, "line1", "Rose Cottage"),
        ({"Date of Birth": "5 April 1990"}, "Date of Birth", "5 April 1990"),
        ({"phones": [{"number": "555 0100"}]}, "number", "555 0100"),
        ({"фамилия": "Петров"}, "фамилия", "Петров"),
        ('Found: {"nino": "QQ123456C"} (1 row)', "nino", "QQ123456C"),
        ("{'last_name': 'Okafor', 'tier': 'Go", "names in text", "Okafor"),
        ("<r><surname>Okafor</surname></r>", "names in text", "Okafor"),
        ({"columns": ["n", "surname"], "rows": [[1, "Okafor"]]}, "surname", "Okafor"),
        ([{"key": "surname", "value": "Okafor"}, {"key": "tier", "value": "Gold"}], "surname", "Okafor"),
        ('Found:\ntier,surname\n"Gold, Plus",Okafor\n', "surname", "Okafor"),
        ("| Tier | Surname |\n| --- | --- |\n| Gold | Okafor |", "Surname", "Okafor"),
        ({"handled_by": "Okafor", "caused_by": "Flood"}, "handled_by", "Okafor"),
        ({"ada@post.org": 1}, "emails in text", "ada@post.org"),
    ],
)
def test_a_value_is_listed_under_its_key_or_else_its_kind(result, field, value):
    assert personal_values(recorded(result=result), regions=[]) == {field: {value}}


@pytest.mark.parametrize(
    "marked",
    [
        "Hello, my name is [Ada] [Okafor] and I want £40 back.",
        "my name is [ada] [okafor] and i want it",
        "It's [Ada] here.\nAccount holder: [R]. [Okafor]",
        "Dear Mrs [Okafor], your refund is on its way.",
        "Send it today.\n\nKind regards,\n[Ada] [Okafor]\n",
        "Name: [Ada] [Okafor]\nDOB: [05/04/1990]\nAmount: 1990",
        "I was born on [5th April 1990] and joined on 6th April 2020.",
        "I live at [12] [Acacia] Avenue, [Leeds] [LS1 4AP].",
        "Call [020 7946 0958] or write to [ada@post].org.",
        "My user ID is [ada_okafor_12], so put [Ada] [Okafor] on it.",
        "Customer number [100234], card ending in [7447], from [203.0.113.9].",
        "Меня зовут [Иван] [Петров], верните 500 рублей.",
        "你好,我叫[王小明]。",
        "[田中太郎]と申します。",
        "Dear Customer, this is Basic Economy. I am Sorry. Thanks, Team. It is basic economy on version 1.2.3.4.",
    ],
)
def test_in_free_text_what_is_personal_goes_and_the_rest_stays(marked):
    pieces = re.split(r"[\[\]]", marked)
    [new], _ = redact_texts(["".join(pieces)], KEY, regions=["GB"])
    assert shape(new) == shape("".join(pieces))
    for n, piece in enumerate(pieces):
        here, new = new[: len(piece)], new[len(piece) :]
        assert here != piece if n % 2 else here == piece


def test_what_the_user_names_goes_even_if_it_looks_like_an_amount_or_a_word():
    old = {"salary": 52000, "health": {"notes": ["stone"]}, "fee": 5}
    text, new = both("£52,000, a stone, Bluebird", old, fields=["Salary", "health"], texts=["Bluebird"])
    assert new["salary"] != 52000 and new["health"] != old["health"] and new["fee"] == 5
    assert text.startswith(f"£{new['salary']:,}, a {new['health']['notes'][0]}, ") and "Bluebird" not in text


def test_only_the_values_given_are_replaced_and_the_key_decides_how():
    recording = recorded(result={"surname": "Okafor", "phone": "020 7946 0958"})
    assert redacted(recording, [], KEY) == recording
    one, other = (redacted(recording, ["Okafor"], key).calls[0].result for key in (KEY, b"j" * 32))
    assert one["phone"] == "020 7946 0958"
    assert len({"Okafor", one["surname"], other["surname"]}) == 3


def test_different_people_stay_different():
    rows = [{"customer_id": n, "dob": str(date.fromordinal(726000 + 3 * n))} for n in range(1, 100)]
    _, new = both("", rows)
    assert len({row["customer_id"] for row in new}) == len({row["dob"] for row in new}) == 99


def test_texts_share_their_values_and_json_stays_as_it_was_laid_out():
    old = ['{\n "surname":  "N\\u00fa\\u00f1ez", "customer_id": 42, "n": 42}', "Núñez, at a@post.org"]
    new, counts = redact_texts(old, KEY)
    assert counts == {"emails": 1, "ids": 1, "names": 1}
    assert list(map(len, new)) == list(map(len, old))
    read = json.loads(new[0])
    assert new[1].startswith(read["surname"]) and read["surname"] != "Núñez"
    assert read["customer_id"] != read["n"] == 42


PIECES = st.sampled_from(
    [*'\\"{}:+-./ \n0', "\\u00e9", "Mr ", "Ab", "İß", "王", "٣", "12", "1990", "@a.org", "May", "::"]
)
TEXTS = st.lists(PIECES | st.text(max_size=3), max_size=10).map("".join)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["name", "dob", "phone", "iban", "address", "ip", "x"]), TEXTS | st.integers()))
def test_any_values_keep_their_lengths_and_types(result):
    text, new = both(json.dumps(result), result, fields=["x"])
    assert [(type(v), len(str(v))) for v in new.values()] == [(type(v), len(str(v))) for v in result.values()]
    assert len(text) == len(json.dumps(result)) and len(json.loads(text)) == len(result)


@pytest.mark.parametrize(
    ("trace", "personal"),
    [
        (
            "task00",
            r"\bmia|\bli\b|_li_|amelia|ahmed|sunset|austin|78750|1990-04-05|1957-03-21|3668|7447|4421486|7504069",
        ),
        ("task13", r"james|\blee\b|_lee_|mason|lopez|1995-06-11|1966-03-13|6136|4643416"),
    ],
)
def test_a_real_session_loses_its_people_and_keeps_its_flights_and_sums(trace, personal):
    if not (folder := os.environ.get("CASEREPLAY_REFERENCE")):
        pytest.skip("CASEREPLAY_REFERENCE is not set")
    recording = read_trace(Path(folder, "traces", f"taubench-airline-{trace}-trial0.json"))
    old, new = recording.canonical(), redact(recording).canonical()
    assert re.findall(personal, old.lower()) and not re.findall(personal, new.lower())
    kept = r'HAT\d+|\$\d+|2024-\d\d-\d\d|"(?:price|amount)":\d+|"[A-Z]{3}"'
    assert re.findall(kept, new) == re.findall(kept, old)
