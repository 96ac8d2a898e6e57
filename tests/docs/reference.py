"""Writes docs/study-file.md from the settings classes, and the certificate's JSON Schema."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from casereplay.model.agent import Agent, GatewaySettings
from casereplay.model.base import Section
from casereplay.model.checks import GroundingSettings, Injection, Rule
from casereplay.model.concern import AcceptEntry
from casereplay.model.leaks import LeakAcceptance
from casereplay.model.policy import LabelThreshold, Limit, Policy, Threshold
from casereplay.model.tools import ByParam, Search, Tool
from casereplay.model.usage import Prices
from casereplay.reporting.certificate import Certificate
from casereplay.study.cases import Cases, Compared, FollowUps, Outcome, Override
from casereplay.study.protection import DataProtection, Protect
from casereplay.study.selection import Review, Select
from casereplay.study.settings import AuditSettings, SandboxSettings, Settings
from casereplay.study.sources import Query, ShownSource, SourceSettings
from casereplay.study.tables import ChangeLog, Changes, Events, Static, TableSettings, Versions

PAGE = Path(__file__).parents[2] / "docs" / "study-file.md"
SCHEMA = PAGE.with_name("certificate.schema.json")
OPENING = """\
# The study file

<!-- Written by `make docs` from the settings classes. -->

`casereplay.yaml` is YAML 1.2. Paths are relative to it, and an unknown key is an error. The
[tutorial](tutorial.md) has a small one, and the [lender example](../casesets/lender/casereplay.yaml) a fuller one.
See also [exports](exports.md), [time](time.md), [tools and rules](tools.md), [agents](agents.md) and [scoring](scoring.md).
"""
SECTIONS = {
    "The top level": Settings,
    "Every source": SourceSettings,
    "`source`, as a database": Query,
    "What agents are shown": ShownSource,
    "`cases`": Cases,
    "`cases.outcome`": Outcome,
    "`cases.outcome.arguments.PARAM`": Compared,
    "`cases.outcome.override`, each": Override,
    "`cases.select`": Select,
    "`cases.follow_ups`": FollowUps,
    "`tables.NAME`": TableSettings,
    "`history`, as versions": Versions,
    "`history`, as changes": Changes,
    "`history.log`": ChangeLog,
    "`history`, as events": Events,
    "`history`, static": Static,
    "`tools.NAME`": Tool,
    "`tools.NAME.search`": Search,
    "`tools.NAME.decides`, by a parameter": ByParam,
    "`rules.NAME`": Rule,
    "`injections.NAME`": Injection,
    "`grounding`": GroundingSettings,
    "`agents.NAME`": Agent,
    "`agents.NAME.prices`": Prices,
    "`agents.NAME.gateway`": GatewaySettings,
    "`sandbox`": SandboxSettings,
    "`review`": Review,
    "`audit`": AuditSettings,
    "`audit.accept`, each": LeakAcceptance,
    "`accept`, each": AcceptEntry,
    "`protect`": Protect,
    "`data_protection`": DataProtection,
    "`gates`": Policy,
    "`gates.GATE`": Threshold,
    "`gates.refusal` and `gates.escalation`, also": LabelThreshold,
    "`gates.GATE.tags.TAG`": Limit,
}
NOTES = {
    "Every source": "These keys stand in `cases`, in `cases.follow_ups`, in each table, and in a `history.log`.",
    "What agents are shown": "These keys stand in `cases` and in each table.",
    "`gates`": "In place of these keys may stand the name of a [bundled policy](scoring.md#policies), or a file's path.",
}


def _default(field):
    if field.is_required():
        return "required"
    if field.default_factory or not field.default or isinstance(field.default, Section):
        return "`false`" if field.default is False else ""
    return f"`{field.default}`".replace("'", "")


def reference():
    lines = [OPENING]
    for title, section in SECTIONS.items():
        lines += [f"## {title}", "", *([NOTES[title], ""] if title in NOTES else [])]
        lines += ["| key | default | meaning |", "| --- | --- | --- |"]
        for name, field in section.model_fields.items():
            if name in section.__annotations__ or (section, name) == (Threshold, "max_failures"):
                lines.append(f"| `{name}` | {_default(field)} | {' '.join(field.description.split())} |")
        lines.append("")
    return "\n".join(lines)


def schema():
    """Open to keys that a later release adds."""

    def opened(value):
        if isinstance(value, dict):
            return {key: opened(item) for key, item in value.items() if (key, item) != ("additionalProperties", False)}
        return [opened(item) for item in value] if isinstance(value, list) else value

    made = {"$schema": GenerateJsonSchema.schema_dialect, **opened(Certificate.model_json_schema())}
    return json.dumps(made, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    SCHEMA.write_text(schema(), encoding="utf-8")
    PAGE.write_text(reference(), encoding="utf-8")
