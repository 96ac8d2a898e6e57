"""Finds the examples, gate policies and templates that ship with the package."""

from pathlib import Path
from typing import Literal


def bundled(folder: Literal["casesets", "gates", "reports"]) -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_bundled" / folder
    return in_wheel if in_wheel.is_dir() else package.parents[1] / folder
