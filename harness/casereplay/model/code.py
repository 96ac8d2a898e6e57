"""Defines how a study names a function in the user's own code."""

import re
from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from casereplay.model.words import quoted


def _check_reference(text: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", text):
        raise ValueError(f"{quoted(text)} names no function.\nWrite FILE.py:FUNCTION, as in agents.py:first.")
    return text


Reference: TypeAlias = Annotated[str, AfterValidator(_check_reference)]
"""A function in the user's code, written as `FILE.py:FUNCTION`."""
