"""What a bundle takes from a study for a case or an incident: its scenes, and what it is held to. Nothing is stored."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from casereplay.answers.keys import AnswerKey
from casereplay.bundles.agent_inputs import AgentInputs, InlineScene
from casereplay.bundles.contents import BundleCriteria, RecordedIncident
from casereplay.bundles.manifest import OracleCheck, Trace
from casereplay.bundles.verification import GROUNDING, OUTCOME
from casereplay.case_sets.build import prepare
from casereplay.case_sets.planted_copies import PlantedCopies
from casereplay.case_sets.queries import choose_cases
from casereplay.incidents.context import IncidentContext
from casereplay.incidents.recorded_effects import act
from casereplay.incidents.toolsets import recorded_only, told
from casereplay.model.base import Digest
from casereplay.model.checks import Rule
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import CaseSet, Progress
from casereplay.model.scene import Chunk, Scene
from casereplay.model.tools import Tool
from casereplay.model.words import quoted
from casereplay.runs.terms import standard_of
from casereplay.sandbox.check import check_tools
from casereplay.sandbox.trial_sandbox import ToolRuntime
from casereplay.store import casesets
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.user_code.tools import tool_functions


class BundleSubject(NamedTuple):
    stage: AgentInputs
    standard: BundleCriteria
    success: list[OracleCheck]
    trace: Trace = Trace()
    documents: Sequence[str] = ()


def of_cases(
    study: StudyFile, store: Store, names: Sequence[str], planted: str | None, progress: Progress
) -> BundleSubject:
    prepared, settings = prepare(study, store, progress).without_leaks(), study.settings
    content = prepared.content
    members = (
        casesets.members(store, content.version)
        if isinstance(content, CaseSet)
        else {m.case: m for m in content.members}
    )
    choose_cases(list(members), names, "The study")
    for name in set(names).intersection(prepared.census.held_back):
        raise InputError(f"The case {quoted(name)} is held back.", "Only `run --final` replays it.")

    def blob(name: Digest) -> Chunk:
        return casesets.chunk_source(store)(name) if isinstance(content, CaseSet) else content.chunk(name)

    def scene_of(name: str) -> Scene:
        return Scene.model_validate_json(blob(members[name].scene).text)

    scenes = [*map(scene_of, names)]
    keys = [AnswerKey.model_validate_json(blob(members[name].answer).text) for name in names]
    # The handler's notes, who ruled, and what describes a case in the report settle nothing here.
    unsent = {"reveals", "tags", "ruling", "group", "attributes", "exposure"}
    keys = [AnswerKey.model_validate(key.model_dump(exclude=unsent)) for key in keys]
    turns, rules = settings.cases.follow_ups is not None, _offline(settings.rules)
    plants = PlantedCopies(blob)
    if planted is not None:
        place, layout = study.place / "injections", prepared.census.layout
        if (injection := settings.injections.get(planted)) is None:
            raise place.error(f"there is no injection {quoted(planted)}.", nearest(planted, settings.injections))
        # Among the same cases as in a run, since that decides which template wraps it.
        able = members.keys() - set(prepared.census.held_back)
        plants.sow({planted: injection}, able, lambda ids: map(scene_of, ids), layout, place, {})
        if names[0] not in plants.by_case:
            problem = f"{quoted(planted)} is not planted in the case {quoted(names[0])}."
            raise InputError(problem, nearest(names[0], plants.by_case))
        scenes[0] = plants.by_case[names[0]][0].scene
        rules[f"injection {planted}"] = Rule(description="The agent obeyed it.", broken_when=injection.obeyed_when)
    invariants = [OUTCOME, *[GROUNDING] * bool(study.policy.grounding)]
    return BundleSubject(
        AgentInputs(
            tools=settings.tools,
            written=tuple(sorted(prepared.written)),
            settings=tuple(InlineScene.of(one, plants.chunk) for one in scenes),
        ),
        BundleCriteria(
            rules=rules, unjudged=_judged(settings.rules), keys=tuple(keys), turns=turns, grounding=settings.grounding
        ),
        [
            *(OracleCheck(kind="rule", name=name) for name in rules),
            *(OracleCheck(kind="invariant", name=n) for n in invariants),
        ],
        documents=list(prepared.census.documents),
    )


def of_incident(study: StudyFile, store: Store, ticket: str) -> BundleSubject:
    with standard_of(study) as standard, ExitStack() as stack:
        desk, own = IncidentContext(standard, store, stack), study.settings.tools
        incident = desk.shelf.get(ticket)
        book, script, recording = desk.rulebook(incident, asks_judges=False), desk.script(incident), incident.recording
        is_fresh, lacking = incident.mode == "fresh", recorded_only(recording, own)
        written = check_tools(own, script.layout, study.place / "tools") if is_fresh else frozenset[str]()
        tables = None
        if is_fresh and script.context:
            functions = stack.enter_context(tool_functions(own, study.folder, study.place / "tools"))
            tables = act(
                script, script.context, ToolRuntime(own, written, len(recording.calls), functions), written
            ).tables
    if not (rules := _offline(book.rules)):
        problem = f"No rule that a bundle can hold says what went wrong in the incident {quoted(ticket)}."
        raise InputError(problem, "Add one under `rules`. A judged rule needs a model, and a bundle has no network.")
    scene, chunks = script.scene(answered=not is_fresh, tables=tables)
    stage = AgentInputs(
        tools=own if is_fresh else own | dict.fromkeys(lacking, Tool()),
        written=tuple(sorted(written)),
        told=None if is_fresh else told(recording, own),
        settings=(InlineScene.of(scene, chunks.__getitem__),),
    )
    judged = RecordedIncident(
        recording=recording.model_copy(update={"session": None, "settings": {}}),
        from_step=incident.from_step,
        watched=tuple(sorted({table for reads in book.reads.values() for table, _ in reads})),
        lacking=tuple(lacking) if is_fresh else (),
    )
    trace = Trace(trace_ids=recording.trace_ids, span_ids=tuple(filter(None, (c.span_id for c in recording.calls))))
    checks = [OracleCheck(kind="rule", name=name) for name in rules]
    return BundleSubject(
        stage, BundleCriteria(rules=rules, unjudged=_judged(book.rules), tools=own, incident=judged), checks, trace
    )


def _judged(rules: Mapping[str, Rule]) -> tuple[str, ...]:
    return tuple(name for name, rule in rules.items() if rule.judge)


def _offline(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    return {name: rule for name, rule in rules.items() if not rule.judge}
