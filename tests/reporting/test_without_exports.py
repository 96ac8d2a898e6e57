"""A stored run is reported after what it was built from has been removed."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import casereplay
from tests.support import ACCOUNTS, CASES, ROOT, counts, sheet_rows


def report(desk, run="sound", name="certificate.json"):
    return casereplay.report(desk.study, run, out=desk.folder / name)


def content(certificate):
    return certificate.model_dump(exclude={"tested": {"scored_at", "log_head"}})


def remove(desk, *names):
    for name in names or ("cases.csv", "accounts.csv"):
        (desk.folder / name).unlink()


def concerns(certificate):
    return [concern.id for concern in certificate.concerns]


def test_a_pass_is_reported_and_verified_without_the_exports(replayed):
    before = report(replayed)
    remove(replayed)
    after = report(replayed)
    assert after.verdict == "pass"
    assert content(after) == content(before)
    verified = casereplay.verify(replayed.folder / "certificate.json", study=replayed.study)
    assert verified.valid
    assert verified.recomputed


@pytest.mark.slow
def test_every_reading_command_works_without_the_exports(replayed, caplog):
    remove(replayed, "accounts.csv")
    for name in ("r.html", "r.xml", "r.md"):
        assert report(replayed, "lenient", name).verdict == "fail"
    assert casereplay.compare(replayed.study, "lenient", "sound").gates["rules"].fixed == ("C2", "C5")
    assert "C5" in sheet_rows(replayed.export())
    assert casereplay.review_status(replayed.study).open == ("C5",)
    assert "The stored case set version 1 is used." in caplog.text


@pytest.mark.slow
def test_stored_rulings_count_without_the_exports(replayed):
    replayed.rule({"C5": "Agent is right"})
    remove(replayed)
    assert counts(report(replayed), "outcome") == (6, 0, 0)


@pytest.mark.parametrize("change", [{"cases.group": "account"}, {"cases.outcome.map.PAID": "refuse"}])
def test_changed_settings_hold_a_pass_back(replayed, change):
    remove(replayed)
    certificate = report(replayed.set(change))
    assert certificate.verdict == "insufficient"
    assert "outdated-case-set" in concerns(certificate)
    assert casereplay.verify(replayed.folder / "certificate.json", study=replayed.study).valid


def test_a_change_to_the_export_that_is_left_holds_a_pass_back(replayed):
    remove(replayed, "accounts.csv")
    replayed.edit("cases.csv", "7.25,PAID", "7.25,DENIED")
    assert concerns(report(replayed)) == ["outdated-case-set"]


@pytest.mark.slow
def test_stricter_gates_apply_without_the_exports(replayed):
    remove(replayed)
    assert report(replayed.set({"gates.outcome.max_failures": 0})).verdict == "fail"


@pytest.mark.slow
def test_the_audit_of_the_run_counts_after_a_build_that_did_not_audit(replayed):
    replayed.edit("cases.csv", "Anyone there?", "Hello?").build()
    remove(replayed)
    assert report(replayed).verdict == "pass"


@pytest.mark.slow
def test_a_broken_export_holds_a_pass_back_and_is_an_error_to_score(replayed):
    replayed.edit("cases.csv", "2025-03-03 09:00", "soon")
    assert concerns(report(replayed)) == ["outdated-case-set"]
    with pytest.raises(casereplay.InputError, match="soon"):
        replayed.score()


def test_a_store_from_the_first_release_is_reported_as_not_audited(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/first", tmp_path / "study", ignore=shutil.ignore_patterns("*.csv"))
    certificate = casereplay.report(casereplay.Study(folder, folder / "store"), out=tmp_path / "r.html")
    assert certificate.gates["rules"].failed == 2
    assert "suspected-leak" in concerns(certificate)
    assert "outdated-case-set" not in concerns(certificate)


@pytest.mark.slow
@pytest.mark.parametrize("gone", ["accounts-2.csv", "letter.txt", "source.db", "protect.key"])
def test_the_certificate_is_the_same_whichever_input_is_gone(desk, gone):
    header, *rows = ACCOUNTS.splitlines(keepends=True)
    desk.write("accounts-1.csv", header + "".join(rows[:3])).write("accounts-2.csv", header + "".join(rows[3:]))
    header, *rows = CASES.splitlines()
    desk.write("cases.csv", "\n".join([f"{header},letter", *(f"{row},letter.txt" for row in rows)]))
    desk.write("letter.txt", "Dear bank").write("protect.key", "k" * 32)
    with closing(sqlite3.connect(desk.folder / "source.db")) as database:
        database.executescript("create table fees (fee); insert into fees values (5)")
    fees = {"source": {"url": "sqlite:///source.db", "query": "select * from fees"}, "history": {"shape": "static"}}
    desk.set(
        {
            "tables.accounts.source": "accounts-*.csv",
            "tables.fees": fees,
            "cases.show": ["account", "message", "asked", "letter"],
            "cases.files": ["letter"],
            "protect": {"in_text": ["emails"], "key_file": "protect.key"},
        }
    )
    desk.run("sound")
    before = report(desk)
    remove(desk, gone)
    assert content(report(desk)) == content(before)
