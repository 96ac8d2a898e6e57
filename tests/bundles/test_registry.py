from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from casereplay import InputError
from casereplay.bundles.commands.inspect import verify
from casereplay.bundles.commands.registry import aliases, move_alias, stats
from casereplay.bundles.registry import JournalEntry, Registry
from tests.bundles.support import SAMPLE, manifest, rewritten


@pytest.fixture(autouse=True)
def registry(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_BUNDLES", str(tmp_path / "registry"))
    return Registry()


@pytest.fixture
def files(tmp_path):
    return [rewritten(SAMPLE, tmp_path / f"{n}.zip", lambda m, n=n: m.update(receipts=[str(n)])) for n in range(8)]


def test_an_alias_moves_from_its_own_generation_alone_and_moves_back_step_by_step(files):
    digests = [manifest(file)["digest"] for file in files]
    assert [move_alias("refund", files[n], n).status for n in range(3)] == ["MOVED"] * 3
    assert [move_alias("refund", files[5], stale).status for stale in (0, 2, 4)] == ["CONFLICT"] * 3
    for file in files:
        file.unlink()
    assert [move_alias("refund", None, n).alias.digest for n in (3, 4)] == [digests[1], digests[0]]
    assert verify("@refund").contents.digest == digests[0]
    assert [one.generation for one in aliases("refund")] == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="nowhere to move back"):
        move_alias("refund", None, 5)


def test_of_writers_who_race_for_a_generation_one_wins(files):
    with ThreadPoolExecutor(8) as threads:
        moves = list(threads.map(lambda file: move_alias("refund", file, 0), files))
    [won] = [n for n, one in enumerate(moves) if one.status == "MOVED"]
    assert [one.digest for one in aliases()] == [manifest(files[won])["digest"]]


def test_an_alias_never_moves_to_a_bundle_that_does_not_verify(files, registry):
    files[1].write_bytes(files[1].read_bytes()[:-9])
    assert move_alias("refund", files[1], 0).status == "DIGEST_FAILURE"
    assert aliases() == []
    first = move_alias("refund", files[0], 0).alias
    move_alias("refund", files[2], 1)
    registry.file_of(first.digest).write_bytes(files[3].read_bytes())
    assert move_alias("refund", None, 2).status == "DIGEST_FAILURE"
    assert aliases()[0].generation == 2


@pytest.mark.parametrize("name", ["../up", "a/b", "", "Upper"])
def test_an_alias_is_a_plain_name(name):
    with pytest.raises(InputError, match="cannot be an alias"):
        move_alias(name, SAMPLE, 0)


def test_the_statistics_count_what_was_tried_and_pass_over_a_torn_line(registry):
    now = datetime.now(UTC)
    registry.record(JournalEntry(at=now - timedelta(9), action="create", status="NOT_COLLECTED"))
    with (registry.folder / "journal.jsonl").open("ab") as journal:
        journal.write(b'\n{"at":"20')
    for status in ("READY", "READY", "REDACTION_DAMAGE", "MISSING_INPUT"):
        registry.record(JournalEntry(at=now, action="create", status=status))
    for n in range(1, 41):
        status = "REPRODUCED" if n > 4 else "MISSING_INPUT"
        registry.record(JournalEntry(at=now, action="replay", status=status, rebuild_seconds=n))
    found = stats(days=7)
    assert found.collection_rate == 0.5
    assert found.reproduction_rate == 0.9
    assert found.rebuild_seconds_p95 == 38
    assert found.missing_inputs == 5
    assert found.redaction_refusals == 1
    assert stats().collection_rate == 0.4
