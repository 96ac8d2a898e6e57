"""Reads the links that tie a study's tables to the case, or to each other."""

from graphlib import CycleError, TopologicalSorter

from casereplay.model.errors import Place, nearest
from casereplay.model.words import listed, quoted
from casereplay.study.settings import Settings
from casereplay.study.tables import TableSettings

CASE = "case"
"""The name by which a link refers to the case, as in `case.customer_id`."""


def targets(table: TableSettings) -> dict[str, tuple[str, str]]:
    """Returns, for each link column, the owner and the name of the column that it must equal.

    The owner is the case or another table.
    """
    owners_and_columns = {}
    for column, target in table.link.items():
        owner, _, target_column = target.partition(".")
        owners_and_columns[column] = (owner, target_column)
    return owners_and_columns


def link_order(settings: Settings, place: Place) -> list[str]:
    """Returns the tables, each after those that it is linked through. It refuses a link that cannot be followed."""
    dependencies = {}
    for name, table in settings.tables.items():
        _check_targets(table, [CASE, *settings.tables], place / name / "link")
        dependencies[name] = {owner for owner, _ in targets(table).values()} - {CASE}
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = error.args[1][1:]  # graphlib lists the first table again at the end.
        problem = f"the links of {listed(cycle)} go in a circle."
        raise (place / cycle[0] / "link").error(problem, "Link one to the case.") from None


def _check_targets(table: TableSettings, known_owners: list[str], place: Place) -> None:
    for column, (owner, target_column) in targets(table).items():
        problem = f"{quoted(table.link[column])} names no table."
        if not target_column:
            raise (place / column).error(problem, "Write it as case.COLUMN or TABLE.COLUMN.")
        if owner not in known_owners:
            raise (place / column).error(problem, nearest(owner, known_owners))
