"""The backends that run a tool's SQL on the trial's records."""

from casereplay.model.base import Json
from casereplay.model.tools import Tool
from casereplay.model.trial import Call, repeats_an_attempt
from casereplay.sandbox.backends.base import ToolBackend, TrialState, with_all_params
from casereplay.sql.results import ToolOverruns


class QueryBackend:
    """Answers with the rows of the tool's `read`."""

    def __init__(self, tool: Tool, sql: str, overruns: ToolOverruns) -> None:
        self._tool = tool
        self._sql = sql
        self._overruns = overruns

    def answer(self, name: str, arguments: dict[str, Json], trial: TrialState) -> Json:
        self._overruns.check(name)
        rows = trial.records.query(self._sql, with_all_params(self._tool, arguments) | trial.clock)
        self._overruns.note_answer(name)
        return rows


class EffectBackend:
    """Applies an action's `effect` to the trial's records, and then lets another backend answer."""

    def __init__(self, tool: Tool, sql: str, overruns: ToolOverruns, *, then: ToolBackend) -> None:
        self._tool = tool
        self._sql = sql
        self._overruns = overruns
        self._next_backend = then

    def answer(self, name: str, arguments: dict[str, Json], trial: TrialState) -> Json:
        self._overruns.check(name)
        if not self._is_repeat(name, arguments, trial):
            trial.records.apply(self._sql, with_all_params(self._tool, arguments) | trial.clock)
            self._overruns.note_answer(name)
        return self._next_backend.answer(name, arguments, trial)

    def _is_repeat(self, name: str, arguments: dict[str, Json], trial: TrialState) -> bool:
        """Says whether the call repeats an earlier one's idempotency key, and so must have no second effect."""
        if not self._tool.idempotency_key:
            return False
        attempt = Call(tool=name, arguments=arguments, result=None, status="ok")
        return repeats_an_attempt(attempt, trial.calls, {name: self._tool})
