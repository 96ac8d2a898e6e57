"""What users stored with a release must open in every later one. Add a folder for a new format; change none."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import casereplay
from casereplay.reporting.certificate import Certificate
from casereplay.store.database import SCHEMA

KEPT = Path(__file__).parent / "first"


@pytest.fixture
def study(tmp_path):
    folder = shutil.copytree(KEPT, tmp_path / "study")
    return casereplay.Study(folder, folder / "store")


def test_the_first_store_opens_whole(study):
    assert [entry.kind for entry in casereplay.log(study)] == ["version", "run", "score", "ruling", "version"]
    assert [case.expected for case in casereplay.cases(study, version=1)][:2] == ["pay", "refuse"]
    assert [case.expected for case in casereplay.cases(study)][:2] == ["pay", "escalate"]
    assert casereplay.show(study, "C2").tables["accounts"][0]["refunds"] == 1
    assert [trial.decision for trial in casereplay.trials(study, cases=["C3"])] == ["escalate"] * 2


def test_the_first_study_gives_the_digests_and_the_certificate_that_it_gave(study):
    kept = Certificate.model_validate_json((KEPT / "certificate.json").read_text(encoding="utf-8"))
    result = casereplay.score(study)
    later_keys = dict.fromkeys(["more_cases", "rate", "effective_cases"])
    gates = {name: gate.model_copy(update=later_keys) for name, gate in result.gates.items()}
    assert result.caseset == kept.caseset
    assert result.reasons == ()
    assert gates == kept.gates
    assert json.loads((KEPT / "certificate.json").read_text(encoding="utf-8"))["gates"]["rules"]["failed"] == 2


def test_the_first_workbook_imports(study):
    imported = casereplay.import_review(study, KEPT / "filled.xlsx")
    assert imported.already == 1
    assert [(ruling.case, ruling.outcome) for ruling in imported.rulings] == [("C5", "refuse")]


def test_reading_the_first_store_leaves_it_as_it_is_and_writing_migrates_it(study):
    before = study.store_file.read_bytes()
    trials = list(casereplay.trials(study))
    assert study.store_file.read_bytes() == before
    casereplay.score(study)
    with closing(sqlite3.connect(study.store_file)) as store:
        assert store.execute("select version_num from alembic_version").fetchall() == [(SCHEMA,)]
    assert list(casereplay.trials(study)) == trials
