import shutil

import casereplay
from tests.support import ROOT


def test_the_first_version_and_an_unchanged_one_need_no_reason(desk):
    assert desk.build().why is None
    assert desk.build().why is None


def test_a_new_version_says_what_changed_and_that_the_exports_did(desk):
    desk.build()
    desk.edit("cases.csv", "C1,001", "C8,001").edit("cases.csv", "Wrong fee", "Bad fee")
    desk.edit("accounts.csv", "004,2025-01-01 08:00,0", "004,2025-01-01 08:00,3")
    built = desk.build()
    assert built.why == (
        "Since version 1, 1 case joined, 1 case left and 2 scenes changed (in the table accounts and request.message). "
        "The exports have changed."
    )
    assert built.why not in built.warnings
    assert casereplay.log(desk.study)[-1].details["why"] == built.why


def test_a_new_version_says_that_the_study_changed(desk):
    desk.build()
    why = desk.set({"cases.types": {"asked": "text"}}).build().why
    assert "6 scenes changed (in request.asked)" in why
    assert why.endswith(". The study's settings for its cases or tables have changed.")


def test_a_version_from_the_first_release_is_kept_until_its_scenes_differ_and_then_the_upgrade_is_named(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "formats" / "first", tmp_path / "study")
    untouched = casereplay.build(casereplay.Study(shutil.copytree(folder, tmp_path / "same"), tmp_path / "same/store"))
    assert not untouched.new

    cases = folder / "cases.csv"
    cases.write_text(cases.read_text().replace("Wrong fee,12.00", "Wrong fee,(12.00)"))
    built = casereplay.build(casereplay.Study(folder, folder / "store"))
    assert "1 scene changed (in request.asked)" in built.why
    assert "Another release of casereplay built that version" in built.why
    assert built.why in built.warnings
