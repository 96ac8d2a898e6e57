import json
import shutil

import jsonschema
import pytest
from ruamel.yaml import YAML

import casereplay
from casereplay import InputError
from tests.support import ROOT, cli

EXAMPLES = ROOT / "casesets"


def drafted(tmp_path, files, **options):
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    warnings = []
    study = casereplay.draft([tmp_path / name for name in files], tmp_path, warn=warnings.append, **options)
    assert casereplay.build(study).cases > 0
    return YAML(typ="safe").load(study.file), warnings


def from_example(tmp_path, name):
    shutil.copytree(EXAMPLES / name, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.yaml"))
    study, _ = drafted(
        tmp_path, {path.name: path.read_text(encoding="utf-8") for path in sorted(tmp_path.glob("*.csv"))}
    )
    return study, YAML(typ="safe").load(EXAMPLES / name / "casereplay.yaml")


@pytest.mark.parametrize("name", ["lender", "insurer"])
@pytest.mark.slow
def test_a_draft_finds_what_the_examples_author_wrote(tmp_path, name):
    draft, written = from_example(tmp_path, name)
    for key in ("source", "id", "arrived_at", "closed_at", "files"):
        assert draft["cases"].get(key) == written["cases"].get(key)
    for key in ("column", "overturned_to", "reveals"):
        assert draft["cases"]["outcome"].get(key) == written["cases"]["outcome"].get(key)
    for key in ("history", "link", "hide", "files"):
        assert {n: t.get(key) for n, t in draft["tables"].items()} == {
            n: t.get(key) for n, t in written["tables"].items()
        }
    assert set(draft["cases"]["show"]) - {"vulnerability"} == set(written["cases"]["show"])
    schema = json.loads((tmp_path / "casereplay.schema.json").read_text())
    for study in (draft, written):
        jsonschema.validate(study, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(draft | {"tabels": {}}, schema)


def test_a_case_source_with_a_change_log_gets_its_history_as_a_table(tmp_path):
    draft, written = from_example(tmp_path, "desk")
    [history] = [table["history"] for table in draft["tables"].values()]
    assert history["log"] == written["tables"]["tickets"]["history"]["log"]
    assert not {"state", "team"} & set(draft["cases"]["show"])


@pytest.mark.slow
def test_the_starter_agent_runs_from_a_new_folder_and_nothing_is_overwritten(tmp_path):
    files = sorted((EXAMPLES / "lender").glob("*.csv"))
    done = cli("init", "new/study", "--from", *files, "--timezone", "Europe/London", cwd=tmp_path)
    study = casereplay.Study(tmp_path / "new/study")
    casereplay.run(study, "starter", limit=1, concurrency=1)
    assert done.returncode == 0
    assert {(t.status, t.decision, len(t.calls)) for t in casereplay.trials(study)} == {("done", "approved", 4)}
    before = study.file.read_bytes()
    with pytest.raises(InputError, match=r"already has casereplay\.yaml"):
        casereplay.draft(files, study.file.parent)
    assert study.file.read_bytes() == before


def test_a_log_in_parts_becomes_one_case_source(tmp_path):
    def part(ids):
        steps = [("09:00", "New", "-"), ("10:00", "Working", "-"), ("11:00", None, "x")]
        rows = [
            f"T{n},1{n}/03/2025 {at},{state or ['Approved', 'Rejected'][n % 2]},mail,{by}"
            for n in ids
            for at, state, by in steps
        ]
        return "\n".join(["ticket,updated,status,channel,checker", *rows])

    draft, warnings = drafted(tmp_path, {"log-1.csv": part(range(5)), "log-2.csv": part(range(5, 9))})
    cases = draft["cases"]
    assert cases["source"] == "log-*.csv"
    assert cases["log"] is True
    assert cases["day_first"] is True
    assert cases["missing"] == ["-"]
    assert warnings == []
    assert cases["outcome"] == {
        "when": "status in ('Approved', 'Rejected')",
        "column": "status",
        "map": {"Approved": "approved", "Rejected": "refuse"},
    }


def test_odd_names_stay_text_a_leak_starts_hidden_and_a_guess_is_called_one(tmp_path):
    rows = [
        f'{n},0{n % 9 + 1}/02/2025,"a: #{n}",2026-01-01,{"q" * (n % 2)},{["none", "Yes, its #1"][n % 2]!r}'.replace(
            "'", '"'
        )
        for n in range(30)
    ]
    draft, warnings = drafted(
        tmp_path, {"my [cases].csv": "\n".join(['ref,received,"a: {b} # c",next,x,result', *rows])}
    )
    assert draft["cases"]["show"] == ["a: {b} # c"]
    assert list(draft["cases"]["outcome"]["map"].values()) == ["yes_its_1", "none_2"]
    assert "`day_first`" in warnings[0]
    assert "Hidden: next, a certain leak" in (tmp_path / "casereplay.yaml").read_text()


def test_exports_with_no_cases_in_them_leave_nothing_behind(tmp_path):
    (tmp_path / "rates.csv").write_text("product,rate\nloan,5\n")
    with pytest.raises(InputError, match="no file looks like a list of cases"):
        casereplay.draft([tmp_path / "rates.csv"], tmp_path / "new" / "study")
    assert [path.name for path in tmp_path.iterdir()] == ["rates.csv"]


CASES = [
    "ref,customer_id,received,status",
    *(
        f"R{n},C{n % 5},2025-03-{n + 1:02},{status}"
        for n, status in enumerate(["Refund +", "Refund -", "Not declined", "Declined late", "Pending"] * 5)
    ),
]


def test_a_draft_merges_no_outcomes_and_takes_nothing_for_a_history_that_is_none(tmp_path):
    files = {
        "cases.csv": CASES,
        "today.csv": ["customer_id,customer_since,balance", *(f"C{n},2020-01-0{n + 1},{n}" for n in range(5))],
        "tiers.csv": [
            "row_id,customer_id,valid_from,tier",
            *(f"{n},C{n % 5},2024-01-{n + 1:02},gold" for n in range(15)),
        ],
        "memo.csv": ["note", "Be kind"],
    }
    draft, _ = drafted(tmp_path, {name: "\n".join(rows) for name, rows in files.items()})
    assert draft["cases"]["outcome"]["map"] == {
        "Declined late": "refuse",
        "Not declined": "not_declined",
        "Refund +": "refund",
        "Refund -": "refund_4",
    }
    assert draft["cases"]["exclude"] == {"undecided": "status in ('Pending')"}
    assert draft["tables"]["today"]["history"]["shape"] == "static"
    assert draft["tables"]["tiers"]["history"]["key"] == ["customer_id"]


def test_a_row_that_stands_in_the_way_is_named_and_not_worked_around(tmp_path):
    (tmp_path / "cases.csv").write_text("\n".join(CASES))
    (tmp_path / "calls.csv").write_text("customer_id,at\nC1,\n" + "".join(f"C{n % 5},2025-06-01\n" for n in range(9)))
    warnings = []
    study = casereplay.draft(sorted(tmp_path.glob("*.csv")), tmp_path, warn=warnings.append)
    assert "shape: events" in study.file.read_text()
    assert "calls.csv, row 2, column at: the empty cell" in warnings[0]
