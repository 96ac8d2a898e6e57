"""Lists the kinds of personal data that casereplay can find."""

from collections.abc import Collection
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "names",
    "addresses",
    "birth dates",
    "emails",
    "phones",
    "cards",
    "accounts",
    "ids",
    "IP addresses",
    "named values",
    "credentials",
]
TextKind: TypeAlias = Literal["emails", "phones", "cards", "accounts", "names", "addresses", "birth_dates", "ids"]
"""These are the kinds that `protect.in_text` can name, as a study file spells them."""

BY_FORM: tuple[Kind, ...] = ("emails", "cards", "phones", "accounts")
"""A value of these kinds is known by its own form. The most exact comes first, since a number may fit several."""
IN_PROSE: dict[str, Kind] = {"names": "names", "addresses": "addresses", "birth_dates": "birth dates"}
"""These are the kinds that need the extra `privacy`, by their spelling in a study file."""


def kinds_meant(in_text: Collection[TextKind]) -> set[Kind]:
    """Returns the kinds that `protect.in_text` asks for.

    Hiding a name is of no use while an address or a passport number says who it is, so `names` brings those too.
    """
    kinds: set[Kind] = set()
    for kind in in_text:
        if kind == "birth_dates":
            kinds.add("birth dates")
        else:
            kinds.add(kind)
    if "names" in kinds:
        kinds.update(("addresses", "birth dates", "ids"))
    return kinds
