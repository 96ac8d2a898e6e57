"""Prints what a process finds in a cold start. Given the code's imports, it also says which packages they need."""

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


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _installed() -> dict[str, tuple[str, Path]]:
    """From the folders' names, which is many times quicker than reading each package's metadata."""
    found: dict[str, tuple[str, Path]] = {}
    for folder in (Path(entry) for entry in sys.path if os.path.isdir(entry)):  # noqa: PTH112
        for path in sorted(folder.iterdir()):
            if named := re.fullmatch(r"(\w[\w.]*)-(\w[\w.+!]*)(-.*)?\.(dist|egg)-info", path.name):
                found.setdefault(_normal(named[1]), (named[2], path))
    return found


def _needs(imports: list[str], installed: dict[str, tuple[str, Path]]) -> list[str]:
    def text(path: Path) -> str:
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    def provides(path: Path) -> set[str]:
        return set(re.findall(r"^\w+(?![\w-])", text(path / "RECORD") + text(path / "top_level.txt"), re.MULTILINE))

    waiting = [name for name, (_, path) in installed.items() if name != "casereplay" and provides(path) & {*imports}]
    needs: set[str] = set()
    while waiting:
        if (name := waiting.pop()) in installed and name not in needs:
            needs.add(name)
            # One with a marker is for an extra, or for some systems alone.
            required = re.findall(r"^Requires-Dist: *([\w.-]+)[^;\n]*$", text(installed[name][1] / "METADATA"), re.M)
            waiting += map(_normal, required)
    return sorted(needs)


def _found(imports: list[str] | None) -> dict[str, Any]:
    try:
        name = locale.setlocale(locale.LC_ALL, "")
    except locale.Error:
        name = "not installed"
    now, installed = datetime.datetime.now(datetime.timezone.utc), _installed()  # noqa: UP017
    observed = {
        "clock": now.replace(microsecond=0).isoformat(),
        "utc_offsets": [time.localtime(time.time() + days * 86_400).tm_gmtoff for days in (0, 182)],
        "locale": name.lower().replace("-", ""),
        "encoding": codecs.lookup(locale.getpreferredencoding(False)).name,
        "decimal_point": locale.localeconv()["decimal_point"],
        "first_draw": random.random(),
    }
    return {
        "observed": observed,
        "executable": sys.executable,
        "prefixes": [sys.prefix, sys.base_prefix],
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{sys.platform} {platform.machine()}",
        "packages": {name: version for name, (version, _) in installed.items()},
        "needs": _needs(imports, installed) if imports else [],
    }


if __name__ == "__main__":
    print(json.dumps(_found(json.loads(sys.argv[1]))))
