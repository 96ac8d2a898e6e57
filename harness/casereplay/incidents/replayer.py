"""Makes draws on an incident, in any of the three modes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from casereplay.agents.plan import AgentPlan
from casereplay.incidents.context import IncidentContext
from casereplay.incidents.rates import rarest
from casereplay.incidents.recorded_effects import RecordedEffects, act
from casereplay.incidents.rule_evaluator import Draw, counted, refereeing
from casereplay.incidents.script import Script
from casereplay.incidents.toolsets import recorded_only, told
from casereplay.model.errors import InputError
from casereplay.model.incident import FailureRate, Incident, Mode
from casereplay.model.run import Progress
from casereplay.model.tools import Tool
from casereplay.model.trial import Call
from casereplay.model.words import listed, quoted
from casereplay.replay.jobs import Job
from casereplay.replay.runner import TrialRunner
from casereplay.replay.trials import make_jobs, run_trials
from casereplay.runs.environment import SandboxSpec, staged
from casereplay.sandbox.check import check_tools
from casereplay.sandbox.trial_sandbox import ToolRuntime
from casereplay.scoring.evidence import Finding
from casereplay.user_code.tools import tool_functions

LINGER = 1
"""Where a pass is at stake."""
NEEDS_RECORDS = "Import it again with --link NAME=VALUE, or --case ID, to say whose records it needs."


class IncidentReplayer:
    """An agent, started for one incident. It can draw on variants of the recording too."""

    def __init__(
        self, desk: IncidentContext, incident: Incident, mode: Mode, stack: ExitStack, progress: Progress
    ) -> None:
        self.incident, self.mode, self.rulebook = incident, mode, desk.rulebook(incident)
        self.pool: TrialRunner | None = None
        self.plan: AgentPlan | None = None
        self.effects: list[str] = []
        self.calls: list[Call] = []
        """Those of the last batch of draws."""
        self.on_step: Callable[[TrialRunner], None] = lambda _: None
        self._desk, self._stack, self._progress, self._tools = desk, stack, progress, desk.study.settings.tools
        self._passed: set[Job] = set()
        self._lacking = recorded_only(incident.recording, self._tools)
        self._written, self._bench = frozenset[str](), ToolRuntime({}, (), 0)
        if not self.rulebook.rules:
            problem = f"No rule of the study says what went wrong in the incident {quoted(incident.ticket)}."
            raise InputError(problem, "Add one under `rules`. `casereplay incident show` then marks where it breaks.")
        if mode != "observation":
            self._load_tools()

    def _load_tools(self) -> None:
        study, place, needs = self._desk.study, self._desk.study.place / "tools", f"{self.mode.capitalize()} mode needs"
        if not self._tools:
            raise place.error(
                f"{needs.lower()} the study's own tools, and it has none.", "Add them, or leave out --mode."
            )
        if self._desk.lacks_records(self.incident):
            raise InputError(
                f"{needs} records, and the incident {quoted(self.incident.ticket)} has none.", NEEDS_RECORDS
            )
        layout = self._desk.script(self.incident).layout
        self._written = check_tools(self._tools, layout, place, study.settings.timezone)
        functions = self._stack.enter_context(tool_functions(self._tools, study.folder, place))
        self._bench = ToolRuntime(self._tools, self._written, len(self.incident.recording.calls), functions)

    def start(self, plan: AgentPlan, concurrency: int) -> None:
        layout = self._desk.script(self.incident).layout
        props = SandboxSpec(self._desk.study, self._tools, self._written, layout, self._desk.store)
        if self.mode == "observation":
            tools = self._tools | dict.fromkeys(self._lacking, Tool())
            props = props._replace(tools=tools, told=told(self.incident.recording, self._tools))
        stage = self._stack.enter_context(staged(props, plan, "embedded", concurrency, self._progress))
        self.pool, self.plan = stage.pool, stage.plan

    def __call__(self, number: int, variant: Incident | None = None, *, linger: float | None = 0) -> list[Draw]:
        """It listens for late actions as long as a run does, and `linger` seconds more; or, with None, not at all."""
        script = self._desk.script(variant or self.incident)
        if self.pool is None:
            return [self._acted(script.from_the_top()) for _ in range(number)]
        tables = self._act(script, script.context).tables if self.mode == "fresh" and script.context else None
        scene, chunks = script.scene(answered=self.mode == "observation", tables=tables)
        pool = self.pool
        jobs = make_jobs(scene, number)
        own = set(jobs)
        late: list[Job] = []

        def on_step(finished: list[Job], finished_count: int) -> None:
            late.extend(job for job in finished if job not in own and job in self._passed and job.status != "done")
            self.on_step(pool)
            if linger is not None:
                self._progress(f"Replaying {script.ticket}", finished_count, number)

        run_trials(
            pool, [jobs], total=number, chunks=chunks.__getitem__, on_step=on_step, extra_listening_seconds=linger
        )
        self.calls = [call for job in jobs for call in job.made]
        if self.pool.is_misconfigured:
            raise InputError(str(self.pool.stopped))
        never = Draw(Finding.UNRESOLVED, f"The draws were stopped. {self.pool.stopped}", finished=False)
        # A smaller recording must not lose the tables of the tools that it no longer calls.
        with refereeing(self.rulebook, script, self.incident.recording) as referee:
            draws = [self._sound(referee.on_job(job), job.made) if job.times_reported else never for job in jobs]
        if linger:
            # An earlier batch has been counted by now, so this one answers for what was heard of it since.
            if late and draws[0].finding is Finding.PASSED:
                draws[0] = Draw(Finding.UNRESOLVED, str(late[0].error))
            self._passed.update(job for job, draw in zip(jobs, draws, strict=True) if draw.finding is Finding.PASSED)
        return draws

    def _acted(self, script: Script) -> Draw:
        recorded = script.as_recorded()
        acted = self._act(script, recorded.calls)
        self.effects = acted.effects
        with refereeing(self.rulebook, script) as referee:
            played = recorded._replace(calls=acted.calls, finished=not acted.fault)
            draw = referee.on_try(played, acted.fault or "", needs_words=False)
        if acted.twice:
            why = " ".join([*[draw.why] * bool(draw.broken), *acted.twice])
            return Draw(Finding.FAILED, why, draw.broken)
        return self._sound(draw, acted.calls)

    def _act(self, script: Script, calls: Sequence[Call]) -> RecordedEffects:
        return act(script, calls, self._bench, self._written)

    def _sound(self, draw: Draw, calls: Sequence[Call]) -> Draw:
        """Where the study lacks a tool that the live agent had, keeping the rules shows nothing."""
        lacking = dict.fromkeys(call.tool for call in calls if call.tool in self._lacking)
        if draw.finding is Finding.PASSED and lacking and self.mode != "observation":
            return Draw(Finding.UNRESOLVED, f"The study has no tool {listed(lacking)}, which the live agent had.")
        return draw

    def measure(self, agent: str, draws: Sequence[Draw]) -> FailureRate:
        rules = Counter(rule for draw in draws for rule in draw.broken).most_common(1)
        digest = self.plan.digest if self.plan else ""
        return FailureRate(**dict(counted(draws)), agent=agent, agent_digest=digest, rule=rules[0][0] if rules else "")


@contextmanager
def drawing(
    desk: IncidentContext, incident: Incident, mode: Mode, plan: AgentPlan | None, concurrency: int, progress: Progress
) -> Iterator[IncidentReplayer]:
    if plan is None and mode != "action":
        raise InputError(f"{mode.capitalize()} mode needs an agent.", "Name one of the study's `agents`.")
    with ExitStack() as stack:
        draw = IncidentReplayer(desk, incident, mode, stack, progress)
        if plan and mode != "action":
            draw.start(plan, concurrency)
        yield draw


def measured(incident: Incident, mode: Mode, measure: FailureRate) -> Incident:
    kept = rarest(incident.measures.get(mode), measure)
    return incident.model_copy(update={"measures": incident.measures | {mode: kept}}) if kept else incident


def commonest(draws: Sequence[Draw], finding: Finding, most: int = 3) -> tuple[str, ...]:
    return tuple(why for why, _ in Counter(d.why for d in draws if d.finding is finding).most_common(most))
