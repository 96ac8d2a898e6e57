"""Rules, and how a study names a function of the user's own."""

import re
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, model_validator

from casereplay.model.base import Section
from casereplay.model.words import quoted


def _reference(given: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", given):
        raise ValueError(f"{quoted(given)} names no function.\nWrite FILE.py:FUNCTION, as in agents.py:first.")
    return given


Reference: TypeAlias = Annotated[str, AfterValidator(_reference)]


class Rule(Section):
    description: str = ""
    """The rule in plain words, for the report and the workbook."""
    broken_when: str | None = None
    """A query. Any row means that the rule is broken."""
    python: Reference | None = None
    """`FILE.py:FUNCTION`. It takes `(case, trial)`, and returns a message if the rule is broken, else None."""
    needs: tuple[str, ...] = ()
    """Tables. Where one of them is empty in a scene, the rule is unresolved."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.broken_when is None) == (self.python is None):
            raise ValueError("a rule is either a query or a function.\nGive one of `broken_when` and `python`.")
        return self
