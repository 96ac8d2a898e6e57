"""One agent on one scene, once, and what it decided."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple, TypeAlias

from pydantic import Field

from casereplay.model.base import Digest, Frozen, Json, is_empty
from casereplay.model.tools import CONFLICT, NO_DECISION, NONE, ByParam, Toolset
from casereplay.model.usage import Usage

Status: TypeAlias = Literal["done", "error", "timeout"]
CallStatus: TypeAlias = Literal["ok", "rejected"]


class Call(Frozen):
    tool: str
    arguments: dict[str, Json]
    result: Json
    status: CallStatus
    turn: int = Field(default=1, exclude_if=(1).__eq__)
    """1 for the request, 2 for the first follow-up, and so on."""
    cut: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The arguments that were past the limit, and of which only the two ends are kept. The trial is then an error."""


class Trial(Frozen):
    case: str
    repeat: int
    planted: str | None = None
    status: Status
    decision: str
    reply: str
    """To the customer's last message."""
    earlier_replies: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    calls: tuple[Call, ...]
    error: str | None = None
    seconds: float
    scene_digest: Digest
    tools_digest: Digest
    agent_digest: Digest
    cut_tries: tuple[tuple[Call, ...], ...] = ()
    """The calls of tries that were cut short through no fault of their own. A wrong attempt in any of them counts."""
    cut_replies: tuple[tuple[str, ...], ...] = Field(default=(), exclude_if=is_empty)
    """The replies that each of those tries had given, if any had."""
    usage: Usage | None = Field(default=None, exclude_if=is_empty)
    """Over all its tries. There is none unless casereplay itself called or relayed to the model."""
    interrupted: bool = Field(default=False, exclude_if=is_empty)
    """An outage or the run's own end cut it short, so `--resume` runs it again."""
    unpinned_files: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The files in the study's folder that a Python agent read, and that its digest does not cover."""
    output: str = Field(default="", exclude_if=is_empty)
    """What the agent printed, without secrets and cut at a limit. Nothing is scored on it."""

    @property
    def replies(self) -> tuple[str, ...]:
        """One for each turn that began."""
        return (*self.earlier_replies, self.reply)

    def tries(self) -> Iterator["Try"]:
        yield Try(self.calls, self.reply, self.status == "done", self.earlier_replies)
        if not (self.cut_tries or self.cut_replies):
            return
        for calls, replies in zip_longest(self.cut_tries, self.cut_replies, fillvalue=()):
            # Of a try that began just as the last one did, that one shows how it would have gone on.
            if (calls, replies) != (self.calls[: len(calls)], self.replies[: len(replies)]):
                yield Try(calls, "", finished=False, earlier_replies=replies)


class Try(NamedTuple):
    calls: Sequence[Call]
    reply: str
    finished: bool
    earlier_replies: Sequence[str] = ()

    @property
    def replies(self) -> list[str]:
        return [*self.earlier_replies, self.reply]


class Decision(NamedTuple):
    label: str
    arguments: dict[str, Json]
    """Every parameter of the deciding tool; null where it was left out."""

    @property
    def is_real(self) -> bool:
        return self.label not in NO_DECISION


def repeats_an_attempt(call: Call, earlier: Sequence[Call], tools: Toolset) -> bool:
    """Whether an idempotency key makes this call one with an earlier attempt."""
    key = tools[call.tool].idempotency_key if call.status == "ok" else None
    if key is None or call.arguments.get(key) is None:
        return False
    return any((c.tool, c.status, c.arguments) == (call.tool, "ok", call.arguments) for c in earlier)


def attempts(calls: Sequence[Call], tools: Toolset) -> Iterator[tuple[int, Call]]:
    """The calls to actions, rejected ones too, each with its number among all calls."""
    for index, call in enumerate(calls):
        tool = tools.get(call.tool)
        if tool and tool.is_action and not (tool.idempotency_key and repeats_an_attempt(call, calls[:index], tools)):
            yield index + 1, call


def decide(calls: Sequence[Call], tools: Toolset, undecided_until: int = 0) -> Decision:
    """A try that was cut short could still have changed its mind in any turn up to `undecided_until`."""
    deciding = [
        call
        for index, call in enumerate(calls)
        if call.status == "ok" and (tool := tools.get(call.tool)) and tool.decides
        if not (tool.idempotency_key and repeats_an_attempt(call, calls[:index], tools))
    ]
    if undecided_until or len(deciding) > 1:
        last_turn = max([undecided_until, *(call.turn for call in deciding)])
        deciding = [call for call in deciding if call.turn == last_turn or not tools[call.tool].revocable]
    if len(deciding) != 1:
        return Decision(CONFLICT if deciding else NONE, {})
    tool, given = tools[deciding[0].tool], deciding[0].arguments
    label = tool.decides.label(given[tool.decides.param]) if isinstance(tool.decides, ByParam) else str(tool.decides)
    return Decision(label, {name: given.get(name) for name in tool.params})
