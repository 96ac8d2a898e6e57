"""What one whole command costs, over its whole process tree."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

_SAMPLE_SECONDS = 0.1


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """The peak of the sum of the processes' resident memory, in which a shared library counts once for each."""


def measure(command, folder, environment):
    """The cost, and what the command printed."""
    ended, peaks = threading.Event(), [0]

    def sample(root):
        family = [root]
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error):
                if len(peaks) < 30 or len(peaks) % 10 == 0:  # looking for children is what costs
                    family = [root, *root.children(recursive=True)]
            total = 0
            for process in family:
                with suppress(psutil.Error):
                    total += process.memory_info().rss
            peaks.append(total)

    with TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=os.environ | environment, stdout=output)
        threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)  # which counts the children that the command waited for
        wall, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        ended.set()
        if process.returncode not in (0, 3):  # 3: a small run has too few cases to pass
            raise SystemExit(f"{' '.join(map(str, command))} exited with code {process.returncode}.")
        output.seek(0)
        return Cost(wall, usage.ru_utime + usage.ru_stime, max(*peaks, usage.ru_maxrss * 1024) / 1e6), output.read()
