"""Defines the study file's keys on personal data: what is protected, and who reviewed the use of the rest."""

from datetime import date
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from casereplay.model.base import Names, Section
from casereplay.privacy.kinds import TextKind


def _wrap_single_kind(value: object) -> object:
    """Lets `in_text` name one kind without the brackets of a list."""
    if isinstance(value, str):
        return [value]
    return value


class Protect(Section):
    """The personal data to keep out of the store, the reports and the agent's sight."""

    pseudonymise: Names = ()
    """Columns whose values give way to stand-ins of the same shape: `request.COLUMN`, `cases.COLUMN` or
    `TABLE.COLUMN`. A column that is linked to one, or holds the same values, is protected with it."""
    drop: Names = ()
    """Columns, named in the same way, that are empty in every scene and answer key. One of `cases.attributes` may
    still read a category, such as a sex, from one."""
    in_text: Annotated[tuple[TextKind, ...], BeforeValidator(_wrap_single_kind)] = ()
    """What else to replace in text, whoever it belongs to: `emails`, `phones`, `cards`, `accounts`, `ids`,
    `addresses`, `birth_dates` and `names`, which includes the three before it. The last three need the extra
    `privacy`. The values of the protected columns are always replaced."""
    not_names: Names = ()
    """Words that stay as they are in free text, though a protected column has them as names."""
    phone_regions: Names = ()
    """Countries, such as `GB`, whose phone numbers are written without a country code. By default, the country of
    the study's `timezone`. In a zone with no country, such as UTC, the usual layouts of any country are looked for."""
    key_file: str | None = Field(default=None, pattern=r"\S")
    """A file that holds the key to the stand-ins. `CASEREPLAY_PROTECT_KEY` can hold it instead."""

    @property
    def is_on(self) -> bool:
        return bool(self.pseudonymise or self.drop or self.in_text)


class DataProtection(Section):
    """The review that allows this use of the records."""

    reviewed_by: str = Field(pattern=r"\S")
    """Who agreed to this use of the records."""
    on: date
    """When."""
    reference: str = Field(pattern=r"\S")
    """Where the review is filed."""
    keep_until: date
    """The last day on which the records may be used. After it, runs stop."""

    @model_validator(mode="after")
    def _check_dates_in_order(self) -> Self:
        if self.keep_until < self.on:
            raise ValueError("`keep_until` is before the review.\nWrite both as YYYY-MM-DD, and check the years.")
        return self


def _clearance_form(value: object) -> str:
    """Tells pydantic which form `data_protection` has, so that it reports the errors of that form alone."""
    if isinstance(value, dict | DataProtection):
        return "<review>"
    return "<word>"


Clearance: TypeAlias = Annotated[
    Annotated[DataProtection, Tag("<review>")] | Annotated[Literal["invented"], Tag("<word>")],
    Discriminator(_clearance_form),
]
"""The value of `data_protection`: a review, or the word `invented` for records of no real person."""
