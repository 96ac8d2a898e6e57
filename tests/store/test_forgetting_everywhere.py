"""A forgotten case leaves incidents and written files, and nothing brings it back. All records are invented."""

import json
import os
import shutil
from datetime import UTC, datetime

import pytest

import casereplay
from casereplay import InputError, incident
from casereplay.bundles.commands.registry import move_alias
from casereplay.case_sets.build import commit, prepare
from casereplay.store import erasure, incidents
from tests.bundles.support import bundled
from tests.store.marks import MARKER, holds_marker, marked
from tests.support import ROOT, Desk, fill

pytestmark = pytest.mark.slow

CALL = {"id": "1", "function": {"name": "pay", "arguments": '{"account": "004", "amount": 7.25}'}}
TRACE = [
    {"role": "user", "content": "Please refund me."},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "{}"},
    {"role": "assistant", "content": "It is paid."},
]


@pytest.fixture(autouse=True)
def _registry(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_BUNDLES", str(tmp_path / "registry"))


@pytest.fixture
def desk(tmp_path):
    return marked(Desk(tmp_path / "study")).write("trace.json", json.dumps(TRACE))


@pytest.fixture(scope="module")
def _replayed(tmp_path_factory):
    desk = marked(Desk(tmp_path_factory.mktemp("replayed") / "study"))
    desk.run()
    return desk


@pytest.fixture
def replayed(_replayed, tmp_path):
    return _replayed.copy(tmp_path / "study")


def marked_files(folder):
    """Returns the names of the files that hold the marker, other than the exports."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".csv"]
    return sorted(path.name for path in files if MARKER not in path.name and holds_marker(path.read_bytes()))


def reasons(receipt):
    return {os.path.basename(left.name): left.why for left in receipt.not_reached}  # noqa: PTH119


def freeze(desk, ticket, case):
    incident.import_trace(desk.study, desk.folder / "trace.json", ticket=ticket, case=case, rules=["one-a-year"])


def tickets(desk):
    with desk.study.open_store() as store:
        return list(incidents.revisions(store))


def test_an_incident_with_the_cases_records_is_erased_with_its_file(desk):
    desk.build()
    freeze(desk, "T4", "C4")
    freeze(desk, "T1", "C1")
    incident.export(desk.study, "T4", no_personal_data=True)
    assert marked_files(desk.folder) == ["T4.yaml", "store.sqlite"]
    receipt = casereplay.forget(desk.study, "C4")
    assert marked_files(desk.folder) == []
    assert receipt.incidents == ("T4",)
    assert tickets(desk) == ["T1"]
    assert list(reasons(receipt)) == ["the incident T1"]
    assert casereplay.check(desk.study).valid


def test_an_incident_whose_case_was_not_logged_is_found_by_its_records(desk):
    desk.build()
    freeze(desk, "T4", "C4")
    with desk.study.open_store() as store, store.writing():
        incidents.add(store, incidents.incident(store, "T4", 1).model_copy(update={"ticket": "OLD"}), 1)
        erasure.erase_incident(store, "T4")
    assert casereplay.forget(desk.study, "C4").incidents == ("OLD",)
    assert marked_files(desk.folder) == []


def test_an_edited_incident_file_is_listed_and_cannot_be_used_again(desk):
    desk.build()
    freeze(desk, "T4", "C4")
    file = incident.export(desk.study, "T4", no_personal_data=True).file
    file.write_text(file.read_text(encoding="utf-8") + "# My note.\n", encoding="utf-8")
    assert "has been changed" in reasons(casereplay.forget(desk.study, "C4"))["T4.yaml"]
    with pytest.raises(InputError, match="has been forgotten"):
        incident.amend(desk.study, "T4", from_step=0)
    file.unlink()
    freeze(desk, "T4", "C1")
    assert casereplay.forget(desk.study, "C4").incidents == ()


@pytest.mark.parametrize(
    "bring_back",
    [
        lambda desk: freeze(desk, "T4", "C4"),
        lambda desk: casereplay.refresh(desk.study, add=["C4"]),
        lambda desk: casereplay.explain(desk.study, "C4"),
    ],
)
def test_no_command_brings_a_forgotten_case_back(desk, bring_back):
    desk.build()
    casereplay.forget(desk.study, "C4")
    with pytest.raises(InputError, match="has been forgotten"):
        bring_back(desk)


@pytest.mark.parametrize("links", [None, {"account": "004"}, {"account": "4"}])
def test_a_link_that_only_forgotten_cases_have_freezes_no_records(desk, links):
    desk.build()
    casereplay.forget(desk.study, "C4", "C7", "C5")
    options = {"at": datetime(2025, 3, 6, tzinfo=UTC), "rules": ["one-a-year"]}
    with pytest.raises(InputError, match="Only forgotten cases have this session's account"):
        incident.import_trace(desk.study, desk.folder / "trace.json", ticket="T", links=links, **options)
    assert marked_files(desk.folder) == []
    shared = {"account": "002"}  # C2 has it too.
    view = incident.import_trace(desk.study, desk.folder / "trace.json", ticket="T", links=shared, **options)
    assert view.tables["accounts"] == 1


def test_a_link_with_no_time_says_to_add_one(desk):
    view = incident.import_trace(desk.study, desk.folder / "trace.json", ticket="T", links={"account": "001"})
    assert "--at TIME" in view.warnings[-1]


@pytest.mark.parametrize(
    ("message", "quoting"),
    [("Ask Odile Varnhagen", ("C1",)), ("Ring 07700 900123", ("C1",)), ("Ask Odile Smith", ())],
)
def test_a_case_that_quotes_the_forgotten_customer_is_listed(tmp_path, message, quoting):
    desk = Desk(tmp_path / "study").edit("cases.csv", "Refund please", message)
    rows = ["account,since,refunds,name,phone", "004,2025-01-01 08:00,0,Odile Varnhagen,+44 7700 900123"]
    desk.write("accounts.csv", "\n".join([*rows, "001,2025-01-01 08:00,0,Tom Reed,+44 7700 900456"])).build()
    assert casereplay.forget(desk.study, "C4").neighbours.quoting == quoting


def test_a_verified_page_is_removed_or_else_listed_every_time(replayed, tmp_path):
    certificate = tmp_path / "out" / "r.json"
    casereplay.report(replayed.study, out=certificate)
    casereplay.verify(certificate, html=tmp_path / "elsewhere" / "recorded.html", study=replayed.study)
    casereplay.verify(certificate, html=tmp_path / "out" / "unrecorded.html")
    assert list(reasons(casereplay.forget(replayed.study, "C4"))) == ["unrecorded.html"]
    assert not (tmp_path / "elsewhere" / "recorded.html").exists()
    assert list(reasons(casereplay.forget(replayed.study, "C7"))) == ["unrecorded.html"]
    shutil.rmtree(replayed.study.outputs / "receipts")
    assert list(reasons(casereplay.purge(replayed.study))) == ["unrecorded.html"]


def test_a_later_leak_does_not_quote_the_forgotten_case(desk):
    note = f"{MARKER} was charged twice and should be paid"
    desk.edit("cases.csv", f",{MARKER}\n", f",{note}\n").edit("cases.csv", "twice twice", note)
    assert MARKER.lower() in " ".join(desk.build().warnings)
    casereplay.forget(desk.study, "C4")
    assert MARKER.lower() not in desk.build().model_dump_json()
    assert MARKER.lower().encode() not in desk.store_bytes()
    assert marked_files(desk.folder) == []


def test_a_later_warning_does_not_quote_a_row_of_the_forgotten_customer(desk):
    desk.edit("accounts.csv", "\n00", "\n77100").edit("cases.csv", ",00", ",0077100")
    assert any('"771001"' in warning for warning in desk.build().warnings)
    casereplay.forget(desk.study, "C1")
    [warning] = [warning for warning in desk.build().warnings if "leading zeros" in warning]
    assert "771001" not in warning
    assert b"771001" not in desk.store_bytes()


def test_an_error_does_not_quote_the_forgotten_cases_row(desk):
    desk.build()
    casereplay.forget(desk.study, "C4")
    desk.edit("cases.csv", "2025-03-06 09:00", MARKER)
    with pytest.raises(InputError, match="row 5, column arrived: a value"):
        desk.build()


def test_the_forgotten_cases_document_is_neither_named_nor_needed(desk):
    header, *rows = (desk.folder / "cases.csv").read_text(encoding="utf-8").splitlines()
    letters = [f"{row},{MARKER if row.startswith('C4') else 'other'}.txt" for row in rows]
    desk.write("cases.csv", "\n".join([f"{header},letter", *letters])).write("other.txt", "Hello.")
    desk.write(f"{MARKER}.txt", "Dear bank.")
    desk.set({"cases.files": ["letter"], "cases.show": ["account", "message", "asked", "letter"]}).build()
    casereplay.forget(desk.study, "C4")
    desk.build()
    assert marked_files(desk.folder) == []
    (desk.folder / f"{MARKER}.txt").unlink()
    assert desk.build().cases == 5


def test_a_tables_document_is_not_named_once_a_case_is_forgotten(desk):
    desk.write("letters.csv", f"account,at,scan\n004,2025-01-01,{MARKER}.png\n").write(f"{MARKER}.png", "x")
    table = {"source": "letters.csv", "history": {"shape": "events", "at": "at"}, "files": ["scan"]}
    desk.set({"tables.letters": table | {"link": {"account": "case.account"}}})
    assert MARKER in " ".join(desk.build().warnings)
    casereplay.forget(desk.study, "C4")
    assert any("letters.csv, row 2, column scan" in warning for warning in desk.build().warnings)
    assert marked_files(desk.folder) == []


def test_a_build_that_overlaps_the_forgetting_of_an_open_case_stores_nothing(desk):
    with desk.study.open_store() as store:
        prepared = prepare(desk.study.load(), store, lambda *_: None)
        casereplay.forget(desk.study, "C7")
        with pytest.raises(InputError, match="forgotten while"):
            commit(prepared, store)


@pytest.mark.parametrize("erase", [lambda study: casereplay.forget(study, "C4"), casereplay.purge])
def test_written_files_are_removed_wherever_they_are_and_whatever_they_are_named(replayed, tmp_path, erase):
    shared = tmp_path / "shared"
    for name in ("r.html", "r.json", "r.xml", "r.md"):
        casereplay.report(replayed.study, out=shared / name)
    casereplay.export_review(replayed.study, out=shared / "owner.xlsx")
    (shared / "r.html").rename(shared / "renamed.txt")
    shutil.copy(next(replayed.study.outputs.glob("runs/*/*.html")), replayed.folder / "copy.html")
    move_alias("latest", bundled(replayed, "C4").file, 0)
    (shared / "mine.txt").write_text("My own notes.", encoding="utf-8")
    assert len(marked_files(tmp_path)) >= 8
    receipt = erase(replayed.study)
    assert marked_files(tmp_path) == []
    assert [path.name for path in shared.iterdir()] == ["mine.txt"]
    assert receipt.not_reached == ()
    assert erase(replayed.study).not_reached == ()


def test_a_users_work_is_left_and_listed_with_the_reason(replayed, tmp_path):
    folder = replayed.folder
    for name in ("signed.json", "edited.html", "moved.md"):
        casereplay.report(replayed.study, out=folder / name)
    casereplay.sign(folder / "signed.json", casereplay.keygen(folder / "signer").key)
    replayed.edit("edited.html", "</main>", "Approved.</main>")
    (folder / "moved.md").rename(tmp_path / "moved.md")
    fill(replayed.export(), {"C1": "Agent is right"})
    shutil.copy(replayed.study.store_file, folder / "backup.db")
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    why = reasons(casereplay.forget(replayed.study, "C4"))
    assert {path: path.read_bytes() for path in before} == before
    assert "signed certificate" in why["signed.json"]
    assert "has been changed" in why["edited.html"]
    assert "not there now" in why["moved.md"]
    assert "not imported" in why["rulings.xlsx"]
    assert "copy of the store" in why["backup.db"]
    assert f"edited.html: {why['edited.html']}" in replayed.cli("forget", "C4").stdout


def test_purge_leaves_a_stored_workbook_whose_rulings_were_not_imported(replayed):
    [workbook] = replayed.study.outputs.glob("runs/*/*.xlsx")
    fill(workbook, {"C1": "Agent is right"})
    assert "not imported" in reasons(casereplay.purge(replayed.study, dry_run=True))[workbook.name]
    casereplay.import_review(replayed.study, workbook)
    casereplay.purge(replayed.study)
    assert not workbook.exists()


def test_forgetting_in_a_copy_of_a_study_leaves_the_originals_files(replayed, tmp_path):
    casereplay.report(replayed.study, out=replayed.folder / "r.html")
    copy = replayed.copy(tmp_path / "copy")
    assert "another copy" in reasons(casereplay.forget(copy.study, "C4"))["r.html"]
    assert (replayed.folder / "r.html").exists()
    assert not (copy.folder / "r.html").exists()


def test_purge_needs_yes_from_a_terminal_or_from_the_option(desk):
    pty = pytest.importorskip("pty")
    desk.build()
    before = desk.store_bytes()
    assert "--yes" in desk.cli("purge", input="n\n").stderr
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    assert desk.cli("purge", stdin=terminal).returncode == 2
    assert desk.store_bytes() == before
    os.close(keyboard)
    os.close(terminal)
    assert desk.cli("purge", "--yes", input="").returncode == 0
    assert marked_files(desk.folder) == []


def test_a_case_of_the_first_releases_store_can_be_forgotten(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "formats" / "first", tmp_path / "study")
    study = casereplay.Study(folder, folder / "store")
    assert b"Refund again" in study.store_file.read_bytes()
    receipt = casereplay.forget(study, "C2")
    casereplay.build(study)
    stored = [path.read_bytes() for path in study.outputs.rglob("*") if path.is_file()]
    assert b"Refund again" not in b"".join(stored)
    assert sorted(reasons(receipt)) == ["certificate.json", "filled.xlsx"]
    assert casereplay.check(study).valid
