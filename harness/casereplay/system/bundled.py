"""Finds the examples, gate policies and templates that ship with the package."""

from pathlib import Path
from typing import Literal


def bundled(folder: Literal["casesets", "gates", "reports"]) -> Path:
    """Returns the path of a folder that ships inside the wheel, or that lies at the top of a source checkout."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_bundled" / folder
    if in_wheel.is_dir():
        return in_wheel
    return package.parents[1] / folder
