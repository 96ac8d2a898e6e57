"""Finds the rules of a time zone.

The container sandbox is sent this machine's rules, since its image may have none, or another edition of them.
"""

import zoneinfo
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from zoneinfo import ZoneInfo

_installed_zones: dict[str, ZoneInfo] = {}


def find_zone(name: str) -> ZoneInfo:
    """Returns the zone that was installed under this name, or else this machine's own."""
    return _installed_zones.get(name) or ZoneInfo(name)


def install_zone(name: str, data: bytes) -> None:
    """Makes `find_zone` use the rules that `read_zone_file` read on another machine."""
    _installed_zones[name] = ZoneInfo.from_file(BytesIO(data), key=name)


def read_zone_file(name: str) -> bytes:
    """Returns the file from which `ZoneInfo` loads a zone. It looks in the same places, in the same order."""
    for folder in zoneinfo.TZPATH:
        path = Path(folder, name)
        if path.is_file():
            return path.read_bytes()
    return files("tzdata.zoneinfo").joinpath(name).read_bytes()
