"""Obtains the grades of judged rules. Each is asked for once, and stored with its run."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from casereplay.agents.plan import AgentPlan, plan_agent
from casereplay.model.base import Digest
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, Run
from casereplay.model.scene import Scene
from casereplay.model.trial import Try
from casereplay.model.usage import Usage
from casereplay.runs.case_files import CaseFiles
from casereplay.runs.data_protection import check_clearance
from casereplay.scoring.evidence import CaseFile
from casereplay.scoring.grades import Grade, asked, instructions, read_grade, record_of
from casereplay.store import casesets, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile

_AT_ONCE = 4
_PAGE = 50


def plan_judge(study: StudyFile, name: str) -> AgentPlan:
    rule = study.settings.rules[name]
    assert rule.judge and rule.model
    plan = plan_agent(rule.model, study.folder, study.place / "rules" / name / "model")
    return plan.model_copy(update={"brief": instructions(rule.judge, plan.brief)})


def _tries_to_judge(cases: Iterable[CaseFile], *, with_planted: bool) -> Iterator[tuple[Scene, Try]]:
    """A try on a planted copy is judged on the clean scene, so one that equals a clean try costs nothing more."""
    for case in cases:
        if case.stale:
            continue
        for trial in (*case.trials, *case.planted) if with_planted else case.trials:
            for one in trial.tries():
                yield case.scene, one


class Gradebook:
    def __init__(self, store: Store, run: Run, rules: Mapping[str, Digest]) -> None:
        self._store, self._run, self._rules = store, run, rules
        self._grades = {name: Grade.model_validate_json(body) for name, body in runs.grades(store, run.id).items()}
        self._outages: dict[str, str] = {}
        self._used: dict[str, dict[Digest, Usage]] = {}

    def __call__(self, rule: str, record: str) -> Grade:
        if grade := self._grades.get(name := asked(self._rules[rule], record)):
            self._used.setdefault(rule, {})[name] = grade.usage
        return grade or Grade(answer=None, reason=self._outages.get(rule, "it has not been asked"))

    @property
    def usage(self) -> dict[str, Usage]:
        """By rule, over the grades that have been looked up."""
        return {rule: sum(used.values(), Usage()) for rule, used in self._used.items()}

    def fill(self, study: StudyFile, files: CaseFiles, progress: Progress) -> None:
        """A judge that cannot be asked leaves its rule unresolved. That is not stored, so `score` tries again."""
        for name in (name for name, rule in study.settings.rules.items() if rule.judge):
            try:
                self._fill(study, name, files, progress)
            except InputError as fault:
                self._outages[name] = str(fault).replace("\n", " ")

    def _fill(self, study: StudyFile, rule: str, files: CaseFiles, progress: Progress) -> None:
        judged = study.settings.rules[rule]
        tools = study.settings.tools
        with ExitStack() as stack:
            judge, threads = None, ThreadPoolExecutor(_AT_ONCE)
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            for number, page in enumerate(casesets.pages(files.ids, _PAGE)):
                progress(f"Judging {rule}", number * _PAGE, len(files.ids))
                tries = _tries_to_judge(files(page), with_planted=study.policy.injection is not None)
                records = ((scene.id, record_of(scene, one, judged, tools)) for scene, one in tries if one.finished)
                wanted = {asked(self._rules[rule], text): (case, text) for case, text in records}
                wanted = {name: pair for name, pair in wanted.items() if name not in self._grades}
                if wanted and judge is None:
                    check_clearance(study, [plan := plan_judge(study, rule)])
                    from casereplay.agents.judge import judging  # an extra, which the plan has checked for

                    judge = stack.enter_context(judging(plan))
                answers = threads.map(judge, (text for _, text in wanted.values())) if judge else ()
                for (name, (case, _)), answer in zip(wanted.items(), answers, strict=True):
                    if answer.fault:
                        self._outages.setdefault(rule, answer.fault)
                        continue
                    body = read_grade(answer.text, answer.usage).canonical()
                    with self._store.writing():
                        body = runs.add_grade(self._store, self._run.id, name, body, case)
                    self._grades[name] = Grade.model_validate_json(body)
