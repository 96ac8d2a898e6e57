"""The study's SQL that runs on scenes, and so meets stand-ins where it was written for real values."""

import re
from collections.abc import Callable, Iterator, Mapping

from casereplay.model.errors import Place
from casereplay.model.words import quoted
from casereplay.study.links import CASE
from casereplay.study.load import StudyFile

_TEXT = r"'((?:[^']|'')*)'"
_FIXED = r"(?:'[^']|-?\d)"
_PLANTED_FROM = 6
_MEND = "Work out what it needs from the real values, under `columns` beside `source`, and use that column here."


def scene_queries(study: StudyFile) -> Iterator[tuple[Place, str]]:
    settings, root = study.settings, study.place
    found = [(root / "rules" / name, rule.sql) for name, rule in settings.rules.items()]
    found += [(root / "tools" / name, sql) for name, t in settings.tools.items() for sql in (t.read, t.effect)]
    found += [(root / "injections" / name, one.obeyed_when) for name, one in settings.injections.items()]
    at = root / "cases" / "outcome" / "override"
    found += [(at / n, one.when) for n, one in enumerate(settings.cases.outcome.override)]
    return ((place, sql) for place, sql in found if sql)


def check_queries(study: StudyFile, protected: Mapping[tuple[str, str], str], scrub: Callable[[str], str]) -> None:
    """A rule that can no longer be broken would pass every agent. `protected` says what is done to each column."""
    planted = "\n".join(one.text for one in study.settings.injections.values())
    for place, sql in scene_queries(study):
        # A planted text is added after protection, so a search for a part of it still works.
        texts = {text for text in re.findall(_TEXT, sql) if len(text) < _PLANTED_FROM or text.strip("%") not in planted}
        bare = _blanked(sql, texts - {""})
        for (owner, column), how in protected.items():
            tables = ("request" if owner == CASE else re.escape(owner)) + r"|attempted_\w+" * (how != "drop")
            if not (re.search(rf"\b({tables})\b", bare, re.IGNORECASE) or (owner == CASE and place.path[0] == "cases")):
                continue
            name = rf"(?<![\w:]){re.escape(column)}(?!\w)"
            compared = rf"""{name}["\s)]*(?:not\s+)?(?:[<>=!]+|like|glob|in|between|is(?:\s+not)?)[\s(]*{_FIXED}"""
            compared += rf"""|(?:'x'|\b\d+)\s*[<>=!]+\s*(?:\w+\.)?"?{name}|(?:substr\w*|instr)\(\s*(?:\w+\.)?"?{name}"""
            if how == "drop" and re.search(name, bare, re.IGNORECASE):
                raise place.error(f"this reads {quoted(column)}, which `protect` drops.", _MEND)
            if re.search(compared, bare, re.IGNORECASE):
                raise place.error(f"this tests the value of {quoted(column)}, which is a stand-in.", _MEND)
        if any(scrub(text) != text for text in texts):
            mend = f"{_MEND} If it is a plain word that is also a name, list it under `protect.not_names`."
            raise place.error("this holds a text that `protect` replaces in scenes, so it would match nothing.", mend)


def _blanked(sql: str, texts: set[str]) -> str:
    """With these texts as 'x', and the rest empty, so that no word of theirs is taken for a column."""
    return re.sub(_TEXT, lambda text: "'x'" if text[1] in texts else "''", sql)
