import gzip
import json

import pytest

from casereplay.model.errors import InputError
from casereplay.traces import read_trace
from tests.incidents.traces import writers as w

TEXT = json.dumps(w.chat(), indent=1, ensure_ascii=False)
KEY = "sk-" + "Zq7Lm2Xv9Rt4Bn6Kc8Wd1Hy3"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode_is_read_with_windows_line_ends_and_gzipped(read, encoding):
    data = TEXT.replace("\n", "\r\n").encode(encoding)
    assert read(data) == read(gzip.compress(data)) == read(w.chat())


@pytest.mark.parametrize(
    ("data", "found"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \n", "is empty"),
        (b"[]", "a JSON list of 0 items"),
        (b"\x89PNG\r\n\x1a\n", "screenshot"),
        (b"%PDF-1.7", "a PDF"),
        (f"The bot refunded twice.\nKey: {KEY}".encode(), "text that is not JSON (2 lines)"),
        (b"[10:02] Customer: refund me", "text that is not JSON"),
        (json.dumps({"ticket": 7, "summary": KEY, KEY: 1}).encode(), '(keys: "ticket", "summary")'),
        (b'{"messages": [{"author": "Support", "body": "It refunded twice."}]}', "no messages or spans"),
        (b'[{"role": "user", "content": "It refunded twice."}]', "nothing of the agent"),
    ],
)
def test_what_is_no_trace_is_named_with_what_to_log(refusal, data, found):
    message = refusal(data)
    assert found in message
    assert "Log the session itself" in message
    assert KEY[:8] not in message


def test_a_trace_pasted_with_text_around_it_says_where_the_json_starts(refusal):
    assert "before the JSON on line 3" in refusal(f"From the log:\n```json\n{TEXT}\n```".encode())


def test_a_trace_with_no_content_says_how_to_capture_it(refusal):
    assert "CAPTURE_MESSAGE_CONTENT" in refusal(w.otlp([(0, w.REQUEST)]))


def test_a_file_cut_anywhere_is_called_truncated(refusal):
    data = TEXT.encode()
    for end in [*range(1, len(data), 23), data.index("î".encode()) + 1]:
        assert "is truncated" in refusal(data[:end])
    assert "truncated" in refusal(gzip.compress(data)[:-5])


def test_json_lines_with_a_cut_line_are_refused(refusal):
    lines = [json.dumps(line).encode() for line in w.chat_pairs()]
    assert "on line 3, after 2 whole records" in refusal(b"\n".join(lines)[:-9] + b"\n")
    assert "line 2, column" in refusal(b"\n".join([lines[0], lines[1][:30], lines[2]]))


def test_a_missing_file_or_a_folder_is_one_message(tmp_path):
    for path in (tmp_path, tmp_path / "none.json"):
        with pytest.raises(InputError, match="cannot be read"):
            read_trace(path)


def test_the_size_is_limited_also_after_unpacking(refusal, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_TRACE_SIZE", "100000")
    for data in (b" " * 100_001, gzip.compress(b" " * 5_000_000)):
        assert "CASEREPLAY_MAX_TRACE_SIZE" in refusal(data)


def test_a_file_of_tiny_values_is_refused_before_it_fills_the_memory(refusal, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_TRACE_SIZE", "4000000")
    assert "for each of its values" in refusal(b"[" + b"[]," * 1_000_000 + b"[]]")


@pytest.mark.parametrize("depth", [101, 100_000])
def test_nesting_is_limited_also_inside_a_text(refusal, depth):
    deep = "[" * depth + "]" * depth
    call = ("c", "t", {}, deep)
    for trace in (deep.encode(), [w.assistant(None, call), w.result(call)]):
        assert "CASEREPLAY_MAX_TRACE_DEPTH" in refusal(trace)


def test_a_result_nested_up_to_the_limit_is_kept_whole(read):
    call = ("c", "t", {}, "[" * 100 + "]" * 100)
    assert call[3] in read([w.assistant(None, call), w.result(call)]).canonical()
