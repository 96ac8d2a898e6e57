"""The interpreter, packages and surroundings: finding them here, and holding them to a bundle's."""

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

from casereplay.bundles.bundle import Tree
from casereplay.bundles.errors import BundleError
from casereplay.bundles.manifest import Observed, Runtime
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.words import count, listed, plain

_CLOCK_SLACK = timedelta(minutes=5)
"""A loaded machine may be this slow to start a process."""
_PYTHON = re.compile(r"python[\d.]*(\.exe)?")
_WORDS = {"utc_offsets": "zone's offsets", "first_draw": "seed's first draw", "decimal_point": "decimal point"}


class Probe(Frozen):
    observed: Observed
    executable: str
    prefixes: tuple[str, ...]
    python: str
    platform: str
    packages: dict[str, str]
    needs: tuple[str, ...]


def cell_source(name: str) -> str:
    return files("casereplay.bundles.bootstrap").joinpath(name).read_text(encoding="utf-8")


def probe_of(python: str) -> Probe | None:
    """It runs none of a bundle."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        argv = [python, "-I", "-B", "-c", cell_source("probe.py"), "null"]
        return Probe.model_validate(json.loads(subprocess.run(argv, capture_output=True, timeout=60).stdout))
    return None


def python_behind(program: str) -> str | None:
    """The interpreter that a command's program is, or that installed it, as with `pytest`."""
    if program == "{python}":
        return sys.executable
    if (found := shutil.which(program)) is None:
        return None
    if not is_python(program):
        with Path(found).open("rb") as file:
            first = file.readline(500).decode(errors="replace").strip()
        if not (first.startswith("#!") and is_python(named := first[2:].strip().rpartition(" ")[2])):
            return None
        found = shutil.which(named) or named
    if (probe := probe_of(str(Path(found).absolute()))) is None:
        raise InputError(f"{found} cannot be asked what it has installed.", "Use Python 3.9 or later.")
    return probe.executable


def is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(program).name))


def own_python(command: Runtime | None) -> str:
    """casereplay's own interpreter; or, for a command that it does not fit, the one on the PATH."""
    for python in filter(None, [sys.executable, *map(shutil.which, ("python3", "python"))]):
        if not (command and command.python):
            break
        with suppress(BundleError):
            if probe := probe_of(python):
                check_runtime(command, probe)
                return probe.executable
    return sys.executable


def imports_of(*trees: Tree) -> list[str]:
    names = set[str]()
    for content in (content for tree in trees for path, content in tree.items() if path.endswith(".py")):
        with suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(ast.parse(content.data)):
                names |= {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
                names |= {node.module or ""} if isinstance(node, ast.ImportFrom) and not node.level else set()
    own = {Path(part).stem for tree in trees for path in tree if path.endswith(".py") for part in path.split("/")}
    return sorted({name.partition(".")[0] for name in names} - own - sys.stdlib_module_names)


def own_zone() -> str:
    given = os.environ.get("TZ", "").removeprefix(":") or str(Path("/etc/localtime").resolve())
    name = given.rpartition("zoneinfo/")[2]
    return "UTC" if name.startswith(("/", "\\")) or name[1:2] == ":" else name


def own_locale() -> str:
    return next(filter(None, map(os.environ.get, ("LC_ALL", "LANG", "LC_CTYPE"))), "C.UTF-8")


def zone_file(zone: str) -> bytes:
    """Empty for a zone that is written out as a rule, such as CET-1CEST."""
    path = files("tzdata.zoneinfo").joinpath(zone)
    return path.read_bytes() if re.fullmatch(r"[\w+-]{1,40}(/[\w+-]{1,40}){0,2}", zone) and path.is_file() else b""


def check_runtime(runtime: Runtime, here: Probe) -> None:
    mend = "Nothing is installed for you: `bundle unpack` writes the requirements."
    if runtime.python and runtime.python.split(".")[:2] != here.python.split(".")[:2]:
        how = "Install casereplay with that version; or, for a command, put it first on the PATH."
        raise BundleError("STATE_MISMATCH", f"It was made with {runtime.python}, and this is {here.python}. {how}")
    wanted = {name: runtime.packages.get(name) for name in runtime.needs}
    if absent := [f"{name} {version}" for name, version in wanted.items() if name not in here.packages]:
        raise BundleError("MISSING_INPUT", f"Its code needs {listed(absent)}. {mend}")
    if other := [f"{n} {v} (here {here.packages[n]})" for n, v in wanted.items() if here.packages[n] != v]:
        raise BundleError("STATE_MISMATCH", f"Its code was run with {listed(other)}. {mend}")


def check_surroundings(then: Observed, here: Observed) -> None:
    for name, was in then:
        now = getattr(here, name)
        if abs(now - was) > _CLOCK_SLACK if name == "clock" else now != was:
            was, now = (plain(one.model_dump(mode="json")[name]) for one in (then, here))
            why = f"The {_WORDS.get(name, name)} was {was} when the failure was seen, and here is {now}."
            raise BundleError("STATE_MISMATCH", why)


def differences(runtime: Runtime, here: Probe) -> Iterator[str]:
    """Those that do not stop a replay."""
    for was, now in ((runtime.python, here.python), (runtime.platform, here.platform)):
        if was and was != now:
            yield f"It was made on {was}, and this is {now}."
    other = [name for name, version in runtime.packages.items() if here.packages.get(name, version) != version]
    if other and runtime.python:
        yield f"{count(len(other), 'package')} that its code does not import differ here: {listed(other, most=5)}."
