"""Finds the actions that a study's gates look at, beyond the deciding ones."""

import re

from casereplay.model.checks import Rule
from casereplay.sql.dialect import parse
from casereplay.study.load import StudyFile
from casereplay.user_code.digests import strings_used_by
from casereplay.user_code.loader import locate


def covered_actions(study: StudyFile) -> tuple[str, ...]:
    """Gives the actions that `outcome.arguments` compares, or that a rule names. A rule needs its gate to count."""
    settings = study.settings
    actions = [name for name, tool in settings.tools.items() if tool.is_action and not tool.decides]
    covered = {name.partition(".")[0] for name in settings.cases.outcome.arguments if "." in name}
    if study.policy.rules:
        for rule_name, rule in settings.rules.items():
            covered.update(_named_by(rule_name, rule, actions, study))
    return tuple(action for action in actions if action in covered)


def _named_by(name: str, rule: Rule, actions: list[str], study: StudyFile) -> list[str]:
    if rule.in_order:
        return [action for action in actions if action in rule.in_order[1:]]  # Nothing limits the first.
    if rule.python:
        path, function = locate(study.folder, rule.python, study.place / "rules" / name / "python")
        strings = strings_used_by(path, function)
        return [action for action in actions if action in strings]
    if rule.judge:
        return [action for action in actions if _has_word(rule.judge, action)]
    sql = " ".join(parse(rule.broken_when or "").statements)
    reads_calls = _has_word(sql, "calls")
    return [
        action for action in actions if _has_word(sql, f"attempted_{action}") or (reads_calls and f"'{action}'" in sql)
    ]


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text, re.IGNORECASE) is not None
