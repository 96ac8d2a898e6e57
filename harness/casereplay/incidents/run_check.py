"""Replays the study's incidents as part of a run, after the run's cases."""

from contextlib import ExitStack

from casereplay.incidents.commands.check import CheckOptions, check_incident, check_replayable
from casereplay.incidents.context import IncidentContext
from casereplay.incidents.rates import MOST_DRAWS
from casereplay.model.incident import Incident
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
    """Checks a run's agent against the study's incidents.

    Create it before the run's trials. It then refuses an incident that cannot be replayed, before anything is paid for.
    """

    def __init__(self, criteria: StudyCriteria, store: Store) -> None:
        self._stack = ExitStack()
        self._context = IncidentContext(criteria, store, self._stack)
        self._incidents = self._context.repository.all()
        for incident in self._incidents.values():
            check_replayable(self._context, incident)

    def replay(
        self,
        run: Run,
        environment: RunEnvironment,
        concurrency: int,
        budget: tuple[float, Prices] | None,
        spent: Usage,
        progress: Progress,
    ) -> str | None:
        """Replays the incidents that this run has not replayed yet. It returns why it stopped early, if it did."""
        remaining = self._remaining_incidents(run)
        if not remaining:
            return None
        environment.pool.close()  # A service's gateway may need the same port again.
        incident_pools: list[TrialRunner] = []

        def keep_to_budget(pool: TrialRunner) -> None:
            if pool not in incident_pools:
                incident_pools.append(pool)
            if budget is None:
                return
            max_cost, prices = budget
            usage = sum((each.usage for each in [environment.pool, *incident_pools]), spent)
            if prices.cost(usage) >= max_cost and not pool.stopped:
                pool.stopped = f"Its cost reached --max-cost, {money(max_cost, prices.currency)}."

        options = CheckOptions(environment.plan, concurrency, MOST_DRAWS, progress, keep_to_budget)
        with self._stack, prints_to_stderr():
            for incident in remaining:
                result = check_incident(self._context, incident, options)
                stop_reason = next((pool.stopped for pool in incident_pools if pool.stopped), None)
                # A check that was stopped before it reached a verdict is not stored, so that --resume makes it again.
                if not stop_reason or result.verdict is not Verdict.INSUFFICIENT:
                    incidents.add_guard(self._context.store, run.id, result.to_stored())
                if stop_reason:
                    return stop_reason
        return None

    def _remaining_incidents(self, run: Run) -> list[Incident]:
        """Returns the incidents that have no result yet, and that are unchanged since the run began.

        A run of only some of the cases replays no incidents.
        """
        if run.only is not None or not self._incidents:
            return []
        results = incidents.guards(self._context.store, run.id)
        return [
            incident
            for ticket, incident in self._incidents.items()
            if ticket not in results and run.terms.incidents.get(ticket) == incident.digest
        ]
