import json
import random

import pytest

from casereplay.incidents.parts import MOST_FIELDS, parts_of
from casereplay.model.recording import Document, Message, RecordedCall, Recording

POLICY = 'Refunds are "final"\nafter 30 days.'
ORDER = {"id": "A-77", "shipping": {"city": "Leeds"}, "items": [{"sku": "K1", "price": 5}, {"sku": "K2", "price": 9}]}


def said(role, content="", *calls, documents=()):
    made = [RecordedCall(tool=tool, arguments=arguments, result=result) for tool, arguments, result in calls]
    return Message(role=role, content=content, calls=made, documents=[Document(text=text) for text in documents])


def recorded(*messages):
    return Recording(format="test", messages=messages)


SESSION = recorded(
    said("system", "Be kind."),
    said("user", f"I am C-100.\n{POLICY}", documents=[POLICY]),
    said("assistant", "Looking.", ("find", {"customer": "C-100"}, {"order": "A-77", "policy": POLICY})),
    said("assistant", "You have A-77."),
    said("user", '{"want": "refund", "mood": "cross"}'),
    said("assistant", "", ("get_order", {"id": "A-77"}, ORDER)),
    said("assistant", "I shall refund it all."),
    said("user", "Go on."),
    said("assistant", "", ("refund", {"id": "A-77", "customer": "C-100"}, "ok")),
    said("assistant", "Done."),
)


def less(*names, recording=SESSION, start=2):
    parts = parts_of(recording, start)
    gone = {part for part in parts.all if str(part) in names}
    assert len(gone) == len(names)
    return parts.only({part for part in parts.all if part not in gone and gone.isdisjoint(parts.needs[part])})


def needs(recording):
    parts = parts_of(recording, 1, fields=False)
    return {str(part): [str(other) for other in needed] for part, needed in parts.needs.items() if needed}


def test_the_parts_are_named_coarse_before_fine():
    coarse = ["system message 1", "turn 1", "turn 2", "turn 3", "document 1 of turn 1"]
    coarse += ["step 1 (find)", "step 2 (get_order)", "step 3 (refund)"]
    assert list(map(str, parts_of(SESSION, 1, fields=False).all)) == coarse
    names = list(map(str, parts_of(SESSION, 1).all))
    assert names[:8] == coarse
    assert {"field shipping.city of step 2", "row 2 of items of step 2", "field mood of turn 2"} < set(names[8:])
    assert names.count("field items.sku of step 2") == 1


def test_a_key_that_is_a_value_is_not_quoted():
    recording = recorded(said("assistant", "", ("t", {}, {"cards": {"card_4421486": {"a@b.org": 1}}})))
    assert str(parts_of(recording, 1).all[-1]) == "field cards.#1.#1 of step 1"


@pytest.mark.parametrize("start", [0, 1, 2, 3, 4])
def test_keeping_every_part_changes_nothing(start):
    assert less(start=start) == (SESSION, start)


def test_a_call_needs_the_only_source_of_its_arguments_and_not_a_call_that_echoes_them():
    assert needs(SESSION) == {
        "document 1 of turn 1": ["turn 1"],
        "step 2 (get_order)": ["step 1 (find)"],
        "step 3 (refund)": ["step 1 (find)"],
    }


@pytest.mark.parametrize(
    "before",
    [
        [said("user", "It is a-77."), said("assistant", "", ("a", {}, "A-77"))],
        [said("assistant", "", ("a", {}, "A-77"), ("b", {}, ["A-77"]))],
        [said("assistant", "", ("a", {}, "A-771"))],
    ],
)
def test_a_value_with_another_source_or_none_ties_no_calls(before):
    assert needs(recorded(*before, said("assistant", "", ("use", {"id": "A-77"}, "")))) == {}


def test_a_turn_takes_its_text_and_leaves_its_calls():
    recording, start = less("turn 2")
    assert [message.content for message in recording.messages[3:]] == ["You have A-77.", "", "Go on.", "", "Done."]
    assert recording.calls == SESSION.calls
    assert start == 2


def test_a_document_takes_its_quotations_with_it():
    recording, _ = less("document 1 of turn 1")
    assert recording.messages[1] == said("user", "I am C-100.\n")
    assert recording.calls[0].result == {"order": "A-77", "policy": ""}
    escaped = recorded(said("user", json.dumps({"context": POLICY}), documents=[POLICY]))
    assert less("document 1 of turn 1", recording=escaped, start=1)[0].messages == (said("user", '{"context": ""}'),)


def test_a_text_stays_while_a_copy_of_its_document_does_and_a_short_one_is_not_cut_from_words():
    recording = recorded(said("user", f"{POLICY} Nothing\nNo", documents=[POLICY, POLICY, "No"]))
    smaller, _ = less("document 1 of turn 1", "document 3 of turn 1", recording=recording, start=1)
    assert smaller.messages == (said("user", f"{POLICY} Nothing\n", documents=[POLICY]),)


def test_fields_and_rows_go_from_results_and_from_a_message_that_is_json():
    recording, _ = less(
        "field shipping.city of step 2", "field items.sku of step 2", "row 1 of items of step 2", "field mood of turn 2"
    )
    assert recording.calls[1].result == {"id": "A-77", "shipping": {}, "items": [{"price": 9}]}
    assert recording.messages[4].content == '{"want": "refund"}'


def test_the_start_is_renumbered_when_earlier_calls_go():
    recording, start = less("step 2 (get_order)", start=3)
    assert recording.calls[start - 1].tool == "refund"


def test_what_the_agent_said_after_the_start_never_becomes_its_context():
    recording, start = less("step 2 (get_order)")
    assert recording.calls[start - 1].tool == "refund"
    assert "I shall refund it all." not in [message.content for message in recording.messages]
    recording, start = less("step 2 (get_order)", "step 3 (refund)")
    assert start == 2
    assert recording.messages[-1].content == "Go on."


def test_any_choice_of_parts_leaves_a_user_message_before_the_start():
    chance = random.Random(1)
    for start in [0, 1, 2, 3, 4] * 50:
        parts, kept = parts_of(SESSION, start), set()
        for part in parts.all:
            if kept >= set(parts.needs[part]) and chance.random() < 0.5:
                kept.add(part)
        recording, step = parts.only(kept)
        order = [one for message in recording.messages for one in [message.role, *["call"] * len(message.calls)]]
        assert order[: order.index("user")].count("call") < max(min(step, len(recording.calls)), 1)
        assert step <= len(recording.calls) + 1 and (step == 0) == (start == 0)


def test_a_huge_result_is_split_into_a_bounded_number_of_parts_and_leaves_room_for_others():
    wide, long = {f"k{n}": n for n in range(10_000)}, [{"n": n} for n in range(1000)]
    recording = recorded(said("assistant", "", ("wide", {}, wide), ("long", {}, long)))
    assert len(parts_of(recording, 1).all) == 2 + MOST_FIELDS
    assert less("rows 1 to 20 of step 2", recording=recording, start=1)[0].calls[1].result == long[20:]
