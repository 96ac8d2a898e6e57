import json
import os
import sqlite3
from pathlib import Path

import pytest

import casereplay
from casereplay import InputError
from casereplay.model.leaks import Leak
from casereplay.store import casesets, erasure, log, runs
from casereplay.store.tables import TABLES
from tests.store.marks import MARKER, files_with_marker, marked, rule_on_it, sqlite, tables_with_marker
from tests.support import Desk, fill


@pytest.fixture(scope="module")
def _ruled(tmp_path_factory):
    desk = marked(Desk(tmp_path_factory.mktemp("ruled") / "study"))
    run = desk.run().run
    casereplay.report(desk.study, out=desk.folder / "old.json")
    rule_on_it(desk)
    desk.score()
    # What a judge, an outage and a doubtful export would leave.
    with desk.study.open_store() as store, store.writing():
        for asked, case in (("named", "C4"), ("unnamed", ""), ("other", "C1")):
            reason = "Polite" if case == "C1" else MARKER
            runs.add_grade(store, run, asked, json.dumps({"answer": "yes", "reason": reason}), case)
        log.record(store, "run", f"Stopped run {run}. {MARKER}", {"run": run, "stopped": MARKER})
        log.record(store, "export", "Wrote it", {"run": run, "path": "/shared/owner.xlsx"})
        latest, draft = casesets.caseset(store), casesets.UnsealedCaseSet()
        draft.members += casesets.members(store, latest.version).values()
        leak = Leak(where="accounts.name", certainty="certain", why=MARKER, examples=("C4",), mend=MARKER)
        casesets.seal(store, draft, latest.census.model_copy(update={"warnings": (MARKER,), "leaks": (leak,)}), "same")
    return desk


@pytest.fixture
def ruled(_ruled, tmp_path):
    return _ruled.copy(tmp_path / "study")


def stored_workbook(desk):
    [path] = desk.study.outputs.glob("runs/*/review-v1-*.xlsx")
    return path


@pytest.mark.parametrize("erase", [lambda study: casereplay.forget(study, "C4"), casereplay.purge])
def test_an_erased_cases_text_is_in_no_byte_of_the_stores_folder(ruled, erase):
    if erase is not casereplay.purge:
        fill(stored_workbook(ruled), {"C4": {"Ruling": "Exclude case", "Reason": MARKER}, "C1": "Agent is right"})
    with sqlite(ruled.study) as connection:
        assert tables_with_marker(connection, TABLES) == {"blobs", "builds", "rulings", "trials", "grades", "events"}
    assert {*files_with_marker(ruled.study.outputs)} == {".html", ".sqlite", ".xlsx"}
    head = casereplay.verify_log(ruled.study).head
    receipt = erase(ruled.study)
    assert files_with_marker(ruled.study.outputs) == []
    assert json.loads(receipt.path.read_text(encoding="utf-8"))["head"] == casereplay.verify_log(ruled.study).head
    assert casereplay.verify_log(ruled.study, head=head).valid
    with sqlite(ruled.study) as connection:
        assert tables_with_marker(connection, TABLES) == set()
        with pytest.raises(sqlite3.IntegrityError, match="sealed"):
            connection.execute("delete from events")


def test_the_other_cases_keep_their_scenes_trials_and_grades(ruled):
    def others():
        scenes = [scene for version in (1, 2) for scene in casereplay.scenes(ruled.study, version=version)]
        return [scene for scene in scenes if scene.id != "C5"], ruled.trials("C1", "C2", "C6")

    before = others()
    receipt = casereplay.forget(ruled.study, "C5")  # it shares a chunk with C2
    assert others() == before
    assert list(ruled.cases()) == ["C1", "C2", "C3", "C4", "C6"]
    with ruled.study.open_store() as store:
        assert casesets.forgotten(store) == {"C5"}
        assert len(casesets.members(store, 1, with_forgotten=True)) == 6
        grades = {name: json.loads(body) for name, body in runs.grades(store, receipt.runs[0]).items()}
    assert grades["other"]["reason"] == "Polite"
    assert grades["unnamed"]["answer"] == "yes"


def test_the_receipt_says_where_the_customer_may_remain(ruled):
    (stored_workbook(ruled).parent / "notes.csv").write_text("mine", encoding="utf-8")
    receipt = casereplay.forget(ruled.study, "C5")
    assert receipt.neighbours.linked == {"accounts": ("C2",)}
    assert receipt.versions == (1, 2)
    assert receipt.exports == ("accounts.csv", "cases.csv")
    assert "/shared/owner.xlsx" in receipt.exported
    assert [path.read_text(encoding="utf-8") for path in receipt.files.left] == ["mine"]


def test_a_case_can_be_forgotten_without_the_study(ruled):
    ruled.study.file.unlink()
    receipt = casereplay.forget(ruled.study, "C4")
    assert receipt.neighbours is None
    assert receipt.exports is None
    assert files_with_marker(ruled.study.outputs) == []


def test_rulings_typed_for_other_cases_are_kept_and_still_import(ruled):
    filled = fill(stored_workbook(ruled), {"C4": "Exclude case", "C1": "Agent is right"})
    files = casereplay.forget(ruled.study, "C4").files
    assert files.filled_in == (filled,)
    assert filled.exists() is False
    imported = casereplay.import_review(ruled.study, files.rulings_kept[filled])
    assert [(ruling.case, ruling.outcome) for ruling in imported.rulings] == [("C1", "refuse")]


def test_a_certain_leak_is_not_forgotten_with_its_wording(ruled):
    casereplay.forget(ruled.study, "C4")
    with ruled.study.open_store() as store:
        assert [leak.where for leak in casesets.caseset(store).census.leaks] == ["accounts.name"]
        assert casesets.built_from(store, "same") is None


def test_a_command_that_began_earlier_cannot_store_the_case_again(ruled):
    trials = ruled.trials("C4")
    [run] = casereplay.forget(ruled.study, "C4").runs
    with ruled.study.open_store() as store, store.writing():
        draft, known = casesets.UnsealedCaseSet(), len(casesets.rulings(store))
        draft.members += casesets.members(store, 1, with_forgotten=True).values()
        with pytest.raises(InputError, match="has been forgotten"):
            casesets.seal(store, draft, casesets.caseset(store).census, "")
        with pytest.raises(InputError, match="has been forgotten"):
            casesets.append_rulings(store, ['{"case": "C4"}'], known)
        runs.add_trials(store, run, [(9, runs.PackedTrial.of(trial)) for trial in trials])
        assert runs.trials(store, run, ["C4"]) == {"C4": []}


def test_a_mistyped_id_a_dry_run_and_a_run_in_progress_erase_nothing(ruled):
    before = ruled.store_bytes(), files_with_marker(ruled.study.outputs)
    with pytest.raises(InputError, match=r"has a case .c4.\. Did you mean .C4."):
        casereplay.forget(ruled.study, "C1", "c4")
    [run] = casereplay.forget(ruled.study, "C4", dry_run=True).runs
    assert casereplay.purge(ruled.study, dry_run=True).path is None
    with ruled.study.open_store() as store, store.holding(run), pytest.raises(InputError, match="still going"):
        casereplay.forget(ruled.study, "C4")
    assert (ruled.store_bytes(), files_with_marker(ruled.study.outputs)) == before


def test_an_interrupted_forget_leaves_the_database_sealed_and_whole_and_can_be_repeated(ruled, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    before = ruled.store_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(erasure, "_erase_entries", fail)
        casereplay.forget(ruled.study, "C4")
    assert ruled.store_bytes() == before
    assert [casereplay.forget(ruled.study, "C4").versions for _ in range(2)] == [(1, 2)] * 2
    assert casereplay.verify_log(ruled.study).valid


@pytest.mark.parametrize(
    ("erase", "finding"),
    [(lambda study: casereplay.forget(study, "C4"), "cases were forgotten"), (casereplay.purge, "were purged")],
)
def test_a_signed_certificate_still_verifies_and_says_why_it_was_not_recomputed(ruled, erase, finding):
    assert casereplay.verify(ruled.folder / "old.json", study=ruled.study).recomputed
    casereplay.sign(ruled.folder / "old.json", casereplay.keygen(ruled.folder / "signer").key)
    erase(ruled.study)
    checked = casereplay.verify(ruled.folder / "old.json", study=ruled.study)
    assert checked.valid is True
    assert checked.recomputed is False
    assert finding in checked.findings[-1]


def test_a_later_build_leaves_the_case_out_and_its_certificate_is_recomputed(ruled):
    casereplay.forget(ruled.study, "C4")
    ruled.build()
    certificate = casereplay.report(ruled.study, out=ruled.folder / "new.json")
    assert certificate.caseset.version == 3
    assert "C4" not in ruled.cases()
    assert files_with_marker(ruled.score().report.parents[2]) == []
    casereplay.forget(ruled.study, "C4")
    checked = casereplay.verify(ruled.folder / "new.json", study=ruled.study)
    assert checked.valid is True
    assert checked.recomputed is True


def test_after_a_purge_the_log_stays_and_the_same_cases_build_under_a_new_number(ruled):
    kinds = [entry.kind for entry in casereplay.log(ruled.study)]
    casereplay.purge(ruled.study)
    assert [entry.kind for entry in casereplay.log(ruled.study)] == [*kinds, "purge"]
    with pytest.raises(InputError, match="no case set"):
        ruled.cases()
    result = ruled.run("sound")
    assert result.caseset.version == 3
    assert ruled.cases()["C4"].ruling is None


def test_the_command_runs_unattended_but_asks_on_a_terminal(ruled):
    pty = pytest.importorskip("pty")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    declined = ruled.cli("forget", "C5", stdin=terminal)
    os.close(keyboard), os.close(terminal)
    assert declined.returncode == 2
    assert "C5" in ruled.cases()
    done = ruled.cli("forget", "C5", input="")
    assert done.returncode == 0
    assert "C5" not in ruled.cases()
    assert "the scenes of C2, through the link of accounts" in done.stdout
    assert (ruled.folder / Path(done.stdout.split("Receipt: ")[1].splitlines()[0])).is_file()
