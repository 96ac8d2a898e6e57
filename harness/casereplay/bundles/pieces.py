"""A bundle as its data and its files, each of which can be rewritten without touching the structure that holds it."""

from collections.abc import Callable

from casereplay.answers.keys import AnswerKey
from casereplay.bundles.agent_inputs import AgentInputs, InlineScene, InlineTable
from casereplay.bundles.bundle import Bundle, FileContent, Tree, as_blob
from casereplay.bundles.contents import BundleCriteria, HttpExchange, HttpExchanges, RecordedIncident
from casereplay.bundles.events import event
from casereplay.bundles.manifest import OracleCheck
from casereplay.model.base import Json
from casereplay.model.recording import Recording
from casereplay.model.scene import Scene

Change = Callable[[Json], Json]
_FREE = {
    "description", "read", "effect", "returns", "claims", "default", "examples", "enum", "const",
    "broken_when", "quoted_amount", "other_customers", "ids", "ignore", "command", "environment", "settings", "version",
}  # fmt: skip


def with_data(bundle: Bundle, change: Change) -> Bundle:
    """What came from customers, records and services. Each value is given under the name that it has there."""
    manifest = bundle.manifest
    services = [
        {**one.model_dump(), "exchanges": as_blob(_exchanges(bundle.exchanges(one), change))}
        for one in manifest.stand_ins.services
    ]
    edits: dict[str, object] = {
        "stand_ins.services": services,
        "surroundings.environment": _values(manifest.surroundings.environment, change),
        "entry.commands": change([list(argv) for argv in manifest.entry.commands]),
        "oracle.failure": [_check(one, change) for one in manifest.oracle.failure],
        "oracle.success": [_check(one, change) for one in manifest.oracle.success],
    }
    if not bundle.agent:
        return bundle.edited(edits | {"subject.regressions": change(list(manifest.subject.regressions))})
    stage, standard = bundle.stage, bundle.standard
    settings = tuple(_setting(one, change) for one in stage.settings)
    answers = {
        "keys": tuple(_key(one, change) for one in standard.keys),
        "incident": _incident(standard.incident, change),
    }
    edits["stand_ins.stage"] = as_blob(stage.model_copy(update={"settings": settings}))
    edits["oracle.standard"] = as_blob(standard.model_copy(update=answers))
    return bundle.edited(edits)


def with_settings(bundle: Bundle, change: Callable[[str, str], str]) -> Bundle:
    """The texts that the study's author wrote, each with the key that it stands under. Names and paths stay."""

    def changed(value: Json, key: str = "", *, is_free: bool = False) -> Json:
        if isinstance(value, dict):
            return {name: changed(item, name, is_free=is_free or name in _FREE) for name, item in value.items()}
        if isinstance(value, list):
            return [changed(item, key, is_free=is_free) for item in value]
        return change(value, key) if is_free and isinstance(value, str) else value

    edits: dict[str, object] = {"receipts": changed([*bundle.manifest.receipts], is_free=True)}
    if bundle.agent:
        stage = bundle.stage.model_dump(mode="json", exclude_defaults=True)
        standard = bundle.standard.model_dump(mode="json", exclude_defaults=True)
        for part, keys in ((stage, ("tools", "told")), (standard, ("rules", "tools", "grounding"))):
            part |= {key: changed(part[key]) for key in keys if key in part}
        edits["stand_ins.stage"] = as_blob(AgentInputs.model_validate(stage))
        edits["oracle.standard"] = as_blob(BundleCriteria.model_validate(standard))
        edits["entry.agent"] = changed(bundle.manifest.entry.agent)
    return bundle.edited(edits)


def with_files(bundle: Bundle, change: Callable[[str, bytes], bytes]) -> Bundle:
    def changed(tree: Tree) -> Tree:
        return {path: FileContent(change(path, content.data), content.mode) for path, content in tree.items()}

    manifest = bundle.manifest
    groups = {
        "code.fixtures": manifest.code.fixtures,
        "stand_ins.tool_code": manifest.stand_ins.tool_code,
        "oracle.rule_code": manifest.oracle.rule_code,
        "runtime.locks": manifest.runtime.locks,
    }
    edits = {name: changed(bundle.tree(files)) for name, files in groups.items()}
    return bundle.with_code(changed(bundle.tree(manifest.code.base.files)), changed(bundle.code)).edited(edits)


def _values(named: dict[str, Json], change: Change) -> dict[str, Json]:
    """The names stay, since the tools and the rules use them."""
    return dict(zip(named, change(named).values(), strict=True))


def _setting(setting: InlineScene, change: Change) -> InlineScene:
    scene = setting.scene.model_dump(mode="json")
    scene["request"] = _values(scene["request"], change)
    scene |= {key: change(scene[key]) for key in ("follow_ups", "recorded") if key in scene}
    tables = {}
    for name, table in setting.tables.items():
        (rows,) = change({name: [dict(zip(table.columns, row, strict=True)) for row in table.rows]}).values()
        tables[name] = InlineTable(columns=table.columns, rows=tuple(tuple(row.values()) for row in rows))
    return InlineScene(scene=Scene.model_validate(scene), tables=tables)


def _key(key: AnswerKey, change: Change) -> AnswerKey:
    given = key.model_dump(mode="json")
    for part in ("value", "overturned"):
        for name, value in _values({name: one[part] for name, one in given["arguments"].items()}, change).items():
            given["arguments"][name][part] = value
    return AnswerKey.model_validate(
        given | {part: change(given[part]) for part in ("ruled_arguments", "other_arguments")}
    )


def _incident(incident: RecordedIncident | None, change: Change) -> RecordedIncident | None:
    def changed(recording: Recording) -> Recording:
        given = recording.model_dump(mode="json")
        return Recording.model_validate(given | change({key: given[key] for key in ("messages", "tables", "tools")}))

    if incident is None:
        return None
    whole = incident.whole and changed(incident.whole)
    return incident.model_copy(update={"recording": changed(incident.recording), "whole": whole})


def _exchanges(exchanges: tuple[HttpExchange, ...], change: Change) -> HttpExchanges:
    parts = ("path", "request", "response")
    changed = (one.model_copy(update={part: change(getattr(one, part)) for part in parts}) for one in exchanges)
    return HttpExchanges(exchanges=tuple(changed))


def _check(check: OracleCheck, change: Change) -> OracleCheck:
    return event(change(check.detail)) if check.kind == "event" else check
