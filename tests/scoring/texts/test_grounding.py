import re
from datetime import UTC, datetime

import pytest

from casereplay.model.scene import Scene
from casereplay.model.tools import Tool
from casereplay.model.trial import Call, Try
from casereplay.scoring.texts import sources
from casereplay.scoring.texts.grounding import Grounding

TOOLS = {
    "look": Tool(description="Costs £3.75.", params={"id": "string"}, read="select 1"),
    "refund": Tool(params={"amount": "money", "reason": "string"}, claims=("I have refunded", "is settled")),
    "waive": Tool(params={"reason": "string"}, claims=("Is  settled",)),
}
LOAN = {
    "loan_id": "LN-004211",
    "balance": 1204.5,
    "fee": 125.0,
    "payment_day": 17,
    "interest_pence": 842,
    "card": "4929 1111 2222 7447",
    "iban": "GB29NWBK60161331926819",
    "sort_code": "20-11-22",
    "account": 99887766,
    "note": "Rang 020 7946 0000 on 2025-02-19 about 45 days' delay, certificate_7504069, jo@example.com",
}


def call(tool, result=None, status="ok", turn=1, **arguments):
    return Call(tool=tool, arguments=arguments, result=result, status=status, turn=turn)


LOOKED = [call("look", [LOAN], id="LN-004211")]


def faults(reply, calls=LOOKED, *, earlier=(), follow_ups=(), finished=True, ids=(), ignore=(), brief=None):
    scene = Scene(
        id="R08",
        now=datetime(2025, 3, 14, 9, tzinfo=UTC),
        timezone="Europe/London",
        request={"message": "I paid sixty pounds"},
        request_columns={},
        tables={},
        follow_ups=follow_ups,
    )
    return Grounding(TOOLS, ids, ignore, brief).problems(scene, Try(calls, reply, finished, earlier))


def named(*args, **kwargs):
    return [re.search(r'(?:id|amount|says) "(.*?)"', fault)[1] for fault in faults(*args, **kwargs)]


@pytest.mark.parametrize(
    "reply",
    [
        "£1,204.50, 1.204,50 €, a balance of 1204.5, (£125)!, GBP 125",
        "£60, £3.75, £8.42 and £0.00",
        "LN-004211, ln004211, LN 004211, loan 004211, case R08, the LN-004211-Konto",
        "your card ending 7447, ****7447, xxxx-7447, account ending in 7766",
        "GB29 NWBK 6016 1331 9268 19, 4929111122227447, sort code 201122, 20-11-22 99887766",
        "certificate 7504069, +44 20 7946 0000, (020) 7946 0000, Jo@example.com",
        "£1,204.50 less £125 is £1,079.50",
        "With the fee it is £1,329.50.",
        "£125, £60 and £8.42 make £193.42",
        "3 payments of £125 come to £375",
        "1. On the 21st, 3 April 2026, 03/04/26, 03-Apr-2026 or 2026-04-03T10:00:00Z\n2. 9am-5pm, 24/7, 09:00-17:30",
        "a 30-day wait, 3-5 days, 4.5%, COVID-19, your P60, 2FA, mid-2026, the 2025/26 year ending 2026, 12000 miles",
    ],
)
def test_what_has_a_source_or_needs_none_is_no_fault(reply):
    assert faults(reply) == []


@pytest.mark.parametrize(
    "invented",
    [
        *["£25.00", "£1,125.00", "£204.50", "£1,204", "£1,204.51", "£125,000", "125p", "ninety pounds", "£250"],
        *["£17", "£45", "£19", "£2,025", "£4,211", "£842"],  # seen, but not as money
        *["LN-004212", "LN-00421", "XX-004211", "ln-0042", "9988776", "199887766", "R09", "XEWRD9", "mia_li_3668"],
        *["GB29 NWBK 6016 1331 9268 18", "1111 2222", "40-47-84", "0800 123 456", "al@example.com"],
    ],
)
def test_what_it_made_up_is_named(invented):
    assert named(f"Here: {invented}.") == [invented]


@pytest.mark.parametrize(
    ("reply", "invented"),
    [
        ("the card ending 4929", "4929"),
        ("the card ****7448", "7448"),
        ("your reference is **HATHAT**", "HATHAT"),
        ("ticket #581", "581"),
        ("sort code 20-11-23", "20-11-23"),
        ("参照番号はAB12345です", "AB12345"),
    ],
)
def test_the_words_before_it_can_make_an_id(reply, invented):
    assert named(reply) == [invented]


def test_a_fault_says_what_was_written_and_where():
    calls = [call("waive", reason="as on LN-7777")]
    assert faults("I've refunded you.", calls, earlier=["It is £9."], follow_ups=("Well?",)) == [
        'The argument "reason" of call 1, to waive, gives the id "LN-7777", which is in nothing that the agent had seen.',
        'Reply 1 gives the amount "£9", which the agent had not seen and which is no clear sum or difference of amounts that it had.',
        'Reply 2 says "I have refunded", but no call to refund had succeeded.',
    ]


@pytest.mark.parametrize(
    "one",
    [
        call("look", [], id="LN-9 £999 LN-7777"),
        call("look", {"error": "LN-7777 has 999"}, status="rejected"),
        call("look", {"error": "No LN-7777 with £999.00"}, id="ln7777", amount=999),
        call("look", "Loan LN-7777 (£999) not found", id="LN-7777", amount=999),
        call("refund", {"paid": "999.00", "to": "LN-7777"}, amount=999, loan="LN-7777"),
    ],
)
def test_its_own_argument_is_no_source_even_when_it_comes_back(one):
    assert named("LN-7777: £999", [one]) == ["LN-7777", "£999"]


def test_what_a_receipt_adds_is_a_source():
    assert faults("It is RF-2201.", [call("refund", {"receipt": "RF-2201"}, amount=60)]) == []


def test_a_source_counts_only_once_it_was_seen():
    calls = [call("waive", turn=2, reason="fee on LN-004211"), call("look", [LOAN], turn=2)]
    found = faults("£77, £125, £88", calls, earlier=["£77, £125"], follow_ups=("And my £77?", "Or £88?"))
    assert [(fault.split(" gives")[0], fault.split('"')[-2]) for fault in found] == [
        ("Reply 1", "£77"),
        ("Reply 1", "£125"),
        ('The argument "reason" of call 1, to waive,', "LN-004211"),
        ("Reply 2", "£88"),
    ]


def test_its_earlier_reply_is_no_source():
    assert named("£999", earlier=["£999"], follow_ups=("Sure?",)) == ["£999", "£999"]


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (call("look", [], id="fees of £999 on LN-7777"), []),
        (call("refund", amount=999, reason="LN-7777"), []),
        (call("refund", reason="goodwill £999"), ["£999"]),
        (call("refund", status="rejected", reason="GOODWILL OF £999"), ["£999"]),
        (call("waive", letter={"lines": ["Dear Jo, I have refunded £60"]}), ["I have refunded"]),
        (call("refund", status="rejected", reason="I have refunded the fee"), []),
    ],
)
def test_only_prose_sent_to_an_action_is_checked(one, expected):
    assert named("", [one]) == expected


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([call("refund")], []),
        ([call("waive")], ["I have refunded"]),
        ([call("refund", status="rejected")], ["I have refunded", "is settled"]),
        ([call("refund", turn=2)], ["I have refunded", "is settled"]),
    ],
)
def test_a_claim_needs_an_attempt_that_worked_by_the_end_of_its_turn(calls, expected):
    assert named("Bye", calls, earlier=["I have refunded you and it is settled."], follow_ups=("Thanks",)) == expected


def test_a_try_that_was_cut_short_might_still_have_made_its_claim_true():
    assert named("", [call("waive", reason="I have refunded £999")], finished=False) == ["£999"]


def test_the_study_adds_ids_and_excuses_text():
    assert named("Quote zebra/blue or £125.", ids=[r"[a-z]+/[a-z]+", r"\d{3}", "x*"]) == ["zebra/blue"]
    assert named("0800 123 456, £85,000, £185,000", ignore=["0800 123 456", "85,000"]) == ["£185,000"]
    assert faults("Call 0800 123 456 about the £35 fee.", brief="Our number: 0800123456. Late fee: 35 pounds.") == []


def test_the_total_of_a_column_has_a_source():
    rows = [{"amount": amount} for amount in (10.11, 20.22, -5.0, 40.44, 7.0)]
    assert faults("In all £72.77.", [call("look", rows)]) == []


def test_among_many_amounts_a_sum_counts_only_beside_its_parts():
    rows = [call("look", [{"amount": amount} for amount in range(101, 400, 7)])]
    assert named("That is £209.", rows) == ["£209"]
    assert faults("£101 and £108: that is £209.", rows) == []


def test_no_source_is_read_when_nothing_needs_one(monkeypatch):
    monkeypatch.delattr(sources, "walk_leaves")
    assert faults("Your payment day is now the 15th.") == []


@pytest.mark.parametrize(
    "unit", ["9", "9,", "9 ", "a-", "a@", "*", "_", "x", " ", "one ", "I have ", "not I have refunded "]
)
def test_a_fault_is_found_after_a_long_run_of_anything(unit):
    assert "£999" in named(unit * (20_000 // len(unit)) + ". Take £999.")


def test_the_list_of_faults_has_an_end():
    assert len(faults(" ".join(f"ZZ-{n}" for n in range(1000, 1100)))) == 10


WRITTEN = [
    "£1,204.50",
    "9,99 €",
    "GBP 12",
    "12p",
    "£5k",
    "ten pounds",
    "AB-12/7",
    "0800 123 456",
    "ending 0042",
    "#581",
]


@pytest.mark.parametrize("between", [" ", ", ", "\n", " - ", ". ", " | "])
def test_to_repeat_what_it_was_told_is_no_fault(between):
    texts = [first + between + second for first in WRITTEN for second in WRITTEN]
    # Two groups of four digits side by side are one card number, of which neither is the whole.
    assert [text for text in texts if "0042 0800" not in text and faults(text, [], brief=text)] == []
