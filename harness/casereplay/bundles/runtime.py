"""Finds this machine's interpreter, packages and surroundings, and compares them with those of a bundle."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from importlib.resources import files
from pathlib import Path

from casereplay.bundles.bundle import Bundle, Tree
from casereplay.bundles.errors import BundleError
from casereplay.bundles.manifest import Observed, Runtime
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.words import count, listed, plain

_CLOCK_TOLERANCE = timedelta(minutes=5)
"""A busy machine may take this long to start a process."""
_PROBE_TIMEOUT_SECONDS = 60
_MAX_SHEBANG_BYTES = 500
_PYTHON_PROGRAM = re.compile(r"python[\d.]*(\.exe)?")
_ZONE_NAME = re.compile(r"[\w+-]{1,40}(/[\w+-]{1,40}){0,2}")
_FIELD_TITLES = {
    "utc_offsets": "time zone's offset from UTC",
    "first_draw": "first random number",
    "decimal_point": "decimal point",
}


class Probe(Frozen):
    """What `bootstrap.probe` prints about an interpreter."""

    observed: Observed
    executable: str
    prefixes: tuple[str, ...]
    python: str
    platform: str
    packages: dict[str, str]
    needs: tuple[str, ...]


def read_bootstrap_source(name: str) -> str:
    return files("casereplay.bundles.bootstrap").joinpath(name).read_text(encoding="utf-8")


def probe_interpreter(python: str) -> Probe | None:
    """Asks an interpreter what it has installed, or returns None if it cannot say. It runs none of a bundle's code."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        argv = [python, "-I", "-B", "-c", read_bootstrap_source("probe.py"), "null"]
        process = subprocess.run(argv, capture_output=True, timeout=_PROBE_TIMEOUT_SECONDS)
        return Probe.model_validate(json.loads(process.stdout))
    return None


def find_interpreter_of(program: str) -> str | None:
    """Returns the Python interpreter that a program is, or that runs it, as with `pytest`. Others give None."""
    if program == "{python}":
        return sys.executable
    python = shutil.which(program)
    if python is not None and not is_python(program):
        python = _read_python_shebang(Path(python))
    if python is None:
        return None
    probe = probe_interpreter(str(Path(python).absolute()))
    if probe is None:
        raise InputError(f"{python} cannot be asked what it has installed.", "Use Python 3.9 or later.")
    return probe.executable


def _read_python_shebang(script: Path) -> str | None:
    with script.open("rb") as file:
        first_line = file.readline(_MAX_SHEBANG_BYTES).decode(errors="replace").strip()
    if not first_line.startswith("#!"):
        return None
    interpreter = first_line.removeprefix("#!").strip().rpartition(" ")[2]
    if not is_python(interpreter):
        return None
    return shutil.which(interpreter) or interpreter


def is_python(program: str) -> bool:
    return bool(_PYTHON_PROGRAM.fullmatch(Path(program).name))


def choose_python(bundle: Bundle) -> str:
    """Returns casereplay's own interpreter, unless the bundle is of a command that only one on the PATH suits."""
    runtime = bundle.manifest.runtime
    if bundle.agent or not runtime.python:
        return sys.executable
    for python in filter(None, [sys.executable, shutil.which("python3"), shutil.which("python")]):
        probe = probe_interpreter(python)
        if probe is None:
            continue
        with suppress(BundleError):
            check_runtime(runtime, probe)
            return probe.executable
    return sys.executable


def find_third_party_imports(*trees: Tree) -> list[str]:
    """Returns the top-level modules that these files import, apart from their own and the standard library's."""
    imported: set[str] = set()
    local_names: set[str] = set()
    for tree in trees:
        for path, content in tree.items():
            if path.endswith(".py"):
                imported.update(module.partition(".")[0] for module in _find_imports(content.data))
                local_names.update(Path(part).stem for part in path.split("/"))
    return sorted(imported - local_names - sys.stdlib_module_names)


def _find_imports(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module or ""


def local_zone() -> str:
    """Returns the name of this machine's time zone, or UTC if the zone is known only by a path."""
    setting = os.environ.get("TZ", "").removeprefix(":") or str(Path("/etc/localtime").resolve())
    name = setting.rpartition("zoneinfo/")[2]
    has_drive_letter = name[1:2] == ":"
    if name.startswith(("/", "\\")) or has_drive_letter:
        return "UTC"
    return name


def local_locale() -> str:
    return os.environ.get("LC_ALL") or os.environ.get("LANG") or os.environ.get("LC_CTYPE") or "C.UTF-8"


def read_zone_file(zone: str) -> bytes:
    """Returns a time zone's file. It is empty for a zone that is written as a rule, such as CET-1CEST."""
    path = files("tzdata.zoneinfo").joinpath(zone)
    if _ZONE_NAME.fullmatch(zone) and path.is_file():
        return path.read_bytes()
    return b""


def check_runtime(runtime: Runtime, probe: Probe) -> None:
    """Raises an error unless the probe found the bundle's minor version of Python, and each package that it needs."""
    if runtime.python and runtime.python.split(".")[:2] != probe.python.split(".")[:2]:
        problem = f"The bundle was made with {runtime.python}, and this is {probe.python}."
        fix = "Install casereplay with that version or, for a command, put that version first on the PATH."
        raise BundleError("STATE_MISMATCH", f"{problem} {fix}")
    missing = []
    different = []
    for name in dict.fromkeys(runtime.needs):
        version = runtime.packages.get(name)
        if name not in probe.packages:
            missing.append(f"{name} {version}")
        elif probe.packages[name] != version:
            different.append(f"{name} {version} (here {probe.packages[name]})")
    fix = "casereplay installs nothing itself. `bundle unpack` writes a requirements file that you can install."
    if missing:
        raise BundleError("MISSING_INPUT", f"The bundle's code needs {listed(missing)}. {fix}")
    if different:
        raise BundleError("STATE_MISMATCH", f"The bundle's code was run with {listed(different)}. {fix}")


def check_surroundings(recorded: Observed, current: Observed) -> None:
    """Raises an error unless the clock, zone, locale and random numbers are as they were at collection."""
    for field, recorded_value in recorded:
        if field == "clock":
            matches = abs(current.clock - recorded.clock) <= _CLOCK_TOLERANCE
        else:
            matches = getattr(current, field) == recorded_value
        if not matches:
            title = _FIELD_TITLES.get(field, field)
            then = plain(recorded.model_dump(mode="json")[field])
            here = plain(current.model_dump(mode="json")[field])
            why = f"The {title} was {then} when the failure was seen, and here it is {here}."
            raise BundleError("STATE_MISMATCH", why)


def list_minor_differences(runtime: Runtime, probe: Probe) -> Iterator[str]:
    """Yields a note for each difference that does not stop a replay."""
    for recorded, current in ((runtime.python, probe.python), (runtime.platform, probe.platform)):
        if recorded and recorded != current:
            yield f"The bundle was made on {recorded}, and this is {current}."
    different = [name for name, version in runtime.packages.items() if probe.packages.get(name, version) != version]
    if different and runtime.python:
        packages = count(len(different), "package")
        yield f"The versions differ here for {packages} that the code does not import: {listed(different, most=5)}."
