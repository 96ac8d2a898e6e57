"""What a study is allowed to do, but probably does not mean to."""

import re
from collections.abc import Iterator

from casereplay.model.run import Census
from casereplay.model.scene import Layout
from casereplay.model.tools import decidable
from casereplay.model.words import listed, quoted
from casereplay.study.load import StudyFile


def cautions(study: StudyFile, census: Census) -> Iterator[str]:
    yield from census.warnings
    tools = study.settings.tools
    yield from _whole_divisions(study, census.layout)
    if not census.outcomes:
        yield "No case is closed and kept. Check `cases.outcome` and `cases.exclude`."
    if tools and (beyond := [quoted(label) for label in census.outcomes if not decidable(tools, label)]):
        yield f"No tool decides {listed(beyond)}, so no agent can pass such cases. Check `map` and `decides`."


def _whole_divisions(study: StudyFile, layout: Layout) -> Iterator[str]:
    """A column of amounts that all happen to be whole is read as integers, and SQLite gives 25 / 2 as 12."""
    settings = study.settings
    texts = [sql for t in settings.tools.values() for sql in (t.read, t.effect)]
    texts += [rule.broken_when for rule in settings.rules.values()]
    divided = {name.lower() for sql in texts for name in re.findall(r"(\w+)[\")\s]*/\s*(?!\s|\d+\.|\*)", sql or "")}
    for table, columns in {"request": layout.request, **layout.tables}.items():
        for name in (name for name, kind in columns.items() if kind == "integer" and name.lower() in divided):
            yield f"{table}.{name} holds whole numbers, so SQL that divides it drops the remainder. Write {name} * 1.0."
