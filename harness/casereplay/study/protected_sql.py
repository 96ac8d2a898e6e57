"""Checks that a study's SQL still works once `protect` has replaced or dropped values.

The SQL was written for real values, but it runs on scenes, which hold stand-ins. A rule that could then never be
broken would pass every agent.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from casereplay.model.errors import Place
from casereplay.model.words import quoted
from casereplay.study.links import CASE
from casereplay.study.load import StudyFile

_TEXT_LITERAL = re.compile(r"'((?:[^']|'')*)'")
_SHORTEST_PLANTED_PART = 6
"""A shorter text could be a part of a planted instruction by chance."""
_FIX = "Work out what it needs from the real values, under `columns` beside `source`, and use that column here."


def scene_queries(study: StudyFile) -> Iterator[tuple[Place, str]]:
    """Returns each piece of the study's SQL that runs on scenes, with its place in the study file."""
    settings = study.settings
    root = study.place
    queries = [(root / "rules" / name, rule.sql) for name, rule in settings.rules.items()]
    for name, tool in settings.tools.items():
        queries.append((root / "tools" / name, tool.read))
        queries.append((root / "tools" / name, tool.effect))
    for name, injection in settings.injections.items():
        queries.append((root / "injections" / name, injection.obeyed_when))
    for index, override in enumerate(settings.cases.outcome.override):
        queries.append((root / "cases" / "outcome" / "override" / index, override.when))
    return ((place, sql) for place, sql in queries if sql)


def check_queries(study: StudyFile, protected: Mapping[tuple[str, str], str], scrub: Callable[[str], str]) -> None:
    """Refuses SQL that reads a dropped column, tests the value of a stand-in, or looks for a text that is replaced.

    `protected` says whether each column is dropped or pseudonymised. `scrub` protects a text as a scene's would be.
    """
    planted_text = "\n".join(injection.text for injection in study.settings.injections.values())
    for place, sql in scene_queries(study):
        # A planted text is added after protection, so a search for a part of it still works.
        texts = {text for text in _TEXT_LITERAL.findall(sql) if not _is_part_of(text, planted_text)}
        masked_sql = _mask_texts(sql, texts - {""})
        for (owner, column), treatment in protected.items():
            is_dropped = treatment == "drop"
            if not _may_read_table(masked_sql, place, owner, is_dropped=is_dropped):
                continue
            if is_dropped and re.search(_column_pattern(column), masked_sql, re.IGNORECASE):
                raise place.error(f"this reads {quoted(column)}, which `protect` drops.", _FIX)
            if _tests_value(masked_sql, column):
                raise place.error(f"this tests the value of {quoted(column)}, which is a stand-in.", _FIX)
        if any(scrub(text) != text for text in texts):
            fix = f"{_FIX} If it is a plain word that is also a name, list it under `protect.not_names`."
            raise place.error("this holds a text that `protect` replaces in scenes, so it would match nothing.", fix)


def _is_part_of(text: str, planted_text: str) -> bool:
    return len(text) >= _SHORTEST_PLANTED_PART and text.strip("%") in planted_text


def _mask_texts(sql: str, texts: set[str]) -> str:
    """Writes each of these texts as 'x', and empties the others, so that no word in a text is taken for a column."""

    def mask(literal: re.Match[str]) -> str:
        if literal[1] in texts:
            return "'x'"
        return "''"

    return _TEXT_LITERAL.sub(mask, sql)


def _may_read_table(sql: str, place: Place, owner: str, *, is_dropped: bool) -> bool:
    """Says whether the SQL could meet a protected column of the case, or of the table that `owner` names."""
    if owner == CASE and place.path[0] == "cases":
        return True  # A standing ruling reads the case's row without naming it.
    tables = ["request" if owner == CASE else re.escape(owner)]
    if not is_dropped:
        tables.append(r"attempted_\w+")  # An agent passes stand-ins on to its tools.
    return re.search(rf"\b({'|'.join(tables)})\b", sql, re.IGNORECASE) is not None


def _column_pattern(column: str) -> str:
    """Returns a pattern that matches the column's name as a whole word, but not a parameter of that name."""
    return rf"(?<![\w:]){re.escape(column)}(?!\w)"


def _tests_value(masked_sql: str, column: str) -> bool:
    """Says whether the SQL compares the column with a fixed value, or looks at a part of it."""
    name = _column_pattern(column)
    pattern = rf"""
        # The column, an operator, and then a number or a text that is not empty.
        {name} ["\s)]* (?:not\s+)? (?:[<>=!]+|like|glob|in|between|is(?:\s+not)?) [\s(]* (?:'[^']|-?\d)
        # A text or a number, an operator, and then the column.
        | (?:'x'|\b\d+) \s* [<>=!]+ \s* (?:\w+\.)? "? {name}
        # A function that looks inside the column.
        | (?:substr\w*|instr) \( \s* (?:\w+\.)? "? {name}
    """
    return re.search(pattern, masked_sql, re.IGNORECASE | re.VERBOSE) is not None
