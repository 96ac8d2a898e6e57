"""Keeps an attribute from storing what `protect` hides. It may hold categories, but no name or id."""

from collections.abc import Collection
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
_FIX = "An attribute is stored as it is, so it must be a category, such as a sex or an age band."


def check_categories(values: Collection[str], reads: Collection[Where], shield: "Protector", place: Place) -> None:
    """Raises an error if an attribute's distinct values could tell who someone is. It quotes none of them."""
    from casereplay.privacy.known import matches, names_in, tokens_of  # Their libraries are slow to import.
    from casereplay.privacy.people import People, ProtectedValue

    if len(values) > MOST_CATEGORIES:
        problem = f"this attribute has {len(values):,} different values, and `protect` allows {MOST_CATEGORIES}."
        raise place.error(problem, _FIX)

    identifying = {where: _texts(where, shield) for where in shield.columns if _identifies(where, shield)}
    parts = {(owner, part) for owner, name in reads for part in shield.sources[owner].parts(name)}
    # A query may join on an id and give a grade, and the grade 3 is not then the id 3.
    harmless = {where for where in reads if where not in identifying and not _is_made_from(where, identifying, shield)}
    unexplained = set(values).difference(*(_texts(where, shield) for where in harmless))
    for where in sorted(parts.intersection(identifying)):
        is_name = _is_personal(where[1])
        words = (word for text in identifying[where] for word in names_in(text, headed_as_name=is_name))
        names = sorted({" ".join(tokens_of(word)) for word in words})
        is_copied = not set(map(fold, identifying[where])).isdisjoint(map(fold, unexplained))
        if is_copied or any(any(matches(value, names, " ")) for value in unexplained):
            column = spelled(where, shield.sources)
            raise place.error(f"this attribute gives the values of {column}, which `protect` hides.", _FIX)

    # A lone word is not looked for here, since White is an ethnic group as well as a surname.
    texts = [text for own in identifying.values() for text in own]
    whole_values = People(ProtectedValue("named values", text) for text in texts)
    scrubber = replace(shield.quick_scrubber, people=whole_values)
    if any(scrubber.spans(value) for value in values):
        raise place.error("this attribute holds a name, an id or a contact detail that `protect` hides.", _FIX)


def _texts(where: Where, shield: "Protector") -> set[str]:
    """Returns a column's distinct values, as an attribute would have them."""
    owner, name = where
    return {plain(value).strip() for value in shield.sources[owner][name].typed.values.drop_nulls().unique()}


def _is_made_from(where: Where, others: Collection[Where], shield: "Protector") -> bool:
    owner, name = where
    return any((owner, part) in others for part in shield.sources[owner].parts(name))


def _identifies(where: Where, shield: "Protector") -> bool:
    """Says whether a protected column tells people apart. Only a dropped column can be a mere category."""
    owner, name = where
    source = shield.sources[owner]
    column = source[name]
    if shield.columns[where] == "pseudonymise" or source.has(name, Role.KEY) or column.type in ("date", "time"):
        return True
    if _is_personal(name):
        return True
    distinct = len(column.distinct)
    return distinct > MOST_CATEGORIES or distinct > max(2, 0.75 * _people_in(source))


def _is_personal(heading: str) -> bool:
    return heading == "name" or plain_kind(heading) is not None or heading_rank(heading) is not None


def _people_in(source: Source) -> int:
    """Estimates how many people a source tells of, from a column that names the customer, or else from its keys."""
    customers = max((len(source[name].distinct) for name in source.names if heading_rank(name) is not None), default=0)
    if customers >= _FEWEST_CUSTOMERS:
        return customers
    keys = [name for name in source.names if source.has(name, Role.KEY)]
    return max((len(source[key].distinct) for key in keys), default=source.height)
