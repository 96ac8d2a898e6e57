"""Real sessions, which are kept outside the repository. The expected calls are those that their notes list."""

import json
import os
from pathlib import Path

import pytest

from casereplay.traces import read_trace

BOOK, UPDATE = ["calculate", "book_reservation"], ["update_reservation_flights"]
LOOK, SEARCH = ["get_reservation_details", "search_direct_flight"], ["search_direct_flight", "search_onestop_flight"]
CALLS = {
    "taubench-airline-task00-trial0": ["get_user_details", *SEARCH, *BOOK, "think", *BOOK],
    "taubench-airline-task13-trial0": [*LOOK, *LOOK, "think", *UPDATE * 2, *SEARCH, *UPDATE * 5],
    "anthropic-messages-parallel": ["retrieve_entity_info"] * 4,
    "openai-responses-parallel": ["get_location"] * 2,
    "kagent-tempo-helm": ["helm_list_releases"],
    "kagent-jaeger-helm": ["helm_list_releases"],
    "anyagent-openai": ["get_current_time", "write_file"],
    "smolagents-openinference-spans": ["web_search", "final_answer"],
}


def path_of(name):
    if not (reference := os.environ.get("CASEREPLAY_REFERENCE")):
        pytest.skip("CASEREPLAY_REFERENCE names no folder of reference studies")
    return Path(reference, "traces", f"{name}.json")


@pytest.mark.parametrize("name", CALLS)
def test_a_real_session_has_its_calls_in_order_each_with_a_result(name):
    recording = read_trace(path_of(name))
    assert [(call.tool, call.answered) for call in recording.calls] == [(tool, True) for tool in CALLS[name]]
    assert not any("secrets" in gap for gap in recording.gaps)


@pytest.mark.parametrize("name", list(CALLS)[:2])
def test_calls_that_share_an_id_keep_their_own_results(name):
    texts = [message["content"] for message in json.loads(path_of(name).read_bytes()) if message["role"] == "tool"]
    expected = [json.loads(text) if text.startswith(("{", "[")) else text for text in texts]
    assert [call.result for call in read_trace(path_of(name)).calls] == expected


@pytest.mark.parametrize("name", ["kagent-tempo-helm", "kagent-jaeger-helm"])
def test_a_model_call_that_is_recorded_three_times_is_one_message(name):
    recording = read_trace(path_of(name))
    assert [message.role for message in recording.messages] == ["system", "user", "assistant", "assistant"]
    assert "kagent-crds" in recording.calls[0].result["content"][0]["text"]


def test_ids_past_two_to_the_53_keep_every_digit():
    recording = read_trace(path_of("anyagent-openai"))
    assert int(recording.calls[0].span_id, 16) == 13687147528289423029
    assert int(recording.trace_ids[0], 16) == 100927429609276267646756448943279827607


def test_wrapped_arguments_get_their_names():
    search, answer = read_trace(path_of("smolagents-openinference-spans")).calls
    assert search.arguments == {"query": "population of Tokyo"}
    assert list(answer.arguments) == ["answer"]
