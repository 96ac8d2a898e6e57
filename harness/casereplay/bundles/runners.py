"""Where a cold start runs. A runner starts an interpreter in an empty folder, and hands it a job."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Literal, NamedTuple, Protocol, TypeAlias, get_args

from casereplay.agents.plan import require
from casereplay.model.base import Json, compact
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import quoted
from casereplay.system.processes import ProcessGroup

RunnerName: TypeAlias = Literal["local", "container"]
LOG_BYTES = 1_000_000
PACKAGE = Path(__file__).parents[1]
BOOT = """\
import json, os, pathlib, shutil, sys, tempfile
job = json.loads(sys.stdin.buffer.readline())
home = pathlib.Path(tempfile.mkdtemp(prefix="casereplay-", dir=".")).resolve()
(home / "_cell").mkdir()
for name, source in job["programs"].items():
    (home / "_cell" / name).write_text(source, encoding="utf-8")
sys.path.append(str(home))
from _cell import driver
try:
    driver.main(job, home)
finally:
    shutil.rmtree(home, ignore_errors=True)
"""
ARGUMENTS = ("-I", "-B", "-c", BOOT)


class RunnerOutput(NamedTuple):
    report: bytes
    """Empty if it did not come to its end."""
    log: bytes


class BundleRunner(Protocol):
    @property
    def name(self) -> RunnerName: ...

    @property
    def runtime(self) -> str:
        """Where the interpreter and the packages come from, for the receipt."""

    def start(self, job: dict[str, Json], seconds: float) -> RunnerOutput: ...


def libraries(python: str) -> tuple[list[str], list[str]]:
    """What casereplay's own interpreter is lent: where casereplay is, and its packages. Never a user's folder."""
    if python != sys.executable:
        return [], []
    lent = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages") and Path(path).is_dir()]
    return [path for path in [str(PACKAGE.parent)] if path not in lent], lent


@dataclass(frozen=True)
class LocalRunner:
    python: str
    name: RunnerName = "local"
    runtime: str = "this machine's"

    def start(self, job: dict[str, Json], seconds: float) -> RunnerOutput:
        first, lent = libraries(self.python)
        kept = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT", *(() if job["isolate"] else ("SSL_CERT_FILE", "SSL_CERT_DIR")))
        blanked = {name: "" for name in os.environ if name not in kept}
        with TemporaryDirectory(prefix="casereplay-", ignore_cleanup_errors=True) as folder, TemporaryFile() as log:
            family = ProcessGroup([self.python, *ARGUMENTS], Path(folder), blanked, subprocess.PIPE, log.fileno())
            report = b""
            try:
                with suppress(subprocess.TimeoutExpired):
                    report = family.head.communicate(as_line(job | {"first": first, "lent": lent}), seconds)[0]
            finally:
                family.kill()
                family.head.wait()
            log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_BYTES))
            return RunnerOutput(report, log.read())


def as_line(job: dict[str, Json]) -> bytes:
    return compact(job).encode(errors="replace") + b"\n"


@contextmanager
def runner_named(name: str, python: str, image: str | None) -> Iterator[BundleRunner]:
    if name not in get_args(RunnerName):
        raise InputError(f"There is no runner {quoted(name)}.", nearest(name, get_args(RunnerName)))
    if name == "local":
        yield LocalRunner(python)
        return
    require("containers", "The container runner")
    from casereplay.bundles.container import container_runner

    with container_runner(python, image) as runner:
        yield runner
