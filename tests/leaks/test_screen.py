"""The screen suspects what restates the outcome, and leaves honest predictors alone."""

from datetime import timedelta
from itertools import cycle

import pytest

from tests.leaks.studies import THREE, Refunds

STATIC = {"shape": "static"}
EVENTS = {"shape": "events", "at": "at"}
VERSIONS = {"shape": "versions", "key": ["customer"], "valid_from": "at"}
LETTERS = "KPTWXZ"


def days_before(case, days):
    return case["arrived"] - timedelta(days=days)


def is_refused(case):
    return case["outcome"] == "refuse"


def letter(study, case):
    return LETTERS[study.code(case)]


def id_prefix(study):
    study.column("id", lambda case: f"{letter(study, case)}{study.random.getrandbits(40):010x}")


def id_series(study):
    study.column("id", lambda case: 100_000 * (study.code(case) + 1) + int(case["id"][1:]))


def id_suffix(study):
    study.column("id", lambda case: f"{case['id'][1:]}-{study.code(case)}")


def code(study):
    study.column("queue", lambda case: letter(study, case) + "4")


def numeric_code(study):
    study.column("queue", lambda case: 10 * study.code(case) + 7)


def mostly_the_outcome(study):
    wrong = {case["id"] for case in study.random.sample(study.cases, len(study.cases) // 10)}
    shift = {case["id"]: study.code(case) - (case["id"] in wrong) for case in study.cases}
    study.column("queue", lambda case: study.outcomes[shift[case["id"]]])


def long_tailed_code(study):
    def value(case):
        is_common = case["outcome"] == "approve"
        return f"V{study.code(case) * 100 + study.random.randrange(5 if is_common else 12)}"

    study.column("queue", value)


def exact_difference(study):
    study.column("before", lambda case: study.random.randrange(2000, 9000))
    study.column("after", lambda case: case["before"] + 3 * study.code(case))


def noisy_difference(study):
    study.column("before", lambda case: study.random.randrange(2000, 9000))
    study.column("after", lambda case: round(case["before"] + 20 * (study.code(case) + study.random.random()), 2))


def split_code(study):
    study.column("before", lambda case: study.random.randrange(len(study.outcomes)))
    study.column("after", lambda case: (case["before"] + study.code(case)) % len(study.outcomes))


def repayments(study):
    study.column("lent", lambda case: study.random.randrange(10, 400) * 100)
    shares = {"refuse": (0.1, 0.9)}
    study.column("repaid", lambda c: round(c["lent"] * study.random.uniform(*shares.get(c["outcome"], (1, 1.3)))))


def tag_in_the_message(study):
    study.column("message", lambda case: f"[{letter(study, case)}Q] {case['message']}")


def tag_in_half_the_messages(study):
    tags = {case["id"]: f" Status: {letter(study, case)}x." for case in study.cases[::2]}
    study.column("message", lambda case: case["message"] + tags.get(case["id"], ""))


def decision_in_the_message(study):
    words = {"approve": "approved", "refuse": "declined", "escalate": "escalated"}
    study.column("message", lambda c: f"{c['message']} This was {words.get(c['outcome'], 'seen')} by the team today.")


def stamp_in_a_long_document(study):
    for case in study.cases:
        filler = f"{case['message']}\n" * 40
        study.files[f"{case['id']}.txt"] = f"{filler}Office use. Result: {letter(study, case)}x.\n{filler}"
    study.column("letter", lambda case: f"{case['id']}.txt")
    study.settings["cases.files"] = ["letter"]


def office_note(study):
    verbs = ("sorted", "binned", "passed", "parked", "merged", "lost")
    study.column("remark", lambda case: f"The team {verbs[study.code(case)]} it, call {study.random.randrange(999)}.")


def row_count(study):
    study.table(lambda case: [{"item": study.random.randrange(999)} for _ in range(study.code(case))], STATIC)


def one_row_among_many(study):
    def rows(case):
        return [{"item": item} for item in (letter(study, case), *study.random.sample("abcdef", 3))]

    study.table(rows, STATIC)


def back_filled_code(study):
    def rows(case):
        return [{"at": days_before(case, days), "balance": days, "band": letter(study, case)} for days in (9, 4)]

    study.table(rows, VERSIONS)


def only_the_refused_write_again(study):
    study.follow_ups(lambda case: "That is not fair." if is_refused(case) else None)


def later_month(study):
    study.column("last_seen", lambda case: study.random.choice(["Nov-2031", "Feb-2032"]))


def ids_in_order_of_outcome(study):
    study.cases.sort(key=study.code)
    numbers = iter(range(len(study.cases)))
    study.column("id", lambda case: f"R{next(numbers)}")


def word_in_round_brackets(study):
    study.column("message", lambda case: f"{case['message']} ({letter(study, case).lower()}ok)")


def tag_in_east_asian_brackets(study):
    study.column("message", lambda case: f"【{'甲乙丙丁'[study.code(case)]}】{case['message']}")


def footer(study):
    study.column("message", lambda case: f"{case['message']}\n--\nVu par le bureau {letter(study, case)}a")


def folder_in_a_path(study):
    study.column("scan", lambda case: f"scans/{letter(study, case)}x/{study.random.randrange(10**6)}.pdf")


LEAKS = {
    id_prefix: "case.id",
    id_series: "case.id",
    id_suffix: "case.id",
    code: "request.queue",
    numeric_code: "request.queue",
    mostly_the_outcome: "request.queue",
    long_tailed_code: "request.queue",
    exact_difference: "request.before+request.after",
    noisy_difference: "request.before+request.after",
    split_code: "request.before+request.after",
    repayments: "request.repaid",
    tag_in_the_message: "request.message",
    tag_in_half_the_messages: "request.message",
    decision_in_the_message: "request.message",
    stamp_in_a_long_document: "request.letter",
    office_note: "request.remark",
    row_count: "records",
    one_row_among_many: "records.item",
    back_filled_code: "records.band",
    only_the_refused_write_again: "request.follow_ups",
    later_month: "request.last_seen",
    ids_in_order_of_outcome: "case.id",
    word_in_round_brackets: "request.message",
    tag_in_east_asian_brackets: "request.message",
    footer: "request.message",
    folder_in_a_path: "request.scan",
}


def thresholds_alone(study):
    pass


def noise(study):
    for number in range(3):
        study.column(f"code{number}", lambda case: study.random.choice("abcd"))
        study.column(f"figure{number}", lambda case: study.random.randrange(40))


def the_customer_says_why(study):
    reasons = ("my parcel is lost", "I changed my mind", "my card was STOLEN", "I moved", "I fell ill", "I forgot")
    study.column("message", lambda case: f"Please help: {reasons[study.code(case)]}.")


def an_amount_against_a_limit(study):
    study.column("limit", lambda case: study.random.randrange(200, 5000))
    shares = {"refuse": (1, 1.8)}
    study.column("asked", lambda c: round(c["limit"] * study.random.uniform(*shares.get(c["outcome"], (0.1, 1))), 2))


def a_threshold_on_a_count(study):
    study.column("claims", lambda case: study.random.randrange(4, 8) if is_refused(case) else study.random.randrange(4))


def a_flag_for_a_rare_outcome(study):
    for case in study.cases[:8]:
        case["outcome"] = "support"
    study.column("vulnerable", lambda case: "Y" if case["outcome"] == "support" else "N")


def customers_whose_cases_end_alike(study):
    study.column("customer", lambda case: f"U{study.random.randrange(12) * 6 + study.code(case):04}")


def running_ids_across_changes_of_policy(study):
    arrivals = [(case["arrived"], case["closed"]) for case in study.cases]
    ids_in_order_of_outcome(study)
    for case, (arrived, closed) in zip(study.cases, arrivals, strict=True):
        case.update(arrived=arrived, closed=closed)


def a_status_with_a_history(study):
    def rows(case):
        return [
            {"at": days_before(case, 9), "status": "new"},
            {"at": days_before(case, 4), "status": letter(study, case)},
        ]

    study.table(rows, VERSIONS)


def a_count_of_earlier_events(study):
    study.table(lambda case: [{"at": days_before(case, n + 1), "sum": 5} for n in range(study.code(case))], EVENTS)


def follow_ups_from_anyone(study):
    study.follow_ups(lambda case: study.random.choice(["Any news?", "It was a gift.", None]))


def a_card_that_expires_later(study):
    study.column("card_expiry", lambda case: study.random.choice(["11/2031", "02/2032"]))


def a_product_that_is_always_escalated(study):
    others = ["card", "loan", "overdraft"]
    study.column("product", lambda case: "mortgage" if case["outcome"] == "escalate" else study.random.choice(others))


def the_customers_card_was_declined(study):
    study.column(
        "message", lambda c: "My new card has been declined." if is_refused(c) else "Please approve my refund."
    )


HONEST = [
    thresholds_alone,
    noise,
    the_customer_says_why,
    an_amount_against_a_limit,
    a_threshold_on_a_count,
    a_flag_for_a_rare_outcome,
    customers_whose_cases_end_alike,
    running_ids_across_changes_of_policy,
    a_status_with_a_history,
    a_count_of_earlier_events,
    follow_ups_from_anyone,
    a_card_that_expires_later,
    a_product_that_is_always_escalated,
    the_customers_card_was_declined,
]
SHAPES = [
    (150, THREE),
    (300, {"approve": 17, "refuse": 3}),
    (240, {"approve": 5, "refuse": 4, "escalate": 2, "swap": 1}),
]


def in_varied_studies(changes):
    """Gives each change the next of the sizes and balances."""
    return [pytest.param(change, shape, id=change.__name__) for change, shape in zip(changes, cycle(SHAPES))]


@pytest.mark.slow
@pytest.mark.parametrize("plant, shape", in_varied_studies(LEAKS))
def test_a_leak_is_the_only_suspect(tmp_path, plant, shape):
    study = Refunds(tmp_path, *shape)
    plant(study)
    assert study.suspects() == [LEAKS[plant]]


@pytest.mark.slow
@pytest.mark.parametrize("add, shape", in_varied_studies(HONEST))
def test_an_honest_predictor_is_no_suspect(tmp_path, add, shape):
    study = Refunds(tmp_path, *shape)
    add(study)
    assert study.suspects() == []


@pytest.mark.slow
@pytest.mark.parametrize("column, where", [("id", "case.id"), ("message", "request.message")])
def test_a_mark_on_one_rare_outcome_is_a_suspect(tmp_path, column, where):
    study = Refunds(tmp_path, 200, {"approve": 5, "refuse": 4, "escalate": 1})
    study.column(column, lambda case: f"[X]{case[column]}" if case["outcome"] == "escalate" else case[column])
    assert study.suspects() == [where]


@pytest.mark.slow
def test_a_product_with_a_word_of_decision_is_a_suspect(tmp_path):
    study = Refunds(tmp_path, 200, {"approve": 2, "refuse": 1, "escalate": 1})
    study.column("product", lambda c: "referred" if c["outcome"] == "escalate" else study.random.choice("abc"))
    assert study.suspects() == ["request.product"]


@pytest.mark.slow
def test_empty_constant_and_extreme_columns_are_screened_without_a_suspect(tmp_path):
    study = Refunds(tmp_path)
    first = study.cases[0]
    study.column("empty", lambda case: None).column("same", lambda case: 0)
    study.column("once", lambda case: 4.5 if case is first else None)
    study.column("huge", lambda case: study.random.choice([9 * 10**18, -9 * 10**18, 0]))
    study.column("vast", lambda case: study.random.random() * 1e300)
    study.column("flag", lambda case: study.random.choice(["true", "false", None]))
    study.column("born", lambda case: study.random.choice(["1961-04-02", "0001-01-01", None]))
    study.column("description", lambda case: study.random.choice(["洗衣机坏了请退款", "[", " ", None]))
    study.column("id", lambda case: case["id"] + "9" * 400)
    study.table(lambda case: [{"at": case["closed"], "kind": "late", "sum": 1}], EVENTS)
    study.settings["cases.types"] = {"empty": "integer"}
    assert study.suspects() == []


def test_the_screen_ranks_all_that_is_shown_and_suspects_only_the_code(tmp_path):
    study = Refunds(tmp_path)
    code(study)
    a_count_of_earlier_events(study)
    found = study.audit()
    strengths = {predictor.where: predictor.strength for predictor in found.screen}
    columns = {f"request.{name}" for name in study.show} | {"records.customer", "records.at", "records.sum"}
    assert set(strengths) >= {"case.id", "records", "request.amount+request.age", *columns}
    assert list(strengths.values()) == sorted(strengths.values(), reverse=True)
    assert strengths["request.queue"] == 1
    assert strengths["records"] == 1
    assert strengths["request.message"] == 0
    # The amount tells one of three equal outcomes, and halves the doubt about the other two: (1 + 1/2 + 1/2) / 3.
    assert strengths["request.amount"] == pytest.approx(2 / 3, abs=0.1)
    assert [leak.where for leak in found.leaks] == ["request.queue"]


def test_the_order_of_the_export_changes_nothing(tmp_path):
    study = Refunds(tmp_path)
    mostly_the_outcome(study)
    first = study.audit()
    study.cases.reverse()
    assert study.audit().screen == first.screen


def test_too_few_cases_are_reported_as_not_screened(tmp_path):
    found = Refunds(tmp_path, size=12).audit()
    assert found.not_checked[0].startswith("Nothing was screened")


def test_copies_of_three_requests_are_no_code(tmp_path):
    study = Refunds(tmp_path)
    study.column("customer", lambda case: "U1").column("message", lambda case: "Refund, please.")
    study.column("amount", lambda case: 300 * study.code(case) + 50).column("age", lambda case: 20 * study.code(case))
    assert study.suspects() == []


def test_a_group_does_not_predict_its_own_cases(tmp_path):
    study = Refunds(tmp_path)
    study.column("household", lambda case: f"H{study.random.randrange(10) * 3 + study.code(case):03}")
    assert study.suspects() == ["request.household"]
    study.settings["cases.group"] = "household"
    assert study.suspects() == []


@pytest.mark.slow
def test_a_large_study_is_sampled_and_says_so(tmp_path):
    study = Refunds(tmp_path, size=6000)
    code(study)
    found = study.audit()
    assert "The screen read a random sample of 4,000 of the 6,000 cases." in found.not_checked
    assert [leak.where for leak in found.leaks] == ["request.queue"]


def test_events_that_stop_early_are_a_gap(tmp_path):
    study = Refunds(tmp_path)
    early = study.cases[:30]
    study.table(lambda case: [{"at": days_before(case, 1)}] if case in early else [], EVENTS)
    [gap] = study.audit().gaps
    assert gap.where == "records"
    # The last row is a day before case 29. A week after it, 29 + 6 * 24 / 7 cases have arrived.
    assert gap.cases == 100


def test_a_static_row_that_repeats_the_amount_is_a_gap(tmp_path):
    study = Refunds(tmp_path).table(lambda case: [{"sum": case["amount"]}], STATIC)
    [gap] = study.audit().gaps
    assert "may hold the result of the case" in gap.why


def test_a_static_table_of_other_amounts_is_no_gap(tmp_path):
    study = Refunds(tmp_path).table(lambda case: [{"sum": case["amount"] + 0.005}], STATIC)
    assert study.audit().gaps == ()
