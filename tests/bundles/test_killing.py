import os
import subprocess
import sys

import pytest

from casereplay.bundles.commands.inspect import verify
from casereplay.bundles.commands.replay import replay
from tests.bundles.support import members, write
from tests.support import ROOT


@pytest.mark.slow
def test_a_collector_killed_at_fifty_seeded_points_leaves_nothing_ready_that_is_not_whole(tmp_path):
    write(tmp_path, {"repo/job.py": "print(1 / 0)", "tmp/.keep": ""})
    argv, environment = (
        [sys.executable, "-m", "tests.bundles.killed", tmp_path],
        os.environ | {"TMPDIR": str(tmp_path / "tmp")},
    )
    done = subprocess.run(argv, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["-9"] * 50, done.stderr
    left = {file: verify(file).status for file in tmp_path.glob("killed-*/*")}
    ready, whole = [file for file in left if left[file] == "READY"], members(tmp_path / "whole" / "bundle.zip").keys()
    assert 0 < len(ready) < len(left)
    assert {status for file, status in left.items() if file.name == "bundle.zip"} == {"READY"}
    assert {(members(file).keys() == whole, replay(file).status) for file in ready} == {(True, "REPRODUCED")}
