"""One trial from its first message to its last, and how it ended."""

import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Literal, NamedTuple

from casereplay.agents.live_trial import AgentDriver, LiveTrial, TrialTimer, UnfinishedTrialError, too_long
from casereplay.model.errors import InputError, OutageError
from casereplay.model.limits import SizeLimit, cut
from casereplay.model.scene import Case, Chunk, Scene
from casereplay.model.trial import Status
from casereplay.sandbox.arguments import whole_text
from casereplay.sandbox.trial_sandbox import Sandbox, ToolRuntime, TrialEnded
from casereplay.sql.dialect import SqlError


class TrialEnding(NamedTuple):
    status: Status
    reply: str = ""
    error: str | None = None
    halt: Literal["outage", "set-up"] | None = None
    """It was not the agent's doing, and would meet the other trials too."""
    seconds: float = 0
    is_held: bool = False
    """Something still has the trial's tools, so a call may yet come."""
    unpinned_files: Sequence[str] = ()


class TrialLimits(NamedTuple):
    seconds: float
    reply: int


def converse(
    player: AgentDriver,
    bench: ToolRuntime,
    scene: Scene,
    chunks: Mapping[str, Chunk],
    limits: TrialLimits,
    tell: Callable[..., None],
    let_go: Callable[[], object],
) -> TrialEnding:
    """`tell` sends the parent a message about this trial. `let_go` is called when one that was held no longer is."""
    try:
        sandbox = Sandbox(
            bench, scene, chunks, lambda call: tell("call", vars(call)), lambda call: tell("trying", vars(call))
        )
    except OutageError as outage:
        return _ending(outage)
    except SqlError as fault:
        return _ending(UnfinishedTrialError(f"The scene cannot be loaded: {fault}."))
    ending, remains = _talk(player, sandbox, scene, limits, tell), weakref.ref(sandbox)
    del sandbox
    if held := remains():
        weakref.finalize(held, let_go)
    return ending._replace(is_held=True) if held else ending


def _talk(
    player: AgentDriver, sandbox: Sandbox, scene: Scene, limits: TrialLimits, tell: Callable[..., None]
) -> TrialEnding:
    replies: list[str] = []
    raised: BaseException | None = None
    tell("begin")
    began = time.monotonic()
    with ExitStack() as leftovers, closing(sandbox):
        timer = TrialTimer(limits.seconds, lambda left: tell("timer", left))
        trial = LiveTrial(timer, lambda usage: tell("usage", vars(usage)), sandbox, leftovers)
        try:
            reply = player.join(trial)
            for sandbox.turn in range(1, len(scene.follow_ups) + 2):
                if replies:
                    tell("reply", replies[-1])
                if len(text := reply(Case.of(scene, replies))) > limits.reply:
                    raise too_long()
                replies.append(whole_text(text))
        except (UnfinishedTrialError, OutageError, InputError, TrialEnded) as fault:
            raised = fault
    # What went wrong first explains whatever the agent then did.
    halt = trial.halt or sandbox.outage or (raised if isinstance(raised, OutageError | InputError) else None)
    cause = halt or (UnfinishedTrialError(sandbox.fault) if sandbox.fault else raised)
    last = "" if raised or halt else replies[-1]
    taken = time.monotonic() - began
    return _ending(cause)._replace(reply=last, seconds=taken) if cause else TrialEnding("done", last, seconds=taken)


def _ending(cause: BaseException) -> TrialEnding:
    ending = TrialEnding(
        cause.status if isinstance(cause, UnfinishedTrialError) else "error",
        error=whole_text(cut(str(cause), SizeLimit.MESSAGE)),
    )
    if isinstance(cause, OutageError | InputError):
        return ending._replace(halt="outage" if isinstance(cause, OutageError) else "set-up")
    return ending
