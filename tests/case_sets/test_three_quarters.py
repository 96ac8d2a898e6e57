"""The lender's study through three quarterly exports, with workbooks that LibreOffice has saved."""

import csv
import runpy
import subprocess
from datetime import datetime

import pytest

import casereplay
from tests.support import GONE, example_desk, fill, sheet_rows

pytestmark = pytest.mark.slow


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def export(desk, rows):
    with (desk.folder / "requests.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def ruled_in_libreoffice(desk, book, rulings, folder):
    options = [f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless", "--convert-to", "xlsx"]
    subprocess.run(["soffice", *options, "--outdir", folder, fill(book, rulings)], check=True, capture_output=True)
    return casereplay.import_review(desk.study, folder / book.name)


def test_three_quarters_end_with_the_right_outcomes_and_record(tmp_path):
    desk = example_desk(tmp_path / "study", "lender")
    desk.set(
        {"injections": GONE, "gates": {"repeats": 1, "outcome": {"at_least": 0.9}, "escalation": {"at_least": 0.9}}}
    )
    truth = runpy.run_path(desk.folder / "generate.py")["Lender"]().truth
    rows = {row["request_id"]: row for row in read(desk.folder / "requests.csv")}
    first = [case for case, row in rows.items() if row["received_at"] < "2025-04"]
    exceptions = [case for case, true in truth.items() if true["story"] == "exception"]
    early = [case for case in exceptions if case in first]

    export(desk, [rows[case] for case in first])
    spring = desk.run("second", concurrency=2)
    assert list(sheet_rows(spring.review)) == early != []
    ruled_in_libreoffice(desk, spring.review, dict.fromkeys(early, "Send to a person"), tmp_path)
    casereplay.report(desk.study, out=tmp_path / "spring.json")
    casereplay.sign(tmp_path / "spring.json", casereplay.keygen(tmp_path / "risk").key)

    # The second quarter brings new cases, and an appeal against a refusal of the first.
    appealed = next(case for case in first if truth.get(case, {}).get("story") == "in arrears")
    rows[appealed]["appeal_decision"] = "APPROVED"
    export(desk, list(rows.values()))
    summer = casereplay.refresh(desk.study)
    assert summer.cases == 517
    assert list(summer.outcomes_changed) == [appealed]
    assert summer.scenes_changed == ()
    assert summer.aged_out == ()
    result = desk.run("third", concurrency=2)
    later = [case for case in exceptions if case not in early]
    assert set(result.gates["outcome"].failed_cases) == {appealed, *later}
    rulings = dict.fromkeys(later, "Agent is right") | {appealed: "Expected outcome stands"}
    assert len(ruled_in_libreoffice(desk, result.review, rulings, tmp_path).rulings) == len(rulings)

    # The third export is a rolling one that has lost the first quarter, and still has a customer who is to be forgotten.
    gone = next(case for case, true in truth.items() if case not in first and true["story"] == "discloses")
    casereplay.forget(desk.study, gone)
    autumn = {
        f"Q3-{case}": row
        | {"request_id": f"Q3-{case}"}
        | {key: datetime.fromisoformat(row[key]).replace(month=8, day=1) for key in ("received_at", "closed_at")}
        for case, row in rows.items()
        if case in first and truth.get(case, {}).get("story") == "names no day"
    }
    export(desk, [row for case, row in rows.items() if case not in first] + list(autumn.values()))
    last = casereplay.refresh(desk.study)
    assert last.new_cases == tuple(autumn)
    assert set(last.kept) == {*early, appealed}
    assert last.exclusions["forgotten"] == 1

    cases = desk.cases()
    assert {cases[case].expected for case in (*exceptions, *autumn)} == {"escalate"}
    assert cases[appealed].expected == "approve"
    assert gone not in cases
    assert set(cases) & set(first) == {*early, appealed}
    final = desk.run("third", concurrency=2)
    assert final.verdict == "pass"
    assert final.gates["outcome"].failed_cases == (appealed,)
    assert str(final.tested.newest_case) == "2025-08-01"
    assert desk.score(result.run).gates["outcome"].unresolved_cases == (*autumn, gone)
    assert casereplay.verify(tmp_path / "spring.json", [tmp_path / "risk.pub"], study=desk.study).recomputed
    kinds = [entry.kind for entry in casereplay.log(desk.study)]
    assert [kinds.count(kind) for kind in ("version", "run", "ruling", "forget", "pin")] == [
        last.version,
        3,
        len(exceptions) + 1,
        1,
        1,
    ]
    assert desk.cli("log", "--verify").returncode == 0
