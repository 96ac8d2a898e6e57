"""The backend of a tool that is a function in the user's Python."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from casereplay.model.base import Json, Row
from casereplay.model.errors import OutageError
from casereplay.model.limits import SizeLimit
from casereplay.model.tools import Tool
from casereplay.sandbox.arguments import to_json
from casereplay.sandbox.backends.base import TrialState, fail_as_too_large, with_all_params
from casereplay.sql.dialect import SqlError
from casereplay.sql.results import fits_in
from casereplay.user_code.loader import guarded


@dataclass(frozen=True)
class ToolScene:
    """What a Python tool is given: the time of the arrival, and the trial's tables as they are now."""

    now: datetime
    _query: Callable[[str, dict[str, object]], list[Row]]

    def query(self, sql: str, /, **params: object) -> list[Row]:
        """Runs a query on the trial's tables. It can use :now, :today and the parameters given here."""
        return self._query(sql, params)


class PythonBackend:
    """Answers with what the tool's function returns."""

    def __init__(self, tool: Tool, functions: Mapping[str, Callable[..., object]]) -> None:
        self._tool = tool
        self._functions = functions
        self._max_result = SizeLimit.RESULT.most

    def answer(self, name: str, arguments: dict[str, Json], trial: TrialState) -> Json:
        scene = ToolScene(trial.scene.local_now, partial(_run_query, trial))
        own_arguments = deepcopy(with_all_params(self._tool, arguments))
        value, crash = guarded(lambda: self._functions[name](scene, **own_arguments))
        if crash:
            return trial.fail_call(f"The tool {name} raised {crash}.")
        if not fits_in(value, self._max_result):
            return fail_as_too_large(name, trial)
        not_json: list[str] = []
        result = to_json(value, not_json)
        if not_json:
            return trial.fail_call(f"The tool {name} gave {not_json[0]}, which is no JSON.")
        return result


def _run_query(trial: TrialState, sql: str, params: dict[str, object]) -> list[Row]:
    # Both kinds of error are noted here, since the tool may catch them and carry on to a wrong answer.
    try:
        return trial.records.query(sql, trial.clock | to_json(params, []))
    except SqlError as error:
        trial.note_error(f"A Python tool's query failed: {error}. {error.fix}".strip())
        raise
    except OutageError as outage:
        trial.outage = outage
        raise
