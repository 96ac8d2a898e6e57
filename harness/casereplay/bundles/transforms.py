"""Applies a function to all the data, all the settings or all the files of a bundle, and keeps its structure."""

from collections.abc import Callable

from casereplay.answers.keys import AnswerKey
from casereplay.bundles.agent_inputs import AgentInputs, InlineScene, InlineTable
from casereplay.bundles.bundle import Bundle, FileContent, Tree, as_blob
from casereplay.bundles.contents import BundleCriteria, HttpExchange, HttpExchanges, RecordedIncident
from casereplay.bundles.events import event_check
from casereplay.bundles.manifest import OracleCheck
from casereplay.model.base import Frozen, Json
from casereplay.model.recording import Recording
from casereplay.model.scene import Scene

DataChange = Callable[[Json], Json]
TextChange = Callable[[str, str], str]
"""Takes a text and the name that it stands under, and returns the new text."""
_FREE_TEXT_KEYS = {
    "description", "read", "effect", "returns", "claims", "default", "examples", "enum", "const",
    "broken_when", "quoted_amount", "other_customers", "ids", "ignore", "command", "environment", "settings", "version",
}  # fmt: skip
"""The settings whose values are free text. The others hold names and paths, which must not change."""


def map_data(bundle: Bundle, change: DataChange) -> Bundle:
    """Changes all that came from customers, records and services. Each value is passed under its own field's name."""
    manifest = bundle.manifest
    services = []
    for service in manifest.stand_ins.services:
        exchanges = tuple(_map_exchange(exchange, change) for exchange in bundle.exchanges(service))
        services.append({**service.model_dump(), "exchanges": as_blob(HttpExchanges(exchanges=exchanges))})
    changes: dict[str, object] = {
        "stand_ins.services": services,
        "surroundings.environment": _map_values(manifest.surroundings.environment, change),
        "entry.commands": change([list(argv) for argv in manifest.entry.commands]),
        "oracle.failure": [_map_check(check, change) for check in manifest.oracle.failure],
        "oracle.success": [_map_check(check, change) for check in manifest.oracle.success],
    }
    if not bundle.agent:
        changes["subject.regressions"] = change(list(manifest.subject.regressions))
        return bundle.with_changes(changes)
    scenes = tuple(_map_scene(inline_scene, change) for inline_scene in bundle.agent_inputs.settings)
    keys = tuple(_map_answer_key(key, change) for key in bundle.criteria.keys)
    incident = _map_incident(bundle.criteria.incident, change)
    changes["stand_ins.stage"] = as_blob(bundle.agent_inputs.model_copy(update={"settings": scenes}))
    changes["oracle.standard"] = as_blob(bundle.criteria.model_copy(update={"keys": keys, "incident": incident}))
    return bundle.with_changes(changes)


def map_settings(bundle: Bundle, change: TextChange) -> Bundle:
    """Changes the free text that the study's author wrote."""
    changes: dict[str, object] = {"receipts": [change(receipt, "") for receipt in bundle.manifest.receipts]}
    if bundle.agent:
        inputs = _map_fields(bundle.agent_inputs, ("tools", "told"), change)
        criteria = _map_fields(bundle.criteria, ("rules", "tools", "grounding"), change)
        changes["stand_ins.stage"] = as_blob(AgentInputs.model_validate(inputs))
        changes["oracle.standard"] = as_blob(BundleCriteria.model_validate(criteria))
        changes["entry.agent"] = _map_free_text(bundle.manifest.entry.agent, change)
    return bundle.with_changes(changes)


def map_files(bundle: Bundle, change: Callable[[str, bytes], bytes]) -> Bundle:
    """Changes the content of every file. `change` takes the file's path and its bytes."""

    def map_tree(tree: Tree) -> Tree:
        return {path: FileContent(change(path, content.data), content.mode) for path, content in tree.items()}

    manifest = bundle.manifest
    changes = {
        "code.fixtures": map_tree(bundle.fixtures),
        "stand_ins.tool_code": map_tree(bundle.tree(manifest.stand_ins.tool_code)),
        "oracle.rule_code": map_tree(bundle.tree(manifest.oracle.rule_code)),
        "runtime.locks": map_tree(bundle.tree(manifest.runtime.locks)),
    }
    return bundle.with_code(map_tree(bundle.committed_code), map_tree(bundle.code)).with_changes(changes)


def _map_fields(model: Frozen, fields: tuple[str, ...], change: TextChange) -> dict[str, Json]:
    """Returns the model as JSON, with the free text of these fields changed."""
    document = model.model_dump(mode="json", exclude_defaults=True)
    for field in fields:
        if field in document:
            document[field] = _map_free_text(document[field], change)
    return document


def _map_free_text(value: Json, change: TextChange, key: str = "", *, is_free_text: bool = False) -> Json:
    if isinstance(value, dict):
        return {
            name: _map_free_text(item, change, name, is_free_text=is_free_text or name in _FREE_TEXT_KEYS)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_map_free_text(item, change, key, is_free_text=is_free_text) for item in value]
    if is_free_text and isinstance(value, str):
        return change(value, key)
    return value


def _map_values(fields: dict[str, Json], change: DataChange) -> dict[str, Json]:
    """Changes the values and keeps the names, since the tools and the rules use those."""
    return dict(zip(fields, change(fields).values(), strict=True))


def _map_scene(inline_scene: InlineScene, change: DataChange) -> InlineScene:
    scene = inline_scene.scene.model_dump(mode="json")
    scene["request"] = _map_values(scene["request"], change)
    for field in ("follow_ups", "recorded"):
        if field in scene:
            scene[field] = change(scene[field])
    tables = {}
    for name, table in inline_scene.tables.items():
        records = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        changed_records = _map_values({name: records}, change)[name]
        rows = tuple(tuple(record.values()) for record in changed_records)
        tables[name] = InlineTable(columns=table.columns, rows=rows)
    return InlineScene(scene=Scene.model_validate(scene), tables=tables)


def _map_answer_key(key: AnswerKey, change: DataChange) -> AnswerKey:
    document = key.model_dump(mode="json")
    arguments = document["arguments"]
    for field in ("value", "overturned"):
        values = {name: argument[field] for name, argument in arguments.items()}
        for name, value in _map_values(values, change).items():
            arguments[name][field] = value
    for field in ("ruled_arguments", "other_arguments"):
        document[field] = change(document[field])
    return AnswerKey.model_validate(document)


def _map_incident(incident: RecordedIncident | None, change: DataChange) -> RecordedIncident | None:
    if incident is None:
        return None
    recordings = {}
    if incident.whole:
        recordings["whole"] = _map_recording(incident.whole, change)
    recordings["recording"] = _map_recording(incident.recording, change)
    return incident.model_copy(update=recordings)


def _map_recording(recording: Recording, change: DataChange) -> Recording:
    document = recording.model_dump(mode="json")
    data = {field: document[field] for field in ("messages", "tables", "tools")}
    return Recording.model_validate(document | change(data))


def _map_exchange(exchange: HttpExchange, change: DataChange) -> HttpExchange:
    texts = {"path": change(exchange.path), "request": change(exchange.request), "response": change(exchange.response)}
    return exchange.model_copy(update=texts)


def _map_check(check: OracleCheck, change: DataChange) -> OracleCheck:
    if check.kind == "event":
        return event_check(change(check.detail))
    return check
