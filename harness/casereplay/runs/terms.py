"""What a study holds its agents to today: its Python, loaded, and digests by which a later change shows."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from casereplay.agents.plan import NOT_THE_AGENT, read_brief
from casereplay.case_sets.planted_copies import PlantedCopies, text_column, wordings
from casereplay.model.base import Digest, digest_of
from casereplay.model.errors import InputError
from casereplay.model.run import CURRENT_METHOD, CaseSet, Run, Terms
from casereplay.model.scene import ChunkSource, Layout
from casereplay.model.tools import tools_digest
from casereplay.model.words import quoted
from casereplay.runs.covered_actions import covered_actions
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.scoring.python_rules import PythonRules
from casereplay.scoring.rulebook import Reads, Rulebook
from casereplay.sql.dialect import parse
from casereplay.sql.results import Overruns
from casereplay.store import casesets
from casereplay.store.database import Store
from casereplay.study.cases import Cases
from casereplay.study.load import StudyFile, fold
from casereplay.user_code.loader import locate
from casereplay.user_code.rule_process import FunctionSource


@dataclass(frozen=True)
class StudyCriteria:
    study: StudyFile
    terms: Terms
    functions: PythonRules
    tool_code: dict[str, Digest]
    overruns: Overruns = field(default_factory=Overruns)

    @property
    def tools_digest(self) -> Digest:
        return tools_digest(self.study.settings.tools, self.tool_code)

    def terms_in(self, store: Store) -> Terms:
        """With the incidents, some of which are in the store alone."""
        digests = {ticket: one.digest for ticket, one in IncidentRepository(self.study, store).all().items()}
        return self.terms.model_copy(update={"incidents": digests})

    def rulebook(self, chunks: ChunkSource, reads: Reads) -> Rulebook:
        settings = self.study.settings
        turns = settings.cases.follow_ups is not None
        return Rulebook(
            settings.rules,
            self.functions,
            reads,
            settings.tools,
            chunks,
            turns,
            settings.grounding,
            overruns=self.overruns,
        )

    def plants(self, store: Store, caseset: CaseSet, run: Run | None = None, *, final: bool = False) -> PlantedCopies:
        """Today's injections, in a run's cases or those of one to come. One into a column they lack is left out."""
        layout, plants = caseset.census.layout, PlantedCopies(casesets.chunk_source(store))
        if injections := {n: one for n, one in self.study.settings.injections.items() if self._fits(one.into, layout)}:
            held, final = (set(run.held_back), run.final) if run else (set(caseset.census.held_back), final)
            members = {c: m for c, m in casesets.members(store, caseset.version).items() if (c in held) == final}
            place, chosen = self.study.place / "injections", run.planted if run else {}
            plants.sow(
                injections,
                members,
                lambda ids: casesets.scenes(store, [members[i] for i in ids]),
                layout,
                place,
                chosen,
            )
        return plants

    def _fits(self, column: str, layout: Layout) -> bool:
        try:
            return bool(text_column(column, layout, self.study.place))
        except InputError:
            return False


@contextmanager
def standard_of(study: StudyFile) -> Iterator[StudyCriteria]:
    """Loads the Python rules and tools, so that a broken one stops the command before anything is stored."""
    settings = study.settings
    rules = {}
    helpers: dict[str, Path] = {}
    with closing(PythonRules()) as functions:
        for name, rule in settings.rules.items():
            code: object = parse(rule.sql or "").statements  # without comments and layout
            if rule.python:
                place = study.place / "rules" / name / "python"
                path, function = locate(study.folder, rule.python, place)
                # Rules share one interpreter, where a module's name can mean only one file.
                for helper in sorted(set(path.parent.glob("*.py")) - {path, path.with_name("__init__.py")}):
                    if (twin := helpers.setdefault(helper.name, helper)) != helper:
                        raise place.error(f"a rule could import {twin} in place of {helper}.", "Rename one of them.")
                code = functions.load(FunctionSource(name, path, function, str(place), study.folder))
            elif rule.model:
                judge = rule.model.model_dump(exclude_defaults=True, exclude={*NOT_THE_AGENT, "timeout"})
                brief = read_brief(rule.model, study.folder, study.place / "rules" / name / "model")
                code = [rule.judge, rule.expect, judge, brief]
            elif rule.broken_when is None:
                code = [rule.kind, code or getattr(rule, rule.kind)]
            rules[name] = digest_of([code, sorted(rule.needs)])
        yield StudyCriteria(study, terms_of(study, rules), functions, _tool_code(study))


def terms_of(study: StudyFile, rules: dict[str, Digest]) -> Terms:
    settings, cases = study.settings, study.settings.cases
    injections = {
        name: digest_of(
            [
                fold(one.into),
                one.cases,
                parse(one.obeyed_when).statements,
                list(wordings(one, study.place / "injections" / name).values()),
            ]
        )
        for name, one in settings.injections.items()
    }
    claims = (
        f"the claim {quoted(claim, 500)} of {name}" for name, tool in settings.tools.items() for claim in tool.claims
    )
    outcome = cases.outcome
    read = [*outcome.columns(), outcome.when or "", *(override.when for override in outcome.override)]
    return Terms(
        policy=study.policy,
        rules=rules,
        outcome=_with_its_columns(outcome.model_dump(exclude_defaults=True), read, cases),
        injections=injections,
        tags={
            tag: _with_its_columns(sql, [sql], cases)
            for tag, sql in cases.tags.items()
            if tag in study.policy.held_tags()
        },
        looked_for=(*claims, *(f"ids like {pattern}" for pattern in settings.grounding.ids)),
        ignored=tuple(f"text like {pattern}" for pattern in settings.grounding.ignore),
        scoring_method=CURRENT_METHOD,
        group=cases.group and _with_its_columns(fold(cases.group), [cases.group], cases),
        exposure=cases.exposure and _with_its_columns(fold(cases.exposure), [cases.exposure], cases),
        slices={
            f"{what} {name}": _with_its_columns(text, [text], cases)
            for what, definitions in (("tag", cases.tags), ("attribute", cases.attributes))
            for name, text in definitions.items()
        },
        covered_actions=covered_actions(study),
        harmless=tuple(name for name, tool in settings.tools.items() if tool.harmless),
        replies=cases.replies,
    )


def _tool_code(study: StudyFile) -> dict[str, Digest]:
    """Each tool is imported in another process, so that a file that never finishes importing is refused."""
    digests = {}
    with closing(PythonRules()) as process:
        for name, tool in study.settings.tools.items():
            if tool.python:
                place = study.place / "tools" / name / "python"
                path, function = locate(study.folder, tool.python, place)
                digests[name] = process.load(
                    FunctionSource(name, path, function, str(place), study.folder, tuple(tool.params))
                )
    return digests


def _with_its_columns(setting: object, texts: Iterable[str], cases: Cases) -> Digest:
    """Covers a setting, and those through which the columns named in `texts` could be made to say something else."""
    used, derived = fold(" ".join(texts)), {}
    for name, sql in reversed(cases.columns.items()):
        if re.search(rf"(?<!\w){re.escape(fold(name))}(?!\w)", used):
            derived[name] = sql
            used += " " + fold(sql)
    return digest_of([setting, derived, sorted(cases.missing)])
