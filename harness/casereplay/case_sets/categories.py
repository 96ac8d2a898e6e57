"""Keeps an attribute from storing what `protect` hides. It may hold categories, but no name or id."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from casereplay.case_sets.customers import heading_rank
from casereplay.model.errors import Place
from casereplay.model.words import plain
from casereplay.privacy.headings import plain_kind
from casereplay.records.protected import Where, spelled
from casereplay.records.source import Role, Source
from casereplay.study.load import fold

if TYPE_CHECKING:
    from casereplay.records.protector import Protector

MOST_CATEGORIES = 100
_FEWEST_CUSTOMERS = 10
"""A column with fewer values than this does not show how many people a source has, whatever its heading says."""
_MOST_VALUES_PER_PERSON = 0.75
"""A column with more distinct values than this for each person comes close to identifying them."""
_FIX = "An attribute is stored as it is, so it must be a category, such as a sex or an age band."


def check_categories(
    values: Collection[str], columns_read: Collection[Where], protector: "Protector", place: Place
) -> None:
    """Raises an error if an attribute's distinct values could tell who someone is. It quotes none of them."""
    if len(values) > MOST_CATEGORIES:
        problem = f"this attribute has {len(values):,} different values, and `protect` allows {MOST_CATEGORIES}."
        raise place.error(problem, _FIX)

    identifying = {
        column: _distinct_texts(column, protector)
        for column in protector.columns
        if _identifies_people(column, protector)
    }
    copied_column = _find_copied_column(values, columns_read, identifying, protector)
    if copied_column:
        name = spelled(copied_column, protector.sources)
        raise place.error(f"this attribute gives the values of {name}, which `protect` hides.", _FIX)
    if _holds_personal_value(values, identifying, protector):
        raise place.error("this attribute holds a name, an id or a contact detail that `protect` hides.", _FIX)


def _find_copied_column(
    values: Collection[str],
    columns_read: Collection[Where],
    identifying: Mapping[Where, set[str]],
    protector: "Protector",
) -> Where | None:
    """Returns an identifying column that the attribute reads and whose values it repeats, whole or in part."""
    underlying_columns: set[Where] = set()
    unexplained = set(values)
    for column in columns_read:
        parts = _underlying_columns(column, protector)
        underlying_columns |= parts
        if column not in identifying and parts.isdisjoint(identifying):
            # A query may join on an id and give a grade, and the grade 3 is not then the id 3.
            unexplained -= _distinct_texts(column, protector)

    for column in sorted(underlying_columns.intersection(identifying)):
        _, heading = column
        if _repeats_column(unexplained, heading, identifying[column]):
            return column
    return None


def _repeats_column(values: Collection[str], heading: str, texts: Collection[str]) -> bool:
    """Says whether any value is one of a column's texts, or has one of the names in them."""
    from casereplay.privacy.known import matches, names_in, tokens_of  # Its libraries are slow to import.

    if set(map(fold, texts)) & set(map(fold, values)):
        return True
    is_personal = _is_personal_heading(heading)
    names: set[str] = set()
    for text in texts:
        names.update(" ".join(tokens_of(word)) for word in names_in(text, headed_as_name=is_personal))
    sorted_names = sorted(names)
    return any(any(matches(value, sorted_names, " ")) for value in values)


def _holds_personal_value(
    values: Collection[str], identifying: Mapping[Where, set[str]], protector: "Protector"
) -> bool:
    """Says whether any value holds a contact detail, or a whole value of any identifying column.

    It does not look for one word of a name, since White is an ethnic group as well as a surname.
    """
    from casereplay.privacy.people import People, ProtectedValue  # Its libraries are slow to import.

    whole_values: list[ProtectedValue] = []
    for texts in identifying.values():
        whole_values.extend(ProtectedValue("named values", text) for text in texts)
    scrubber = replace(protector.quick_scrubber, people=People(whole_values))
    return any(scrubber.spans(value) for value in values)


def _distinct_texts(column: Where, protector: "Protector") -> set[str]:
    """Returns a column's distinct values, as an attribute would have them."""
    owner, name = column
    values = protector.sources[owner][name].typed.values
    return {plain(value).strip() for value in values.drop_nulls().unique()}


def _underlying_columns(column: Where, protector: "Protector") -> set[Where]:
    """Returns the columns that this column is computed from."""
    owner, name = column
    return {(owner, part) for part in protector.sources[owner].parts(name)}


def _identifies_people(column: Where, protector: "Protector") -> bool:
    """Says whether a protected column tells people apart. Only a dropped column can be a mere category."""
    owner, name = column
    source = protector.sources[owner]
    if protector.columns[column] == "pseudonymise" or source.has(name, Role.KEY):
        return True
    if source[name].type in ("date", "time") or _is_personal_heading(name):
        return True
    distinct = len(source[name].distinct)
    return distinct > MOST_CATEGORIES or distinct > max(2, _MOST_VALUES_PER_PERSON * _estimate_people(source))


def _is_personal_heading(heading: str) -> bool:
    return heading == "name" or plain_kind(heading) is not None or heading_rank(heading) is not None


def _estimate_people(source: Source) -> int:
    """Estimates how many people a source describes, from a column that names the customer, or else from its keys."""
    customer_columns = [name for name in source.names if heading_rank(name) is not None]
    customers = max((len(source[name].distinct) for name in customer_columns), default=0)
    if customers >= _FEWEST_CUSTOMERS:
        return customers
    keys = [name for name in source.names if source.has(name, Role.KEY)]
    return max((len(source[key].distinct) for key in keys), default=source.height)
