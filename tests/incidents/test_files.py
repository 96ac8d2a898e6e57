from datetime import UTC, datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from casereplay import InputError, incident
from casereplay.model.incident import Incident
from casereplay.model.recording import Message, RecordedCall, Recording
from casereplay.runs.incident_files import as_file, read_incident, safe_file_name

TEXTS = st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from(
    [
        "no",
        "null",
        "1e3",
        "0042",
        "2025-03-05",
        "a\r\nb",
        " a\nb",
        "a\n\n",
        "a\n b\n",
        "<<",
        "=",
        "*a &a",
        "\x85",
        "- a: b",
    ]
)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40)
@given(TEXTS, VALUES)
@example("Two\nlines", {"<<": {"a": 1}})
def test_every_text_and_value_comes_back_from_a_file_as_it_was(tmp_path_factory, text, value):
    message = Message(role="assistant", content=text, calls=(RecordedCall(tool="t", result=value),))
    fixed = {"ticket": "T", "mode": "fresh", "rules": (), "from_step": 1, "privacy": "redacted"}
    one = Incident(
        format=1, **fixed, imported_at=datetime.now(UTC), recording=Recording(format="", messages=(message,))
    )
    (path := tmp_path_factory.getbasetemp() / "one.yaml").write_bytes(as_file(one).encode())
    assert read_incident(path, "one.yaml").canonical() == one.canonical()


def test_a_ticket_cannot_lead_out_of_its_folder():
    names = [safe_file_name(text) for text in ("SUP-1", "../SUP-1", "SUP:1", "..", "CON")]
    assert names[0] == "SUP-1"
    assert len(set(names)) == 5
    assert [name for name in names if not name.replace("-", "").isalnum() or name == "CON"] == []


@pytest.fixture
def filed(shop):
    shop.take()
    return incident.export(shop.study, "T1", no_personal_data=True)


def test_an_export_needs_redaction_or_a_declaration(shop):
    shop.take()
    with pytest.raises(InputError, match="is not redacted"):
        incident.export(shop.study, "T1")
    assert not (shop.folder / "incidents").exists()
    done = incident.export(shop.study, "T1", no_personal_data=True)
    assert done.file == shop.folder / "incidents" / "one-refund" / "T1.yaml"
    assert "email" in done.warnings[0]


def test_later_work_stands_until_someone_changes_the_file(shop, filed):
    assert incident.amend(shop.study, "T1", from_step=2).from_step == incident.show(shop.study, "T1").from_step == 2
    shop.edit(filed.file, "from_step: 1", "from_step: 0")
    assert incident.show(shop.study, "T1").from_step == 0


def test_an_export_moves_its_own_file_and_overwrites_no_other(shop, filed):
    moved = incident.export(shop.study, "T1", failure_mode="Wrong_refunds").file
    assert [*(shop.folder / "incidents").rglob("*.yaml")] == [moved] != [filed.file]
    with pytest.raises(InputError, match="exists, and is not this incident"):
        incident.export(shop.study, "T1", out=shop.study.file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "format: 2", "a newer casereplay"),
        ("from_step: 1", "from_step: 9", "has no step 9"),
        ("mode: observation", "mode: [", r"T1.yaml, line \d+, is not an incident"),
        ("mode: observation", "mode: observe", r"T1.yaml \(mode\)"),
        ("mode: observation", "mode: &a observation\nx: *a", "uses an alias"),
    ],
)
def test_a_damaged_file_is_named_and_never_passed_over(shop, filed, old, new, message):
    with pytest.raises(InputError, match=message):
        incident.summaries(shop.edit(filed.file, old, new).study)
