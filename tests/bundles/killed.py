"""Collects one bundle in the folder that it is given, and then again in children that are killed at seeded lines.

The first collection's cold start is kept and served to the children, so that fifty take seconds.
"""

import os
import random
import signal
import sys
from pathlib import Path

from casereplay.bundles import runners
from casereplay.bundles.commands.create import create_for_command

POINTS = 50
WATCHED = (f"{os.sep}bundles{os.sep}", "zipfile", "output_files")


def collect(folder, name, fatal=None):
    """Gives the function of each line that it ran."""
    lines = []

    def step(frame, event, _):
        if event == "line":
            lines.append(frame.f_code.co_name)
            if len(lines) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
        return step

    sys.settrace(lambda frame, *_: step if any(part in frame.f_code.co_filename for part in WATCHED) else None)
    create_for_command("T1", "{python} job.py", folder / name / "bundle.zip", folder=folder / "repo")
    sys.settrace(None)
    return lines


def main(folder):
    kept, start = [], runners.LocalRunner.start
    runners.LocalRunner.start = lambda *given: kept[0] if kept else kept.append(start(*given)) or kept[0]
    collect(folder, "warm")
    lines, draw = collect(folder, "whole"), random.Random(8)
    writing = [n for n, name in enumerate(lines, 1) if name == "write_new"]
    # Few lines write, and they matter most, so each of them is among the points.
    points = [*writing, *draw.sample(range(1, len(lines)), POINTS - len(writing))]
    for number, point in enumerate(points):
        if not (child := os.fork()):
            collect(folder, f"killed-{number}", point)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
