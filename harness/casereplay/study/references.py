"""Checks that each name which one part of a study gives to another exists."""

from collections.abc import Collection

from casereplay.model.errors import Place, nearest
from casereplay.model.policy import Policy
from casereplay.model.tools import NO_DECISION, Route, decidable
from casereplay.model.words import quoted
from casereplay.study.cases import NO_CASES
from casereplay.study.settings import Settings

OVERTURNED = "overturned"
"""The tag that no study has to define."""


def check_references(settings: Settings, place: Place) -> None:
    for name, rule in settings.rules.items():
        for table in rule.needs:
            _among(table, settings.tables, "table", place / "rules" / name / "needs")
        # With no cases, a rule may name tools that only a recording has.
        for tool in rule.in_order or () if settings.cases is not NO_CASES else ():
            _among(tool, settings.tools, "tool", place / "rules" / name / "in_order")
    served: dict[tuple[str, ...], str] = {}
    for name, given in settings.tools.items():
        if given.route and (first := served.setdefault(Route.of(given.route).shape, name)) != name:
            raise (place / "tools" / name / "route").error(
                f"{first} already answers these requests.", "Change one route."
            )
    if settings.tools:  # or else the study is a draft that is only being built
        _check_arguments(settings, place / "cases" / "outcome" / "arguments")
    for index, override in enumerate(settings.cases.outcome.override):
        _check_label(override.outcome, settings, place / "cases" / "outcome" / "override" / index / "outcome")


def check_policy(policy: Policy, settings: Settings, place: Place) -> None:
    for gate, threshold in policy.thresholds().items():
        for tag in threshold.tags:
            _among(tag, [*settings.cases.tags, OVERTURNED], "tag", place / gate / "tags" / tag)
        for label in getattr(threshold, "outcomes", ()):
            _check_label(label, settings, place / gate / "outcomes")


def _among(name: str, known: Collection[str], what: str, place: Place) -> None:
    if name not in known:
        raise place.error(f"there is no {what} {quoted(name)}.", nearest(name, known))


def _check_label(label: str, settings: Settings, place: Place) -> None:
    if label in NO_DECISION or (settings.tools and not decidable(settings.tools, label)):
        known = [label for tool in settings.tools.values() for label in tool.labels() or ()]
        raise place.error(f"no tool decides {quoted(label)}.", nearest(label, known))


def _check_arguments(settings: Settings, place: Place) -> None:
    tools = settings.tools.items()
    deciding = [param for _, tool in tools if tool.decides for param in tool.params]
    others = [f"{name}.{param}" for name, tool in tools if tool.is_action and not tool.decides for param in tool.params]
    for name in settings.cases.outcome.arguments:
        if name not in (*deciding, *others):
            whose = "action that does not decide" if "." in name else "deciding tool"
            raise (place / name).error(
                f"no {whose} has the parameter {quoted(name)}.", nearest(name, [*deciding, *others])
            )
