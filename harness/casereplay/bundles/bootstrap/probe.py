"""Prints, as JSON, the interpreter, packages and surroundings that a Python process sees.

Its argument is a JSON list of the modules that the code imports, or null. It also prints the packages that they need.
"""

from __future__ import annotations

import codecs
import datetime
import json
import locale
import os
import platform
import random
import re
import sys
import time
from pathlib import Path
from typing import Any

_METADATA_FOLDER = re.compile(r"(?P<name>\w[\w.]*)-(?P<version>\w[\w.+!]*)(-.*)?\.(dist|egg)-info")
_TOP_LEVEL_MODULE = re.compile(r"^\w+(?![\w-])", re.MULTILINE)
# A requirement with a marker, after ";", is only for an extra or for some systems, so it does not match.
_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+)[^;\n]*$", re.MULTILINE)
_HALF_A_YEAR_SECONDS = 182 * 24 * 60 * 60


def _normalise_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _find_packages() -> tuple[dict[str, str], dict[str, Path]]:
    """Returns the version and the metadata folder of each installed package.

    It reads only the folders' names, which is many times quicker than reading the metadata.
    """
    versions: dict[str, str] = {}
    folders: dict[str, Path] = {}
    for entry in filter(os.path.isdir, sys.path):
        for path in sorted(Path(entry).iterdir()):
            match = _METADATA_FOLDER.fullmatch(path.name)
            if match:
                name = _normalise_name(match["name"])
                versions.setdefault(name, match["version"])
                folders.setdefault(name, path)
    return versions, folders


def _read_if_present(path: Path) -> str:
    if not path.is_file():
        return ""
    return path.read_text(encoding="utf-8", errors="replace")


def _provides_any(folder: Path, modules: list[str]) -> bool:
    listing = _read_if_present(folder / "RECORD") + _read_if_present(folder / "top_level.txt")
    return not set(modules).isdisjoint(_TOP_LEVEL_MODULE.findall(listing))


def _find_needed_packages(imports: list[str] | None, folders: dict[str, Path]) -> list[str]:
    """Returns the packages that provide the imported modules, and all that those require."""
    if not imports:
        return []
    waiting = [name for name, folder in folders.items() if name != "casereplay" and _provides_any(folder, imports)]
    needed: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in folders and name not in needed:
            needed.add(name)
            requirements = _REQUIREMENT.findall(_read_if_present(folders[name] / "METADATA"))
            waiting.extend(map(_normalise_name, requirements))
    return sorted(needed)


def _observe_surroundings() -> dict[str, Any]:
    try:
        locale_name = locale.setlocale(locale.LC_ALL, "")
    except locale.Error:
        locale_name = "not installed"
    now = datetime.datetime.now(datetime.timezone.utc)  # noqa: UP017 - Python 3.9 has no datetime.UTC
    return {
        "clock": now.replace(microsecond=0).isoformat(),
        "utc_offsets": [time.localtime(time.time() + seconds).tm_gmtoff for seconds in (0, _HALF_A_YEAR_SECONDS)],
        "locale": locale_name.lower().replace("-", ""),
        "encoding": codecs.lookup(locale.getpreferredencoding(False)).name,
        "decimal_point": locale.localeconv()["decimal_point"],
        "first_draw": random.random(),
    }


def _build_report(imports: list[str] | None) -> dict[str, Any]:
    observed = _observe_surroundings()
    versions, folders = _find_packages()
    return {
        "observed": observed,
        "executable": sys.executable,
        "prefixes": [sys.prefix, sys.base_prefix],
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{sys.platform} {platform.machine()}",
        "packages": versions,
        "needs": _find_needed_packages(imports, folders),
    }


if __name__ == "__main__":
    print(json.dumps(_build_report(json.loads(sys.argv[1]))))
