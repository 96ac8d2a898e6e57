"""The part of a run that replays the study's incidents."""

from contextlib import ExitStack

from casereplay.incidents.commands.check import CheckOptions, check_playable, checked
from casereplay.incidents.context import IncidentContext
from casereplay.incidents.rates import MOST_DRAWS
from casereplay.model.policy import Verdict
from casereplay.model.run import Progress, Run
from casereplay.model.usage import Prices, Usage
from casereplay.model.words import money
from casereplay.replay.runner import TrialRunner
from casereplay.runs.environment import RunEnvironment
from casereplay.runs.terms import StudyCriteria
from casereplay.store import incidents
from casereplay.store.database import Store
from casereplay.user_code.loader import prints_to_stderr


class RunIncidentCheck:
    def __init__(self, standard: StudyCriteria, store: Store) -> None:
        self._stack = ExitStack()
        self._desk = IncidentContext(standard, store, self._stack)
        self._incidents = self._desk.shelf.all()
        for incident in self._incidents.values():
            check_playable(self._desk, incident)

    def replay(
        self,
        run: Run,
        stage: RunEnvironment,
        concurrency: int,
        budget: tuple[float, Prices] | None,
        spent: Usage,
        progress: Progress,
    ) -> str | None:
        """Those that the run still lacks. It says why it stopped early, if it did."""
        store = self._desk.store
        done = incidents.guards(store, run.id) if self._incidents else {}
        owed = [one for t, one in self._incidents.items() if t not in done and run.terms.incidents.get(t) == one.digest]
        if run.only is not None or not owed:
            return None
        pools = {stage.pool: None}
        stage.pool.close()  # a service's gateway may need the same port again

        def keep_to_budget(pool: TrialRunner) -> None:
            pools[pool] = None
            if budget and budget[1].cost(sum((one.usage for one in pools), spent)) >= budget[0]:
                pool.stopped = pool.stopped or f"Its cost reached --max-cost, {money(budget[0], budget[1].currency)}."

        with self._stack, prints_to_stderr():
            for incident in owed:
                guard = checked(
                    self._desk, incident, CheckOptions(stage.plan, concurrency, MOST_DRAWS, progress, keep_to_budget)
                )
                stopped = next((pool.stopped for pool in list(pools)[1:] if pool.stopped), None)
                # What an outage cut short is left for --resume.
                if not stopped or guard.verdict is not Verdict.INSUFFICIENT:
                    incidents.add_guard(store, run.id, guard.bare())
                if stopped:
                    return stopped
        return None
