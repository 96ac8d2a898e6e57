"""Study files, and the files that they name, as people type or paste them."""

import pytest

from casereplay import InputError
from casereplay.runs.incident_files import read_incident
from casereplay.study.load import load_study

PASTED = [
    ("version:\xa01\n\n# A comment\nname: a\n", r"(?s)line 1: .*no-break space"),
    ("version: 1\nname:\xa0a\ntimezone: UTC\n", r"(?s)line 2: .*no-break space"),
    ("version: 1\ncases:\n\tid: a\n", r"(?s)line 3: .*with a tab"),
    ("```yaml\nversion: 1\n```\n", r"(?s)line 1: .*Markdown"),
]


@pytest.mark.parametrize("read", [load_study, lambda path: read_incident(path, path.name)], ids=["study", "incident"])
@pytest.mark.parametrize(("text", "message"), PASTED)
def test_a_line_that_only_looks_right_is_named_with_its_cause(tmp_path, read, text, message):
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.yaml")


def test_a_key_that_is_indented_with_no_break_spaces_is_refused(desk):
    desk.edit("casereplay.yaml", "      DENIED", "      \xa0\xa0DENIED")
    with pytest.raises(InputError, match="no-break space"):
        load_study(desk.folder / "casereplay.yaml")


def test_the_version_may_be_in_quotes(desk):
    desk.set({"version": "1"})
    assert load_study(desk.folder / "casereplay.yaml").settings.version == 1


def test_an_outcome_is_mapped_however_its_accent_is_encoded(desk):
    desk.set({"cases.outcome.map.Refus\xe9": "refuse"})
    desk.edit("cases.csv", "DENIED", "Refuse\u0301").build()
    assert desk.cases()["C2"].expected == "refuse"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "\n", r"a\.json is empty"),
        ("a.json", '[{"a": 1},]', "comma after a last item"),
        ("a.jsonl", '// exported today\n{"a": 1}\n', r"(?s)line 1: .*Remove any comment"),
    ],
)
def test_a_json_export_that_is_refused_says_why(desk, name, text, message):
    desk.write(name, text).set({"cases.source": name})
    with pytest.raises(InputError, match=message):
        desk.build()


def test_a_broken_line_of_an_export_is_not_printed(desk):
    desk.write("a.jsonl", '{"email": "ann@example.com",}\n').set({"cases.source": "a.jsonl"})
    with pytest.raises(InputError, match="line 1") as caught:
        desk.build()
    assert "ann@example.com" not in str(caught.value)
