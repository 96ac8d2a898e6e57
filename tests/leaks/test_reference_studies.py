"""The audit on other people's records, which are kept outside the repository."""

import os
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import casereplay
from tests.support import Desk

pytestmark = pytest.mark.slow
BACK_FILLED = ["closed_code", "resolved_by", "resolved_at", "closed_at"]


def reference_desk(folder, name):
    if not (reference := os.environ.get("CASEREPLAY_REFERENCE")):
        pytest.skip("CASEREPLAY_REFERENCE names no folder of reference studies")
    for file in Path(reference, "data", name).iterdir():
        shutil.copyfile(file, folder / file.name)
    return Desk(folder, YAML(typ="safe").load(folder / "casereplay.yaml"))


def suspects(desk):
    return [leak.where for leak in casereplay.audit(desk.study).leaks if leak.certainty == "suspect"]


def test_a_back_filled_column_is_the_first_suspect_of_the_service_desk(tmp_path):
    desk = reference_desk(tmp_path, "service-desk")
    desk.set({"cases.show": [*desk.settings["cases"]["show"], *BACK_FILLED]})
    assert suspects(desk) == ["request.resolved_by", "request.closed_code"]


@pytest.mark.parametrize("name", ["service-desk", "complaints"])
def test_a_real_study_that_hides_its_later_columns_has_no_suspect(tmp_path, name):
    assert suspects(reference_desk(tmp_path, name)) == []
