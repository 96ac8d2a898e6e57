"""Tells which cases belong together: by the column that `cases.group` names, or by one that names the customer."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import polars as pl

from casereplay.model.base import digest
from casereplay.model.run import Customers
from casereplay.model.words import folded
from casereplay.records.nulls import NO_CUSTOMER, without
from casereplay.records.source import Role
from casereplay.records.values import Column
from casereplay.study.links import CASE
from casereplay.study.load import fold
from casereplay.study.protect_key import keyed_digest, read_key

if TYPE_CHECKING:
    from casereplay.records.history import RebuiltHistory

_NAME_LENGTH = 16
_FILLER_NUMBER = r"^(0|-1|9{4,})$"

_PERSON = r"""(customer|cust|client|(policy|account|card)?holder|member|membership|borrower|caller|claimant|applicant
    |insured|consumer|complainant|debtor|subscriber|patient|requeste?o?r|party|cif|kunden?|cliente|klant)"""
_NUMBER = r"(id|identifier|no|nr|num|number|nummer|ref|reference|key|code|uuid|guid)"
_CONTACT = r"(e?mail(address)?|(phone|telephone|mobile)(no|number)?)"
_HEADINGS = [
    re.compile(rf"(primary|main|end|case|u)?({heading})", re.VERBOSE)
    for heading in (
        rf"{_PERSON}{_NUMBER}? | (id|no|nr){_PERSON}",
        rf"{_PERSON}((full)?name|{_CONTACT}) | (contact|sender|from)?e?mail(address)? | fullname",
        rf"{_PERSON}?(account|acct){_NUMBER}? | (acc|loan|card|mortgage){_NUMBER} | policy(no|nr|num|number) | iban",
    )
]
"""These match a heading's letters in lower case. Those that name the person come first, and an account comes last."""
_HINTED_HEADING = re.compile(rf"name|(user|person){_NUMBER}|{_CONTACT}", re.VERBOSE)
"""Such a heading could be a product's or a handler's, so it counts only if its column is protected."""
_CATEGORY = r"""(?x)^(y|n|yes|no|t|f|true|false|new|existing|returning|former|retail|business|corporate|commercial
    |personal|private|individual|company|sme|internal|external|web|app|mobile|ios|android|desktop
    |basic|standard|premium|bronze|silver|gold|platinum)$"""
_LONGEST_NAME = 80


def identities(column: Column) -> pl.Series:
    """Returns each row's value in one spelling, or null where it is missing or a placeholder."""
    texts = column.as_ids().str.to_lowercase().str.replace_all(r"\s+", " ")
    texts = texts.str.replace(r"^0+([0-9]+)$", "$1")  # A spreadsheet may drop the zeros in one export of several.
    return without(texts, NO_CUSTOMER)


def group_names(past: "RebuiltHistory", values: pl.Series) -> list[str | None]:
    """Returns an opaque name for each of these identities. With `protect`, it takes the key to test a guess."""
    key = read_key(past.study) if past.shield else None
    names = {}
    for value in values.drop_nulls().unique():
        text = f"group:{value}"
        hashed = keyed_digest(key, text) if key else digest(text)
        names[value] = hashed[-_NAME_LENGTH:]
    return [names.get(value) for value in values]


def case_groups(past: "RebuiltHistory") -> list[str | None]:
    """Returns each case's group, or None where it has none."""
    name = past.study.settings.cases.group
    if name is None:
        return [None] * past.cases.rows.height
    values = past.cases.first_known(identities(past.cases.source[name]))
    if len(values) and values.is_null().all():
        place = past.study.place / "cases" / "group"
        past.exports.warn(f"{place}: no case has a value in this column, so each is a group of its own.")
    return group_names(past, values)


def exported_groups(past: "RebuiltHistory", cases: Collection[str]) -> set[str]:
    """Returns the groups that the exports give these cases, though they may now be open or excluded."""
    settings = past.study.settings.cases
    if settings.group is None:
        return set()
    source = past.cases.source
    values = identities(source[settings.group]).filter(source[settings.id].cells.is_in(list(cases)))
    return {name for name in group_names(past, values.unique()) if name}


def heading_rank(heading: str) -> int | None:
    """Says how directly a heading names the customer, from 0 up. It is None if the heading does not."""
    return next((rank for rank, pattern in enumerate(_HEADINGS) if pattern.fullmatch(_letters(heading))), None)


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def find_customers(past: "RebuiltHistory", members: Collection[str], *, besides: str | None = None) -> Customers | None:
    """Returns how these cases are spread over the column that seems to name the customer, if there is one.

    The column that `besides` names is not considered.
    """
    cases = past.cases
    settings = past.study.settings.cases
    if settings.group is not None:
        return None
    in_set = cases.rows["id"].is_in(list(members))
    found = []
    for position, name in enumerate(cases.source.names):
        if name == besides:
            continue
        is_protected = past.shield is not None and (CASE, fold(name)) in past.shield.columns
        rank = heading_rank(name)
        if rank is None and is_protected and _HINTED_HEADING.fullmatch(_letters(name)):
            rank = len(_HEADINGS)
        if rank is None or cases.source.has(name, Role.FILE) or fold(name) == fold(settings.outcome.column):
            continue
        is_hinted = is_protected or cases.source.has(name, Role.KEY)
        values = _customer_values(cases.source[name], past, is_hinted=is_hinted).filter(in_set).drop_nulls()
        if len(values):
            is_sparse = 2 * len(values) < in_set.sum()
            found.append(((is_sparse, rank, not is_hinted, position), _spread(name, values)))
    return min(found, key=lambda one: one[0])[1] if found else None


def _customer_values(column: Column, past: "RebuiltHistory", *, is_hinted: bool) -> pl.Series:
    """Returns each case's customer. All are null if the values show that the heading means something else."""
    nobody = pl.repeat(None, past.cases.rows.height, dtype=pl.String, eager=True)
    if column.has_rounded_ids():
        return nobody
    values = past.cases.first_known(identities(column))
    filled = values.drop_nulls()
    if filled.is_empty() or not (is_hinted or _look_like_customers(filled, _letters(column.name))):
        return nobody
    # Customer 0 may be real. It is a placeholder only if it has far more cases than any other customer.
    is_filler = values.str.contains(_FILLER_NUMBER).fill_null(False)
    others = values.filter(~is_filler).drop_nulls().unique_counts().to_list()
    if others and is_filler.sum() > 3 * max(others):
        return values.set(is_filler, None)
    return values


def _look_like_customers(values: pl.Series, heading: str) -> bool:
    def mostly(pattern: str) -> bool:
        return 2 * values.str.contains(pattern).sum() > len(values)

    is_flag = set(values.unique()) == {"0", "1"}
    is_amount = mostly(r"^\W?[0-9,.]*[0-9][.,][0-9]{1,2}$")
    is_message = 2 * (values.str.len_chars() > _LONGEST_NAME).sum() > len(values)
    if is_flag or is_amount or is_message or mostly(_CATEGORY):
        return False
    if "mail" in heading:
        return mostly(r"^\S+@\S+$|<\S+@\S+>$")
    if heading == "insured":  # This may hold the sum that is insured.
        return mostly("[a-z]")
    if heading.endswith(("account", "acct", "membership", "party")):  # These may hold a product, such as "savings".
        return mostly("[0-9@]")
    return True


def _spread(column: str, values: pl.Series) -> Customers:
    counts = values.unique_counts().to_list()
    effective = len(values) ** 2 / sum(n * n for n in counts)
    return Customers(column=column, cases=len(values), distinct=len(counts), effective=round(effective, 4))
