"""The backend of an action that always gives the same result."""

from copy import deepcopy

from casereplay.model.base import Json
from casereplay.sandbox.backends.base import TrialState


class FixedResultBackend:
    """Answers every call with the tool's `returns`."""

    def __init__(self, result: Json) -> None:
        self._result = result

    def answer(self, name: str, arguments: dict[str, Json], trial: TrialState) -> Json:
        return deepcopy(self._result)
