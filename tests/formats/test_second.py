"""The formats that came with incidents. All of it is invented. `store-0002` is from the release before."""

import re
import shutil
import sqlite3
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import pytest

import casereplay
from casereplay import InputError, incident
from casereplay.store.database import SCHEMA
from tests.store.marks import tamper
from tests.support import AGENTS

KEPT = Path(__file__).parent / "second"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(KEPT, tmp_path / "study")


@pytest.fixture
def study(folder):
    return casereplay.Study(folder, folder / "store")


@pytest.fixture
def older(folder):
    shutil.rmtree(folder / "incidents")
    return casereplay.Study(folder, folder / "store-0002")


def dump(file):
    with closing(sqlite3.connect(file)) as store:
        return list(store.iterdump())


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("store", "incidents"), [("store", 1), ("store-0002", 0)])
def test_the_store_opens_whole_and_is_left_as_it_is(folder, store, incidents):
    study, before = casereplay.Study(folder, folder / store), files(folder)
    found = casereplay.check(study)
    assert found.damage == ()
    assert found.notes == ()
    assert [found.checked[part] for part in ("version", "ruling", "trial", "incident")] == [2, 1, 12, incidents]
    assert [case.expected for case in casereplay.cases(study)][:2] == ["pay", "escalate"]
    assert casereplay.show(study, "C2").tables["accounts"][0]["refunds"] == 1
    assert [trial.decision for trial in casereplay.trials(study, cases=["C2", "C3"])] == ["pay"] * 2 + ["escalate"] * 2
    assert files(folder) == before


def test_the_first_store_is_whole_too():
    assert casereplay.check(casereplay.Study(KEPT, KEPT.parent / "first/store")).damage == ()


def test_the_signed_certificate_verifies_and_the_study_still_gives_its_verdict(study, folder):
    found = casereplay.verify(folder / "certificate.json", [folder / "signer.pub"], study=study)
    assert found.problems == ()
    assert found.recomputed is True
    assert [signer.trusted for signer in found.signers] == [True]
    result = casereplay.score(study)
    assert result.caseset.version == 2
    assert result.verdict == "fail"
    assert result.gates["rules"].failed_cases == ("C2", "C5")
    assert [(one.ticket, one.verdict) for one in result.incidents] == [("INC-1", "fail")]


def test_the_workbook_imports(study, folder):
    imported = casereplay.import_review(study, folder / "filled.xlsx")
    assert imported.already == 1
    assert [(ruling.case, ruling.outcome) for ruling in imported.rulings] == [("C5", "refuse")]


@pytest.mark.parametrize("without", ["store", "incidents"])
@pytest.mark.slow
def test_the_incident_opens_from_the_store_alone_and_from_its_file_alone(study, folder, without):
    shutil.rmtree(folder / without)
    (folder / "agents.py").write_text(AGENTS)
    assert [one.incident for one in incident.summaries(study)] == ["INC-1"]
    assert incident.reproduce(study, "INC-1", "lenient", draws=1, concurrency=1).failed == 1


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("update incidents set body = swap(body, 'One more', 'Two more')", "has been changed"),
        ("update incidents set ticket = 'INC-2'", "not the one in the log"),
        ("delete from incidents", "It is missing."),
    ],
)
def test_a_damaged_incident_is_named(study, script, said):
    tamper(study.store_file, script)
    assert [
        one for one in casereplay.check(study).damage if one.where.startswith('incident "INC-') and said in one.problem
    ]


def test_an_older_store_is_copied_before_it_is_migrated_and_erasure_removes_the_copy(older):
    before, copy = dump(older.store_file), older.store_file.with_name("store.sqlite.schema-0002")
    assert casereplay.score(older).caseset.version == 2
    assert dump(copy) == before
    assert copy.stat().st_mode & 0o777 == 0o600
    assert f"INSERT INTO \"alembic_version\" VALUES('{SCHEMA}');" in dump(older.store_file)
    assert casereplay.check(older).notes[0].endswith(str(copy))
    assert casereplay.forget(older, "C5", dry_run=True).copies == (str(copy),)
    assert copy.exists() is True
    assert casereplay.forget(older, "C5").copies == (str(copy),)
    assert copy.exists() is False


@pytest.mark.parametrize("erase", [casereplay.purge, lambda study: casereplay.forget(study, "C5")])
@pytest.mark.slow
def test_an_erasure_that_itself_migrates_leaves_no_copy(older, erase):
    erase(older)
    assert not [path for path, content in files(older.outputs).items() if b"One more" in content]


@pytest.mark.slow
def test_a_store_that_cannot_be_copied_is_not_migrated(older):
    before = older.store_file.read_bytes()
    older.store_file.with_name("store.sqlite.schema-0002").mkdir()
    with pytest.raises(InputError, match="must be copied before it is migrated"):
        casereplay.score(older)
    assert files(older.outputs) == {older.store_file: before}


@pytest.mark.parametrize(
    "command",
    [
        *(casereplay.build, casereplay.check, casereplay.log, casereplay.purge, casereplay.score, incident.summaries),
        lambda study: casereplay.run(study, "sound"),
        lambda study: casereplay.resume(study, "lenient"),
        lambda study: casereplay.forget(study, "C1"),
        lambda study: casereplay.import_review(study, KEPT / "filled.xlsx"),
    ],
)
def test_a_store_from_a_newer_release_is_refused_and_nothing_beside_it_is_touched(study, folder, command):
    (folder / "agents.py").write_text(AGENTS)
    tamper(study.store_file, f"update alembic_version set version_num = '{int(SCHEMA) + 1:04}'")
    before, changed = files(folder), study.outputs.stat().st_mtime_ns
    with pytest.raises(InputError, match="newer casereplay"):
        command(study)
    assert files(folder) == before
    assert study.outputs.stat().st_mtime_ns == changed


def test_nothing_kept_holds_a_path_or_the_name_of_whoever_made_it():
    texts = list(files(KEPT).values())
    with zipfile.ZipFile(KEPT / "filled.xlsx") as book:
        texts += map(book.read, book.namelist())
    for file in KEPT.glob("*/store.sqlite"):
        packed = (bytes.fromhex(data) for data in re.findall("X'([0-9A-F]+)'", "".join(dump(file))))
        texts += [zlib.decompress(data) for data in packed if data[:1] != b"{"]
        assert {entry.who for entry in casereplay.log(casereplay.Study(KEPT, file.parent))} == {"analyst"}
    assert re.findall(rb"/(?:tmp|home|Users|root|work)/.{0,40}|\broot\b", b"\n".join(texts)) == []
