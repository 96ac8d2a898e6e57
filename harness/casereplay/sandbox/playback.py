"""A sandbox whose tools answer from a recording. A call that it cannot answer goes nowhere, and ends the trial."""

from collections.abc import Sequence
from copy import deepcopy
from difflib import SequenceMatcher
from functools import cached_property

from casereplay.model.base import Json, compact
from casereplay.model.scene import RecordedAnswer
from casereplay.model.trial import Call
from casereplay.model.words import quoted
from casereplay.sandbox.trial_sandbox import Sandbox

UNANSWERED = {"error": "The recording has no result for this call."}
_SHOWN = 300


class Playback(Sandbox):
    @cached_property
    def _unused(self) -> list[RecordedAnswer]:
        return list(self._answers)

    @property
    def _answers(self) -> Sequence[RecordedAnswer]:
        return (self.recorded and self.recorded.answers) or ()

    def _rejection(self, name: str, arguments: dict[str, Json], garbled: str | None) -> str | None:
        """What the live tool would have made of a call is the recording's to say."""
        if garbled or name not in self.bench.tools:
            self._stop(name, arguments)
            return UNANSWERED["error"]
        return None

    def _perform(self, name: str, arguments: dict[str, Json]) -> Json:
        for index, answer in enumerate(self._unused):
            if _is(answer, name, arguments):
                return deepcopy(self._unused.pop(index).result)
        # A read of the study's own gives the same again, unless something has acted or the recording shows otherwise.
        equal = [a.result for a in self._answers if _is(a, name, arguments)]
        for call in reversed(self._calls) if equal and all(same(equal[0], one) for one in equal) else ():
            if self.bench.tools[call.tool].is_action:
                break
            if _is(call, name, arguments):
                return deepcopy(equal[0])
        self._stop(name, arguments)
        return dict(UNANSWERED)

    def _stop(self, name: str, arguments: dict[str, Json]) -> None:
        asked = _shown(name, arguments)

        def likeness(answer: RecordedAnswer) -> tuple[bool, float]:
            return answer.tool == name, SequenceMatcher(None, asked, _shown(answer.tool, answer.arguments)).ratio()

        near = max(self._answers, key=likeness, default=None)
        if near is None:
            hint = "It holds no result at all."
        elif _is(near, name, arguments):
            hint = "It has that call, but not so many times."
            hint += " Only a read that the study defines is answered again." * self.bench.tools[name].is_action
        else:
            hint = f"The nearest is {_shown(near.tool, near.arguments)}."
            keys = near.arguments | arguments if near.tool == name else {}
            other = [quoted(key) for key in keys if not same(near.arguments.get(key), arguments.get(key))]
            hint += f" It differs in {', '.join(other)}." * bool(other)
        self.fault = self.fault or f"The recording cannot answer {asked}. {hint}"
        self.is_spent = True


def same(one: Json, other: Json) -> bool:
    """As JSON: 5 is 5.0, but true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _is(call: RecordedAnswer | Call, tool: str, arguments: dict[str, Json]) -> bool:
    return call.tool == tool and same(_given(call.arguments), _given(arguments))


def _given(arguments: dict[str, Json]) -> dict[str, Json]:
    """A parameter that is left out is null, as it is for a study's own tools."""
    return {name: value for name, value in arguments.items() if value is not None}


def _shown(tool: str, arguments: dict[str, Json]) -> str:
    text = compact(dict(sorted(arguments.items())))
    return f"{tool}({text[:_SHOWN]}{'…' * (len(text) > _SHOWN)})"
