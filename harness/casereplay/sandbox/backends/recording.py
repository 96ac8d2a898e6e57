"""The backend that answers every tool of one trial from the recording of a live session."""

from collections.abc import Sequence
from copy import deepcopy
from difflib import SequenceMatcher

from casereplay.model.base import Json, compact
from casereplay.model.scene import RecordedAnswer
from casereplay.model.tools import Toolset
from casereplay.model.trial import Call
from casereplay.model.words import quoted
from casereplay.sandbox.backends.base import TrialState
from casereplay.sandbox.playback import UNANSWERED, same

_MAX_SHOWN_CHARACTERS = 300


class RecordingBackend:
    """Answers each call with the first recorded result of an equal call that has not been used yet.

    A call that the recording cannot answer reaches no tool, and ends the trial.
    """

    def __init__(self, answers: Sequence[RecordedAnswer], tools: Toolset) -> None:
        self._answers = answers
        self._unused = list(answers)
        self._tools = tools

    def answer(self, name: str, arguments: dict[str, Json], trial: TrialState) -> Json:
        for index, recorded in enumerate(self._unused):
            if _is_same_call(recorded, name, arguments):
                del self._unused[index]
                return deepcopy(recorded.result)

        # A read that the study defines gives the same result again, unless the recording shows that it varies.
        results = [recorded.result for recorded in self._answers if _is_same_call(recorded, name, arguments)]
        is_constant = bool(results) and all(same(results[0], result) for result in results)
        if is_constant and self._was_read_since_last_action(name, arguments, trial):
            return deepcopy(results[0])

        self.end_trial(name, arguments, trial)
        return dict(UNANSWERED)

    def end_trial(self, name: str, arguments: dict[str, Json], trial: TrialState) -> None:
        """Ends the trial because of a call that the recording cannot answer."""
        call = _describe_call(name, arguments)
        trial.note_error(f"The recording cannot answer {call}. {self._describe_nearest(name, arguments)}")
        trial.is_spent = True

    def _was_read_since_last_action(self, name: str, arguments: dict[str, Json], trial: TrialState) -> bool:
        for call in reversed(trial.calls):
            if self._tools[call.tool].is_action:
                return False
            if _is_same_call(call, name, arguments):
                return True
        return False

    def _describe_nearest(self, name: str, arguments: dict[str, Json]) -> str:
        """Says how the call differs from the most similar one in the recording."""
        if not self._answers:
            return "It holds no result at all."
        nearest = self._find_nearest(name, arguments)
        if _is_same_call(nearest, name, arguments):
            hint = "It has that call, but not so many times."
            if self._tools[name].is_action:
                hint += " Only a read that the study defines is answered again."
            return hint
        hint = f"The nearest is {_describe_call(nearest.tool, nearest.arguments)}."
        if nearest.tool == name:
            params = nearest.arguments | arguments
            differing = [param for param in params if not same(nearest.arguments.get(param), arguments.get(param))]
            hint += f" It differs in {', '.join(map(quoted, differing))}."
        return hint

    def _find_nearest(self, name: str, arguments: dict[str, Json]) -> RecordedAnswer:
        """Prefers a call to the same tool, and then the one whose text is most similar."""
        wanted = _describe_call(name, arguments)

        def similarity(recorded: RecordedAnswer) -> tuple[bool, float]:
            matcher = SequenceMatcher(None, wanted, _describe_call(recorded.tool, recorded.arguments))
            return recorded.tool == name, matcher.ratio()

        return max(self._answers, key=similarity)


def _is_same_call(call: RecordedAnswer | Call, tool: str, arguments: dict[str, Json]) -> bool:
    return call.tool == tool and same(_without_nulls(call.arguments), _without_nulls(arguments))


def _without_nulls(arguments: dict[str, Json]) -> dict[str, Json]:
    """A parameter that is left out equals one that is null, as it does for a study's own tools."""
    return {name: value for name, value in arguments.items() if value is not None}


def _describe_call(tool: str, arguments: dict[str, Json]) -> str:
    text = compact(dict(sorted(arguments.items())))
    if len(text) > _MAX_SHOWN_CHARACTERS:
        text = text[:_MAX_SHOWN_CHARACTERS] + "…"
    return f"{tool}({text})"
