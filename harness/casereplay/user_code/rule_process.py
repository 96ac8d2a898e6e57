"""The inside of the process that holds a study's Python rules.

The parent sends pickles, each a `FunctionSource` to import or a `RuleRequest` to call a rule. This process runs the
user's code, so
it answers each with a line of JSON and never with a pickle. What a rule prints is shown masked, and as text.
"""

import inspect
import json
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit, cut
from casereplay.model.words import quoted, visible
from casereplay.privacy.secret_masks import masked_prose
from casereplay.user_code.digests import function_digest
from casereplay.user_code.loader import guarded, loaded, ran_out_of_memory
from casereplay.user_code.output_capture import Capture

if TYPE_CHECKING:
    from casereplay.model.scene import Case
    from casereplay.model.trial import Call


@dataclass(frozen=True)
class TrialView:
    """What a Python rule is given of a trial."""

    reply: str
    """With follow-ups, every reply in one text: a rule that was written for one turn must not miss the others."""
    calls: list["Call"]
    replies: list[str]


class FunctionSource(NamedTuple):
    """Where the function of a rule or a tool is."""

    name: str
    path: Path
    function: str
    place: str
    study_folder: Path
    tool_parameters: tuple[str, ...] | None = None
    """It is None for a rule."""


class RuleRequest(NamedTuple):
    rule: str
    case: "Case"
    trial: TrialView


class RuleAnswer(NamedTuple):
    text: str | None = None
    """The digest of an imported function, or the message of a broken rule."""
    problem: str | None = None
    is_out_of_memory: bool = False


def main() -> None:
    inbox = os.fdopen(os.dup(0), "rb")
    outbox = os.fdopen(os.dup(1), "w", encoding="ascii", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    terminal = os.dup(2)
    capture = Capture()
    os.chdir(sys.argv[1])
    functions: dict[str, Callable[..., object]] = {}
    with ExitStack() as imports, suppress(EOFError):
        while True:
            message = pickle.load(inbox)
            with capture.trial(lambda text: os.write(terminal, visible(text).encode())):
                if isinstance(message, FunctionSource):
                    answer = _import(message, functions, imports)
                else:
                    answer = _call(functions[message.rule], message)
            outbox.write(json.dumps(answer) + "\n")


def _import(source: FunctionSource, functions: dict[str, Callable[..., object]], imports: ExitStack) -> RuleAnswer:
    kind = "rule" if source.tool_parameters is None else "tool"
    takes = ("case", "trial") if kind == "rule" else ("scene",)
    try:
        loading = loaded(source.path, source.function, takes, source.place, source.tool_parameters or ())
        functions[source.name] = imports.enter_context(loading)
    except InputError as error:
        return RuleAnswer(problem=str(error))
    if inspect.iscoroutinefunction(functions[source.name]):
        problem = f"{source.place}: {quoted(source.function)} is async.\nMake the {kind} a plain function."
        return RuleAnswer(problem=problem)
    return RuleAnswer(function_digest(source.path, source.function, source.study_folder))


def _call(rule: Callable[..., object], request: RuleRequest) -> RuleAnswer:
    message, crash = guarded(lambda: rule(request.case, request.trial))
    if crash:
        return RuleAnswer(problem=f"raised {crash}", is_out_of_memory=ran_out_of_memory.is_set())
    if message is None:
        return RuleAnswer()
    if not isinstance(message, str):
        return RuleAnswer(problem=f"returned a {type(message).__name__}, not a message or None")
    return RuleAnswer(cut(masked_prose(message), SizeLimit.MESSAGE))
