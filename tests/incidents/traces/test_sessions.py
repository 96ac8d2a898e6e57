import pytest

from tests.incidents.traces import writers as w
from tests.incidents.traces.writers import assistant, result, user


def conversation(text, **ids):
    return ids | {"messages": [user(text), assistant("Yes.")]}


def pair(asked, answer, **ids):
    return ids | {"request": {"model": "m", "messages": asked}, "response": {"choices": [{"message": answer}]}}


def texts(recording):
    return [message.content or message.calls[0].result for message in recording.messages]


LOG = [conversation(f"From {n}", session_id=f"chat-{n}") for n in (10, 11, 207)]


@pytest.mark.parametrize(
    "log",
    [
        [LOG],
        LOG,
        [{"sessions": LOG}],
        [{one["session_id"]: one["messages"] for one in LOG}],
        [one["messages"][n] | {"session_id": one["session_id"]} for n in (0, 1) for one in LOG],
        [{"id": one["session_id"], "messages": one["messages"]} for one in LOG],
        [{"metadata": {"thread_id": one["session_id"]}, "messages": one["messages"]} for one in LOG],
    ],
)
def test_a_session_is_picked_from_a_log_of_many(read, refusal, log):
    assert texts(read(*log, session="chat-11")) == ["From 11", "Yes."]
    assert refusal(*log).endswith('3 sessions: "chat-10", "chat-11" and "chat-207".\nPick one with --session ID.')


def test_part_of_an_id_matches_nothing_and_the_nearest_are_listed(refusal):
    assert 'The nearest: "chat-207", ' in refusal(LOG, session="chat-20")
    assert "Leave out --session" in refusal(conversation("Hello"), session="chat-20")


def test_a_trace_id_picks_its_session_unless_it_has_several(read, refusal):
    traces = [w.otlp(w.genai(), trace=letter * 32, session=f"s-{letter}") for letter in "ab"]
    assert read(*traces, session="B" * 32).session == "s-b"
    assert "matches 2 sessions" in refusal([one | {"trace_id": "t"} for one in LOG[:2]], session="t")


def test_traces_that_are_not_an_agents_do_not_count_as_sessions(read):
    assert read(w.otlp([(0, {"http.route": "/health"})], "a" * 32, None), w.otlp(w.genai())).session == "s-1"


def test_requests_with_no_ids_are_not_mixed_up_between_customers(read, refusal):
    hello, asks = user("Hello"), assistant("Which loan?")
    log = [pair([hello], asks), pair([hello], asks), *(pair([hello, asks, user(n)], assistant("Paid.")) for n in "AB")]
    assert "2 sessions" in refusal(log)
    assert sorted(texts(read(log, session=f"#{n}"))[2] for n in (1, 2)) == ["A", "B"]


POLLS = [("c", "status", {}, answer) for answer in ("pending", "still pending", "paid")]
WHOLE = [user("yes"), *(m for call in POLLS for m in (assistant(None, call), result(call))), assistant("Sure?")]
WHOLE += [user("yes"), assistant("Sure?"), user("yes"), assistant("Done.")]


@pytest.mark.parametrize(
    "carried",
    [
        lambda history: history,
        lambda history: history[-4:] if history[-1]["role"] == "tool" else history[-2:],
        lambda history: history[-3:],
        lambda history: history if len(history) < 8 else [m for m in history if m["content"] and m["role"] != "tool"],
        lambda history: history if len(history) < 8 else history[-1:],
    ],
    ids=["all", "a window", "a window that opens on a result", "no old calls", "none"],
)
def test_turns_are_joined_in_time_whatever_history_the_requests_carry(read, carried):
    log = [
        pair(carried(WHOLE[:n]), message, session_id="s", timestamp=w.iso(n), trace_id=f"t{max(n, 7)}")
        for n, message in enumerate(WHOLE)
        if message["role"] == "assistant"
    ]
    recording = read(*reversed(log))
    assert texts(recording) == ["yes", "pending", "still pending", "paid", "Sure?", "yes", "Sure?", "yes", "Done."]
    assert recording.trace_ids == ("t7", "t9", "t11")


def test_a_message_is_kept_as_it_was_rendered_though_later_requests_carry_it_bare(read):
    first = pair([user("Policy: none.\nRefund?")], assistant("No."), session_id="s")
    second = pair([user("Refund?"), assistant("No."), user("Why?")], assistant("Policy."), session_id="s")
    assert texts(read(first, second)) == ["Policy: none.\nRefund?", "No.", "Why?", "Policy."]


def test_a_request_that_failed_and_was_sent_again_counts_once(read):
    failed = {"request": {"messages": [user("Hi")]}, "response": {"error": {"message": "Busy"}}}
    assert texts(read(failed, pair([user("Hi")], assistant("Hello.")))) == ["Hi", "Hello."]


def test_a_log_of_requests_alone_is_read_up_to_the_last(read):
    log = [{"messages": WHOLE[:n]} for n, message in enumerate(WHOLE) if message["role"] == "assistant"]
    assert read(log).messages == read(WHOLE[:-1]).messages
