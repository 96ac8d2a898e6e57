"""Cases that the records do not reach."""

from collections.abc import Iterator

from casereplay.leaks.surfaces import examples
from casereplay.model.leaks import Gap
from casereplay.model.words import count
from casereplay.records.past import Past
from casereplay.study.tables import Events


def gaps(past: Past) -> Iterator[Gap]:
    arrivals = past.cases.rows["arrival"]
    for name, views in past.tables.items():
        table, timeline, place = past.study.settings.tables[name], views.timeline, past.study.place / "tables" / name
        empty = views.sizes.gather(views.of_case) == 0
        found = []
        # Having no events is ordinary, and so is an empty table that was narrowed on purpose; unless it always is.
        if empty.all() or not (isinstance(table.history, Events) or table.where or table.within):
            why = "The link finds no row" if table.link else "No row is in force"
            found.append(
                (empty, why, f"Check the export, and {place}. A rule that reads it should list it under `needs`.")
            )
        earliest = timeline.rows["start"].min() if timeline.log_start is None else timeline.log_start
        if earliest is not None:
            what = "history" if timeline.log_start is None else "change log"
            mend = "Export it from further back, or leave those cases out under `cases.exclude`."
            found.append((arrivals < earliest, f"Its {what} starts after the arrival", mend))
        for cases, why, mend in found:
            if size := int(cases.sum()):
                why = f"{why} for {size:,} of {count(len(cases), 'case')}."
                yield Gap(table=name, why=why, cases=size, examples=examples(past, cases.arg_true()), mend=mend)
