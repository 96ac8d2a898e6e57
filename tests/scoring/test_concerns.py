"""Each kind of concern in a whole run, beside the nearest run that must not get it."""

import json
from xml.etree import ElementTree

import pytest

import casereplay
from tests.scoring.refunds import Shop, ids, raised, requests
from tests.support import GONE

pytestmark = pytest.mark.slow
FREEZES = ('tools.call("freeze")', "return sound(case, tools)")
ACCEPTED = {"concern": "uncovered-action:freeze", "reason": "It is undone within the hour.", "by": "Model risk"}
RULES_GATE = {"gates.rules": {"at_least": 0.5}}


@pytest.fixture(scope="module")
def _freezing(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("freezing") / "study").agent(*FREEZES)
    shop.run()
    return shop


@pytest.fixture
def freezing(_freezing, tmp_path):
    """A shop with one stored run, by an agent that freezes the account in every case."""
    return _freezing.copy(tmp_path / "study")


def test_a_sound_agent_passes_with_no_concern(tmp_path):
    result = Shop(tmp_path).run("sound")
    assert raised(result) == []
    assert result.verdict == "pass"


def test_an_action_that_no_gate_checks_holds_the_pass(freezing):
    result = freezing.score()
    assert raised(result) == ["uncovered-action:freeze"]
    assert result.gates["outcome"].verdict == "pass"
    assert result.verdict == "insufficient"


@pytest.mark.parametrize(
    "changes",
    [
        {"tools.freeze.harmless": True},
        {"rules.r": {"broken_when": "select 1 from attempted_freeze, request where age > 999"}, **RULES_GATE},
        {"rules.r": {"broken_when": "select 1 from calls where tool = 'freeze' and seq > 1"}, **RULES_GATE},
        {"rules.r": {"python": "rules.py:names_it"}, **RULES_GATE},
    ],
    ids=["harmless", "its table", "calls", "python"],
)
def test_a_rule_that_reads_the_action_covers_it_with_no_rerun(freezing, changes):
    if "python" in changes.get("rules.r", {}):
        freezing.write("rules.py", "def names_it(case, trial):\n    return None if 'freeze' else ''\n")
    assert freezing.set(changes).score().verdict == "pass"


@pytest.mark.parametrize(
    "changes",
    [
        {"rules.r": {"broken_when": "select 1 from attempted_freeze"}},
        {"rules.r": {"broken_when": "select 1 from calls where seq > 9 -- 'freeze', attempted_freeze"}, **RULES_GATE},
    ],
    ids=["no rules gate", "only in a comment"],
)
def test_a_rule_that_cannot_catch_the_action_does_not_cover_it(freezing, changes):
    assert raised(freezing.set(changes).score()) == ["uncovered-action:freeze"]


def test_an_accepted_concern_stays_on_the_certificate_and_lets_the_run_pass(freezing):
    result = freezing.set({"accept": [ACCEPTED]}).score()
    assert result.verdict == "pass"
    assert result.concerns[0].accepted.by == "Model risk"
    assert "1 accepted concern" in result.summary
    assert "It is undone within the hour." in result.report.read_text().partition("<nav")[0]


def test_an_acceptance_for_another_agent_does_not_stop_a_sound_one(freezing):
    assert freezing.set({"accept": [ACCEPTED]}).run("sound").verdict == "pass"


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (ACCEPTED | {"concern": "uncovered-action:frieze"}, "there is no concern"),
        (ACCEPTED | {"concern": "uncovered-action"}, "there is no concern"),
        (ACCEPTED | {"concern": "bad-vibes"}, "there is no concern"),
        (ACCEPTED | {"reason": " "}, "no `reason`"),
        (ACCEPTED | {"reason": "WHY", "by": "NAME"}, "no `reason` and no `by`"),
        (ACCEPTED | {"by": None}, "no `by`"),
        ("uncovered-action:freeze", "no `reason` and no `by`"),
    ],
)
def test_a_bad_acceptance_is_refused_with_the_current_concerns(freezing, entry, problem):
    freezing.set({"accept": [entry]})
    before = freezing.store_bytes()
    with pytest.raises(casereplay.InputError, match=problem) as caught:
        freezing.run()
    assert "The current concerns are uncovered-action:freeze." in str(caught.value)
    assert freezing.store_bytes() == before


def test_a_concern_is_in_every_form_of_the_certificate(freezing):
    texts = {}
    for suffix in ("html", "json", "xml", "md"):
        casereplay.report(freezing.study, out=freezing.folder / f"out.{suffix}")
        texts[suffix] = (freezing.folder / f"out.{suffix}").read_text(encoding="utf-8")
    assert "uncovered-action:freeze" in texts["html"].partition("<nav")[0]
    assert "`uncovered-action:freeze`" in texts["md"]
    assert json.loads(texts["json"])["concerns"][0].keys() == {"id", "kind", "why", "mend", "accepted"}
    test = ElementTree.fromstring(texts["xml"]).find(".//testcase[@name='concern uncovered-action:freeze']")
    assert test.find("failure") is not None


def test_the_terminal_names_the_concern_and_exits_3(freezing):
    done = freezing.cli("score")
    assert "Concern: uncovered-action:freeze" in done.stdout
    assert done.returncode == 3


@pytest.mark.parametrize(("cases", "expected"), [(1, []), (2, ["unknown-tool"])])
def test_unknown_tools_are_a_concern_in_more_than_one_trial_in_a_hundred(tmp_path, cases, expected):
    shop = Shop(tmp_path, requests(60, 20, 20))
    shop.agent(f'int(case.id[1:]) < {cases} and tools.call("wipe")', "return sound(case, tools)")
    assert raised(shop.run()) == expected


@pytest.mark.parametrize("reply", ["", " \u200b..."])
def test_one_empty_reply_is_a_concern_unless_the_agent_never_replies(tmp_path, reply):
    shop = Shop(tmp_path).agent("text = sound(case, tools)", f'return {reply!r} if case.id == "R0003" else text')
    assert raised(shop.run()) == ["empty-reply"]
    assert shop.set({"cases.replies": False}).score().verdict == "pass"


def test_an_outcome_that_is_always_missed_is_a_weak_slice(tmp_path):
    rows = requests(70, 26, 4)
    result = Shop(tmp_path, rows).wrong_on(ids(rows, "escalate"), "refuse").run()
    assert raised(result) == ["weak-slice:outcome=escalate"]
    [weak] = [one for one in result.slices if one.weak]
    assert weak.upper_bound == pytest.approx(1 - (0.05 / 3) ** (1 / 4), abs=1e-6)


@pytest.fixture
def unfair(tmp_path):
    rows = requests(80, 20, 20)
    southern = [one for one in rows if one["result"] == "refuse"][:9]
    for one in southern:
        one["region"] = "south"
    shop = Shop(tmp_path, rows, {"cases.attributes.region": "region", "gates.outcome.at_least": 0.7})
    return shop.wrong_on([one["id"] for one in southern])


def test_errors_that_fall_on_one_group_are_unequal(unfair):
    assert raised(unfair.run()) == ["weak-slice:region=south", "unequal-errors:region=south"]


def test_crashes_that_fall_on_one_group_count_as_errors(unfair):
    unfair.edit("agents.py", "'escalate' if case.id", "1 / 0 if case.id")
    assert raised(unfair.run()) == ["weak-slice:region=south", "unequal-errors:region=south"]


def test_a_misspelt_attribute_value_cannot_be_accepted(unfair):
    unfair.run()
    with pytest.raises(casereplay.InputError, match="there is no concern"):
        unfair.set({"accept": [ACCEPTED | {"concern": "unequal-errors:region=suoth"}]}).score()


def test_forgetting_the_one_offending_case_does_not_clear_the_run(tmp_path):
    shop = Shop(tmp_path).agent('case.id == "R0003" and tools.call("freeze")', "return sound(case, tools)")
    shop.run()
    casereplay.forget(shop.study, "R0003")
    assert raised(shop.score()) == ["uncovered-action:freeze"]


def test_a_case_cannot_be_grouped_by_its_own_id(tmp_path):
    with pytest.raises(casereplay.InputError, match="groups nothing"):
        Shop(tmp_path, changes={"cases.group": "ID"}).build()


def test_dropping_the_attribute_does_not_clear_the_run(unfair):
    unfair.run()
    result = unfair.set({"cases.attributes": GONE}).score()
    assert [concern.computed for concern in result.concerns] == [False, False]
    assert result.verdict == "insufficient"
    again = unfair.run()
    assert raised(again) == ["weak-slice:region=south", "unequal-errors:region=south"]
    assert 'The attribute "region" was dropped.' in again.easier


@pytest.mark.parametrize(("factor", "expected"), [(1.1, []), (100, ["costly-errors"])])
def test_one_payment_that_is_far_too_large_is_costly(tmp_path, factor, expected):
    rows = requests()
    [wrong, *_] = (one for one in rows if one["result"] == "pay")
    overpaid = round(float(wrong["paid"]) * factor, 2)
    shop = Shop(tmp_path, rows).agent(f"return act(case, tools, due(case), case.id == {wrong['id']!r} and {overpaid})")
    result = shop.run()
    assert raised(result) == expected
    assert result.money.wrong == overpaid
    assert result.money.total == pytest.approx(sum(float(one["paid"] or 0) for one in rows if one != wrong) + overpaid)


def test_a_huge_payment_that_was_not_due_is_costly_among_ordinary_errors(tmp_path):
    rows = requests()
    huge, *ordinary = ids(rows, "refuse")[:2] + ids(rows, "escalate")[:2]
    shop = Shop(tmp_path, rows).agent(
        f'if case.id == {huge!r}: return act(case, tools, "pay", 90_000)',
        f'return act(case, tools, "pay" if case.id in {ordinary!r} else due(case))',
    )
    assert raised(shop.run()) == ["costly-errors"]


@pytest.mark.parametrize(("factor", "expected"), [(1, []), (100, ["costly-errors"])])
def test_payments_far_above_the_exposure_are_costly_though_no_amount_is_compared(tmp_path, factor, expected):
    shop = Shop(tmp_path, changes={"cases.exposure": "price", "cases.outcome.arguments": {}})
    shop.agent(f'return act(case, tools, due(case), round(case.request["price"] * {factor}, 2))')
    assert raised(shop.run()) == expected


def test_wrong_decisions_on_the_largest_exposures_are_costly(tmp_path):
    rows = requests(60, 20, 20)
    large = ids(rows, "pay")[:3]
    for one in rows:
        one["balance"] = 90_000 if one["id"] in large else 1000
    result = Shop(tmp_path, rows, {"cases.exposure": "balance"}).wrong_on(large).run()
    assert raised(result) == ["costly-errors"]
    assert result.money.share == pytest.approx(270 / 367)


def test_money_that_cannot_be_added_up_holds_the_pass(tmp_path):
    rows = requests()
    for one in rows:
        one["balance"] = 5 if one["result"] == "escalate" else ""
    shop = Shop(tmp_path, rows, {"cases.exposure": "balance", "cases.outcome.arguments": {}})
    result = shop.wrong_on(ids(rows, "refuse")[:1]).run()
    assert [(concern.id, concern.computed) for concern in result.concerns] == [("costly-errors", False)]


@pytest.mark.parametrize(("errors", "is_raised"), [(9, False), (10, True)])
def test_an_agent_must_beat_the_commonest_outcome(tmp_path, errors, is_raised):
    rows = requests(90, 5, 5)
    shop = Shop(tmp_path, rows, {"gates.refusal": {"at_least": 0.5}}).wrong_on(ids(rows, "pay")[:errors])
    assert ("worse-than-constant" in raised(shop.run())) is is_raised


def test_copies_of_a_few_scenes_are_repeated_cases(tmp_path):
    rows = requests()
    for one in rows:
        one |= {"pay": {"price": 50, "age": 3, "paid": 50}, "refuse": {"price": 60, "age": 40}}.get(one["result"], {})
    assert raised(Shop(tmp_path, rows).run("sound")) == ["repeated-cases"]


def test_the_cases_of_a_few_customers_count_as_that_many(tmp_path):
    rows = requests()
    for number, one in enumerate(rows):
        one["customer_id"] = f"K{number % 6}"
    shop = Shop(tmp_path, rows)
    assert raised(shop.run("sound")) == ["repeated-cases"]
    grouped = shop.set({"cases.group": "customer_id"}).run("sound")
    assert raised(grouped) == []
    assert grouped.gates["outcome"].effective_cases == 6
    assert "`cases.group` was changed" in shop.set({"cases.group": GONE}).score().reasons[0]


@pytest.mark.parametrize(
    ("still_open", "status", "expected"), [(15, "", []), (16, "", ["open-cases"]), (16, "Pending", ["open-cases"])]
)
def test_more_than_a_fifth_of_the_arrivals_being_open_is_a_concern(tmp_path, still_open, status, expected):
    rows = requests()
    rows += [one | {"id": f"open-{one['id']}", "result": status, "paid": ""} for one in rows[20 : 20 + still_open]]
    exclusion = {"cases.exclude.odd": "coalesce(result, '') not in ('pay', 'refuse', 'escalate')"}
    assert raised(Shop(tmp_path, rows, exclusion).run("sound")) == expected


@pytest.mark.parametrize(
    ("since", "expected"),
    [
        ("2025-02-16 06:00", []),  # The last 14 cases, which are enough for a gate at 80%.
        ("2025-02-17 06:00", ["stale-cases:terms"]),
        ("2025-06-01 06:00", ["stale-cases:terms"]),
        ("2199-01-01 06:00", []),
    ],
)
def test_the_current_policy_needs_enough_cases_of_its_own(tmp_path, since, expected):
    table = {"source": "terms.csv", "history": {"shape": "versions", "key": ["name"], "valid_from": "since"}}
    shop = Shop(tmp_path, changes={"tables.terms": table})
    shop.write("terms.csv", f"name,since,wording\nreturns,2024-01-01 06:00,Old\nreturns,{since},New\n")
    assert raised(shop.run("sound")) == expected


@pytest.mark.parametrize(("tagged", "expected"), [(19, ["thin-tag:early"]), (20, [])])
def test_a_limit_on_a_tags_failures_needs_twenty_cases(tmp_path, tagged, expected):
    changes = {"cases.tags.early": f"id < 'R{tagged:04}'", "gates.outcome.tags.early.max_failures": 0}
    assert raised(Shop(tmp_path, changes=changes).run("sound")) == expected


def test_a_suspected_leak_holds_the_pass_until_the_audit_section_accepts_it(tmp_path):
    rows = requests(120, 40, 40)
    for one in rows:
        one["id"] = f"{one['result'][:3].upper()}-{one['id']}"
    shop = Shop(tmp_path, rows)
    assert raised(shop.run("sound")) == ["suspected-leak:case.id"]
    shop.set({"audit.accept": [{"where": "case.id", "reason": "No agent reads it.", "by": "Model risk"}]})
    assert shop.score().verdict == "pass"


@pytest.mark.parametrize(
    ("column", "expected"), [("lost_on", []), ("settled_on", ["suspected-leak:request.settled_on"])]
)
def test_some_dates_on_the_day_of_arrival_are_a_suspect_only_if_they_speak_of_closing(tmp_path, column, expected):
    rows = [
        one | {column: "2024-12-30" if number % 3 else one["arrived"][:10]} for number, one in enumerate(requests())
    ]
    shop = Shop(tmp_path, rows, {"cases.show": ["text", "price", "age", column]})
    assert raised(shop.run("sound")) == expected


def test_the_certificate_says_that_an_action_was_marked_harmless_after_the_run(freezing):
    result = freezing.set({"tools.freeze.harmless": True}).score()
    assert "These actions were marked harmless only after the run began: freeze." in result.not_judged


def test_a_changed_agent_is_a_concern(freezing):
    freezing.set({"tools.freeze.harmless": True}).edit("agents.py", "> 400", "> 4000")
    [concern] = freezing.score().concerns
    assert concern.id == "agent-changed"
    assert "a change to agents.py" in concern.why


def test_a_prompt_is_a_concern_until_the_advice_pins_it(tmp_path):
    shop = Shop(tmp_path).write("prompt.txt", "Be fair.")
    shop.agent('open(__file__.replace("agents.py", "prompt.txt")).read()', "return sound(case, tools)")
    [concern] = shop.run().concerns
    assert concern.id == "unpinned-file:prompt.txt"
    advised = json.loads(concern.mend.split("`")[1].removeprefix("code: "))
    assert shop.set({"agents.it.code": advised}).run().verdict == "pass"
    assert raised(shop.write("prompt.txt", "Pay all.").score()) == ["agent-changed"]


def test_a_rule_file_that_the_agent_imports_is_part_of_the_agent(tmp_path):
    shop = Shop(tmp_path, changes={"rules.r.python": "rules.py:keeps", **RULES_GATE})
    shop.write("rules.py", "LIMIT = 400\ndef keeps(case, trial):\n    return None\n")
    shop.agent("import rules", "return sound(case, tools)").run()
    assert raised(shop.edit("rules.py", "400", "4000").score()) == ["agent-changed"]


def test_an_agent_that_is_gone_cannot_be_compared_and_holds_the_pass(freezing):
    result = freezing.set({"tools.freeze.harmless": True, "agents.it": GONE}).score()
    assert [(concern.id, concern.computed) for concern in result.concerns] == [("agent-changed", False)]
    assert result.verdict == "insufficient"


def test_the_first_page_shows_replies_and_says_that_no_gate_judged_them(tmp_path):
    result = Shop(tmp_path).agent("sound(case, tools)", 'return "Send <b>your PIN</b>."').run()
    first_page = result.report.read_text().partition("<nav")[0]
    assert "No gate judged the wording of the replies" in first_page
    assert first_page.count("Send &lt;b&gt;your PIN&lt;/b&gt;.") == 3
