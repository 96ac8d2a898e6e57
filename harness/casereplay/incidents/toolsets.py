"""The tools of an incident: the study's own, and those that only its recording has."""

from casereplay.incidents.script import column_type, sql_names
from casereplay.model.base import Json
from casereplay.model.recording import Recording
from casereplay.model.scene import ColumnType
from casereplay.model.tools import Tool, Toolset
from casereplay.sandbox.arguments import parameters_schema

_TYPES: dict[ColumnType, str] = {"integer": "integer", "number": "number", "boolean": "boolean"}


def recorded_only(recording: Recording, study: Toolset) -> list[str]:
    names = [*(tool.name for tool in recording.tools), *(call.tool for call in recording.calls)]
    return [name for name in dict.fromkeys(names) if name not in study]


def told(recording: Recording, study: Toolset) -> tuple[dict[str, Json], ...]:
    """What an agent is told of each. The study's definition stands, so that a change to one can be tried."""
    schemas = {tool.name: tool.model_dump() for tool in recording.tools}
    for name in recorded_only(recording, study):
        seen = {"type": "object", "properties": {param: {} for param in _arguments(recording, name)}}
        schemas[name] = schemas.get(name) or {"name": name, "description": ""}
        schemas[name]["parameters"] = {"type": "object"} | (schemas[name].get("parameters") or seen)
    for name, tool in study.items():
        schemas[name] = {"name": name, "description": tool.description, "parameters": parameters_schema(tool)}
    return tuple(schemas.values())


def for_rules(recording: Recording, study: Toolset) -> dict[str, Tool]:
    """Nothing says which recorded tools act, so each gets its `attempted_` table."""
    tools, schemas = dict(study), {schema["name"]: schema["parameters"] for schema in told(recording, study)}
    for name in sql_names([*study, *recorded_only(recording, study)])[len(study) :]:
        given, declared = _arguments(recording, name), schemas[name].get("properties")
        declared = declared if isinstance(declared, dict) else {}
        params = {param: _typed(declared.get(param), given.get(param, [])) for param in sql_names([*declared, *given])}
        tools[name] = Tool.model_construct(params=params)  # a recorded name need not be one that a study could give
    return tools


def _arguments(recording: Recording, tool: str) -> dict[str, list[Json]]:
    values: dict[str, list[Json]] = {}
    for call in recording.calls:
        for name, value in call.arguments.items() if call.tool == tool else ():
            values.setdefault(name, []).append(value)
    return values


def _typed(schema: Json, values: list[Json]) -> Json:
    """In a text column, `amount > 100` would hold for 25."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    kinds = [one.get("type") for one in options if isinstance(one, dict)] if isinstance(options, list) else []
    declared = [
        kind for one in kinds for kind in (one if isinstance(one, list) else [one]) if kind not in (None, "null")
    ]
    return {"type": declared[0] if len(declared) == 1 else _TYPES.get(column_type(values), "string")}
