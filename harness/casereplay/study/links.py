"""What a study's tables are linked to."""

from graphlib import CycleError, TopologicalSorter

from casereplay.model.errors import Place, nearest
from casereplay.model.words import listed, quoted
from casereplay.study.settings import Settings
from casereplay.study.tables import TableSettings

CASE = "case"


def targets(table: TableSettings) -> dict[str, tuple[str, str]]:
    """For each link column, whose column it must equal: the case's or a table's."""
    return {column: target.partition(".")[::2] for column, target in table.link.items()}


def link_order(settings: Settings, place: Place) -> list[str]:
    """The tables, each after those that it is linked through."""
    for name, table in settings.tables.items():
        for column, (owner, target) in targets(table).items():
            if not target or owner not in (CASE, *settings.tables):
                mend = (
                    "Write it as case.COLUMN or TABLE.COLUMN."
                    if not target
                    else nearest(owner, [CASE, *settings.tables])
                )
                raise (place / name / "link" / column).error(f"{quoted(table.link[column])} names no table.", mend)
    through = {name: {o for o, _ in targets(table).values()} - {CASE} for name, table in settings.tables.items()}
    try:
        return list(TopologicalSorter(through).static_order())
    except CycleError as circle:
        names = circle.args[1][1:]
        raise (place / names[0] / "link").error(
            f"the links of {listed(names)} go in a circle.", "Link one to the case."
        ) from None
