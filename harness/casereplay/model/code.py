"""How a study names a function of the user's own."""

import re
from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from casereplay.model.words import quoted


def _reference(given: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", given):
        raise ValueError(f"{quoted(given)} names no function.\nWrite FILE.py:FUNCTION, as in agents.py:first.")
    return given


Reference: TypeAlias = Annotated[str, AfterValidator(_reference)]
