"""What a build stores, and when it may be skipped."""

import os

import casereplay
from casereplay.store import casesets
from tests.support import table_desk


def test_an_unlinked_table_is_stored_once_for_each_state(tmp_path):
    rows = [f"{code},2025-01-01,1" for code in range(50)] + [f"{month},2025-0{month}-01,2" for month in (2, 3, 4)]
    table = {"history": {"shape": "versions", "key": ["code"], "valid_from": "since"}}
    arrivals = [f"2025-0{month}-{day} 09:00" for month in (1, 2, 3, 4) for day in range(10, 20)]
    desk = table_desk(tmp_path, "\n".join(["code,since,fee", *rows]), table, arrivals)
    desk.build()
    with desk.study.open_store() as store:
        scenes = casesets.scenes(store, list(casesets.members(store, 1).values()))
        assert len({scene.tables["t"] for scene in scenes}) == 4


def test_an_unchanged_study_is_not_read_again(desk):
    desk.build()
    steps = []
    assert not casereplay.build(desk.study, progress=lambda *step: steps.append(step)).new
    assert steps == []


def test_a_change_that_keeps_an_exports_size_and_date_is_seen(desk):
    desk.build()
    before = (desk.folder / "cases.csv").stat()
    desk.edit("cases.csv", "One more", "Two more")
    os.utime(desk.folder / "cases.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert desk.scenes()["C5"].request["message"] == "Two more"


def test_an_export_that_changed_during_a_build_and_was_put_back_is_read_again(desk):
    def change(doing, *_):
        if doing == "Reading the exports":
            desk.edit("cases.csv", "One more", "Half written")

    casereplay.build(desk.study, progress=change)
    assert desk.edit("cases.csv", "Half written", "One more").scenes()["C5"].request["message"] == "One more"
