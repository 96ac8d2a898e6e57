"""A bundle packs none of casereplay's own files, under any name. All records are invented."""

import gzip
import json
import shutil

import pytest

import casereplay
from casereplay.bundles.own_files import OwnFile, kind_of_content, kind_of_file
from tests.bundles.support import SAMPLE, bundled_command, commit, everything, members, zipped
from tests.store.marks import holds_marker, marked
from tests.support import ROOT, Desk

FORMATS = ROOT / "tests" / "formats"
KEPT = {
    FORMATS / "first" / "certificate.json": OwnFile.CERTIFICATE,
    FORMATS / "first" / "filled.xlsx": OwnFile.WORKBOOK,
    FORMATS / "first" / "store" / "store.sqlite": OwnFile.STORE,
    FORMATS / "second" / "store" / "store.sqlite": OwnFile.STORE,
    FORMATS / "second" / "incidents" / "one-a-year" / "INC-1.yaml": OwnFile.INCIDENT,
    SAMPLE: OwnFile.BUNDLE,
}


@pytest.mark.parametrize("wrap", [bytes, gzip.compress, lambda content: zipped({"a/b": content})])
@pytest.mark.parametrize(("path", "kind"), KEPT.items())
def test_a_released_file_is_recognised_by_its_content(path, kind, wrap):
    assert kind_of_content(wrap(path.read_bytes())) is kind


def test_a_certificate_is_recognised_though_it_was_reformatted():
    document = json.loads((FORMATS / "first" / "certificate.json").read_bytes())
    assert kind_of_content(json.dumps(document, sort_keys=True).encode()) is OwnFile.CERTIFICATE


def test_source_code_that_mentions_our_marks_is_not_taken_for_a_report():
    sources = [*(ROOT / "harness" / "casereplay").rglob("*.py"), FORMATS / "first" / "casereplay.yaml"]
    assert [path for path in sources if kind_of_file(path)] == []


@pytest.mark.slow
def test_a_commands_bundle_has_no_report_workbook_store_export_or_key(tmp_path):
    key = "an-invented-phrase-that-is-long-enough"
    desk = marked(Desk(tmp_path / "study")).write("job.py", "raise KeyError('rate')\n")
    desk.run()
    for number, kind in enumerate(("html", "json", "junit", "md")):
        casereplay.report(desk.study, out=tmp_path / "written", format=kind)
        (tmp_path / "written").rename(desk.folder / f"file{number}.txt")
    desk.export().rename(desk.folder / "file4.bin")
    shutil.copy(desk.study.store_file, desk.folder / "file5.db")
    shutil.copy(desk.folder / "cases.csv", desk.folder / "file6.txt")
    shutil.copy(desk.folder / "file0.txt", desk.folder / "deleted.txt")
    desk.write("phrase", key).write("file7.sh", f"echo {key}\n")
    desk.set({"protect": {"pseudonymise": ["request.account"], "key_file": "phrase"}})
    commit(desk.folder)
    (desk.folder / "deleted.txt").unlink()
    made = bundled_command(desk.folder)
    assert made.status == "READY"
    assert not any(map(holds_marker, members(made.file).values()))
    assert key not in everything(made.file)
    left_out = {path.name for path in desk.folder.glob("file*")} | {"deleted.txt", "phrase"}
    assert left_out <= made.left_out.keys()
