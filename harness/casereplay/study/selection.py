"""The study's keys for choosing its cases, and for the workbook."""

import re
from datetime import date, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from casereplay.model.base import Names, Section
from casereplay.model.words import quoted

LATEST = "latest"


def _day(given: str, latest: date) -> date:
    if back := re.fullmatch(r"(\d{1,5})d", given):
        return latest - timedelta(days=int(back[1]))
    return latest if given == LATEST else date.fromisoformat(given)


def _edge(given: str) -> str:
    try:
        _day(given, date.max)
    except ValueError:
        raise ValueError(
            f"{quoted(given)} is no day.\nWrite 2025-01-31, `latest`, or days before that, as in 365d."
        ) from None
    return given


Edge = Annotated[str, AfterValidator(_edge)]


class Select(Section):
    size: int | None = Field(default=None, gt=0)
    """How many cases to draw. By default, all. Those that stay for being failed, ruled on or added are extra."""
    seed: str = "0"
    """Another seed draws another sample."""
    at_least: dict[str, Annotated[int, Field(ge=0)]] = {}
    """For an outcome or a tag, how many of its cases the sample must have."""
    always: Names = ()
    """SQL conditions. A case that meets one is in the sample, whenever it arrived."""
    between: tuple[Edge, Edge] | None = None
    """The first and last day of arrival. Each is a date; `latest`, the newest case's; or days before that: `365d`."""
    hold_back: float = Field(default=0, ge=0, lt=1)
    """The share of the sample that only `run --final` replays."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.between and len({"-" in edge for edge in self.between}) == 1:
            first, last = self.window(date.max)
            if first > last:
                raise ValueError("`between` ends before it begins.\nGive the earlier day first.")
        return self

    def window(self, latest: date) -> tuple[date, date]:
        return (_day(self.between[0], latest), _day(self.between[1], latest)) if self.between else (date.min, date.max)


class Review(Section):
    facts: dict[str, str] = {}
    """For each heading, a query over the scene and `request`. Without any, a row shows what the agent read."""
