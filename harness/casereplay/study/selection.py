"""Defines the study file's keys for choosing its cases, and for the workbook."""

import re
from datetime import date, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from casereplay.model.base import Names, Section
from casereplay.model.words import quoted

LATEST = "latest"


def _resolve_day(text: str, latest: date) -> date:
    """Returns the day that one end of `between` names. `latest` is the day on which the newest case arrived."""
    if text == LATEST:
        return latest
    if days_back := re.fullmatch(r"(\d{1,5})d", text):
        return latest - timedelta(days=int(days_back[1]))
    return date.fromisoformat(text)


def _check_day(text: str) -> str:
    try:
        _resolve_day(text, date.max)
    except ValueError:
        fix = "Write 2025-01-31, `latest`, or days before that, as in 365d."
        raise ValueError(f"{quoted(text)} is not a day.\n{fix}") from None
    return text


WindowDay = Annotated[str, AfterValidator(_check_day)]


class Select(Section):
    """Says which sample to draw from the closed cases, and how much of it to hold back."""

    size: int | None = Field(default=None, gt=0)
    """How many cases to draw. By default, all. Those that stay for being failed, ruled on or added are extra."""
    seed: str = "0"
    """Another seed draws another sample."""
    at_least: dict[str, Annotated[int, Field(ge=0)]] = {}
    """For an outcome or a tag, how many of its cases the sample must have."""
    always: Names = ()
    """SQL conditions. A case that meets one is in the sample, whenever it arrived."""
    between: tuple[WindowDay, WindowDay] | None = None
    """The first and last day of arrival. Each is a date; `latest`, the newest case's; or days before that: `365d`."""
    hold_back: float = Field(default=0, ge=0, lt=1)
    """The share of the sample that only `run --final` replays."""

    @model_validator(mode="after")
    def _check_days_in_order(self) -> Self:
        if self.between is None:
            return self
        # A date cannot be compared with a day that counts back from `latest` until the exports have been read.
        is_first_a_date, is_last_a_date = ("-" in text for text in self.between)
        if is_first_a_date == is_last_a_date:
            first, last = self.window(date.max)
            if first > last:
                raise ValueError("`between` ends before it begins.\nGive the earlier day first.")
        return self

    def window(self, latest: date) -> tuple[date, date]:
        """Returns the first and last day of arrival, given the day on which the newest case arrived."""
        if self.between is None:
            return date.min, date.max
        first, last = self.between
        return _resolve_day(first, latest), _resolve_day(last, latest)


class Review(Section):
    """Says what the process owner's workbook shows of each case."""

    facts: dict[str, str] = {}
    """For each heading, a query over the scene and `request`. Without any, a row shows what the agent read."""
