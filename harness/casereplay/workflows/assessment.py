"""Scores a stored run on today's terms. Every command that gives a verdict comes through here."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from casereplay.model.base import Digest, digest_of
from casereplay.model.run import CaseSet, Progress, Run, Terms
from casereplay.model.tools import tools_digest
from casereplay.model.words import quoted
from casereplay.reporting.certificate import Certificate, certify
from casereplay.sandbox.dialect import parse
from casereplay.scoring.evidence import CaseFile
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.scorecard import score_run
from casereplay.store import casesets
from casereplay.store.database import Store
from casereplay.study.load import StudyFile, fold
from casereplay.study.settings import Cases
from casereplay.usercode.digests import function_digest
from casereplay.usercode.loading import loaded, locate, prints_to_stderr
from casereplay.usercode.tools import tool_functions
from casereplay.workflows.building import Prepared, commit, prepare, sift
from casereplay.workflows.casefiles import CaseFiles, find_run
from casereplay.workflows.workspace import Study


@dataclass(frozen=True)
class Assessment:
    store: Store
    run: Run
    caseset: CaseSet
    certificate: Certificate
    files: CaseFiles
    rulebook: Rulebook
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Assessor:
    prepared: Prepared
    functions: Mapping[str, Callable[..., object]]
    terms: Terms
    tool_code: dict[str, Digest]

    @property
    def tools_digest(self) -> Digest:
        return tools_digest(self.prepared.study.settings.tools, self.tool_code)

    def rulebook(self, store: Store) -> Rulebook:
        settings = self.prepared.study.settings
        chunks = casesets.chunk_source(store)
        turns = settings.cases.follow_ups is not None
        return Rulebook(settings.rules, self.functions, self.prepared.reads, settings.tools, chunks, turns)

    def assess(self, store: Store, run: Run, caseset: CaseSet, progress: Progress) -> Assessment:
        settings, rulebook = self.prepared.study.settings, self.rulebook(store)
        files = CaseFiles(store, run, caseset.version, self.tools_digest)

        def counted() -> Iterator[CaseFile]:
            for done, case in enumerate(files(files.ids), start=1):
                yield case
                progress("Scoring", done, len(files.ids))

        with prints_to_stderr():
            card = score_run(counted(), run, self.terms, rulebook, len(files.planned))
        _, accepted = sift(caseset.census.leaks, self.prepared.study)
        certificate = certify(settings.name, run, caseset, self.terms.policy, card, len(settings.rules), accepted)
        return Assessment(store, run, caseset, certificate, files, rulebook, tuple(self.prepared.warnings()))


@contextmanager
def assessor(prepared: Prepared) -> Iterator[Assessor]:
    """Loads the Python rules and tools, so that a broken one stops the command before anything is stored."""
    study = prepared.study
    functions, digests, helpers = {}, {}, dict[str, Path]()
    with ExitStack() as stack:
        for name, rule in study.settings.rules.items():
            code: object = parse(rule.broken_when or "").statements  # without comments and layout
            if rule.python:
                place = study.place / "rules" / name / "python"
                path, function = locate(study.folder, rule.python, place)
                # Rules share one interpreter, where a module's name can mean only one file.
                for helper in sorted(set(path.parent.glob("*.py")) - {path, path.with_name("__init__.py")}):
                    if (twin := helpers.setdefault(helper.name, helper)) != helper:
                        raise place.error(f"a rule could import {twin} in place of {helper}.", "Rename one of them.")
                with prints_to_stderr():
                    functions[name] = stack.enter_context(loaded(path, function, ("case", "trial"), str(place)))
                if inspect.iscoroutinefunction(functions[name]):
                    raise place.error(f"{quoted(function)} is async.", "Make the rule a plain function.")
                code = function_digest(path, function, study.folder)
            digests[name] = digest_of([code, sorted(rule.needs)])
        outcome = _outcome_digest(study.settings.cases)
        yield Assessor(
            prepared, functions, Terms(policy=study.policy, rules=digests, outcome=outcome), _tool_code(study)
        )


@contextmanager
def assessed(study: Study, run: str | None, progress: Progress) -> Iterator[Assessment]:
    """Builds first, so that the verdict is on today's exports and rulings."""
    file = study.load()
    with study.open_store() as store:
        found = find_run(store, run)
        with assessor(prepare(file, store, progress).without_leaks()) as judge:
            yield judge.assess(store, found, commit(judge.prepared, store)[0], progress)


def _tool_code(study: StudyFile) -> dict[str, Digest]:
    tools, place = study.settings.tools, study.place / "tools"
    with prints_to_stderr(), tool_functions(tools, study.folder, place):
        found = {name: locate(study.folder, tool.python, place / name) for name, tool in tools.items() if tool.python}
        return {name: function_digest(path, function, study.folder) for name, (path, function) in found.items()}


def _outcome_digest(cases: Cases) -> str:
    """Covers `cases.outcome`, and the settings through which its columns could be made to say something else."""
    used = fold(" ".join([*cases.outcome.columns(), cases.outcome.when or ""]))
    derived = {}
    for name, sql in reversed(cases.columns.items()):
        if re.search(rf"(?<!\w){re.escape(fold(name))}(?!\w)", used):
            derived[name] = sql
            used += " " + fold(sql)
    return digest_of([cases.outcome.model_dump(exclude_defaults=True), derived, sorted(cases.missing)])
