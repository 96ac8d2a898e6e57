"""One conversation, out of requests that each repeat some of it."""

from difflib import SequenceMatcher

from casereplay.model.recording import Document
from casereplay.traces.call_results import agrees, asked_for, pair
from casereplay.traces.events import Item, ModelExchange, Step, TraceCall, TraceMessage, TraceToolResult

_STRAYS = "Some results belong to no call in the trace, and were left out."
_REWRITTEN = "Later requests reword or sum up earlier messages. Each is kept as it first appears."
_EARLIER = "The session goes on from an earlier response, which the provider holds and the trace does not."
_ALTERED = "A tool's span has other arguments than the model gave. The model's are kept."
_RETRIED = "The model answered one request more than once. Every answer is kept."


class ConversationHistory:
    def __init__(self, gaps: list[str]) -> None:
        self.steps: list[Step] = []
        self.open: list[TraceCall] = []
        """The calls that the model made last."""
        self._gaps = gaps
        self._asked: list[Step] = []
        self._answer: list[Step] = []
        self._trace = ""

    def add(self, exchange: ModelExchange, trace: str) -> None:
        prompt = exchange.prompt
        strays = pair(exchange.asked, self._gaps)
        asked = [step for step in _steps(exchange.asked) if step not in prompt]
        answer = _steps(exchange.answer)
        self._gaps += [_EARLIER] * bool(exchange.follows and not self.steps)
        is_same = _keys(answer, True) == _keys(self._answer, True)
        is_again = bool(asked) and _keys(asked, True) == _keys(self._asked, True) and not exchange.follows
        # A customer may well say "yes" twice, to an agent that sends little or no history.
        if self._answer:
            is_again &= trace == self._trace and (is_same or bool(trace) or bool(_history_in(asked)))
        if exchange.follows:
            self.steps += asked
        else:
            self.carry(asked, is_again)
        # Only now, as a window of history may open on the result of an older call with the same id.
        self._settle(strays)
        if not (is_again and is_same):
            self._gaps += [_RETRIED] * bool(is_again and answer and self._answer)
            self.steps += answer
            self._settle(pair(exchange.answer, self._gaps))
            self.open = [step for step in answer if isinstance(step, TraceCall)]
        self._asked, self._answer, self._trace = asked, answer, trace

    def conclude(self, outline: ModelExchange) -> None:
        """An agent gives back its reply, or the whole conversation."""
        pair(outline.answer, self._gaps)
        answer = [step for step in _steps(outline.answer) if step.key[0] != "system"]
        if len(answer) > 1:
            self.carry(answer, False)
        else:
            self.steps += answer

    def run(self, ran: TraceCall, answer: TraceToolResult | None, span: str, joins: bool) -> None:
        """A span that no call of the model accounts for is a call all the same: it may be a payment made twice."""
        calls = asked_for(ran, self.open)
        if not calls:
            ran.joins = joins
            self.steps.append(ran)
        call = calls[0] if calls else ran
        if all(other.key == call.key for other in calls):
            call.span, call.returned = span, answer
            self._gaps += [_ALTERED] * (not agrees(call, ran))

    def attach(self, documents: list[Document]) -> None:
        if not documents:
            return
        said = next(
            (step for step in reversed(self.steps) if isinstance(step, TraceMessage) and step.role == "user"), None
        )
        if said is None:
            self.steps.insert(0, said := TraceMessage("user", ""))
        held = {document.text for document in said.documents}
        said.documents += {one.text: one for one in documents if one.text not in held}.values()

    def _settle(self, strays: list[TraceToolResult]) -> None:
        """A request may hold only the results of the calls before it."""
        if strays and pair([*self.open, *strays], self._gaps):
            self._gaps.append(_STRAYS)

    def carry(self, asked: list[Step], is_again: bool) -> None:
        end = _history_in(asked)
        earlier, new = asked[:end], asked[end:]
        self._merge(earlier)
        before = _keys(self._asked, False)
        if is_again:
            new = []
        elif end < len(before) < len(asked) and _keys(asked[: len(before)], False) == before:
            new = asked[len(before) :]
        self.steps += new

    def _merge(self, earlier: list[Step]) -> None:
        by_id = all(step.id for step in (*self.steps, *earlier) if isinstance(step, TraceCall))
        blocks = _aligned(_keys(self.steps, by_id), _keys(earlier, by_id))
        loose = [
            step for same, held, _ in blocks if not same for step in self.steps[held] if isinstance(step, TraceCall)
        ]
        merged: list[Step] = []
        for same, here, there in blocks:
            held, given = self.steps[here], earlier[there]
            merged += held
            if same:
                for old, new in zip(held, given, strict=True):
                    _take(old, new)
                continue
            reworded = _reworded(held, given, is_last=there.stop == len(earlier) and here.stop == len(self.steps))
            for n, step in enumerate(given):
                if isinstance(step, TraceMessage):
                    merged += [step] * (n >= reworded)
                    self._gaps += [_REWRITTEN] * (n < reworded and not any(_alike(old, step) for old in held))
                elif twin := next((call for call in loose if _is_twin(call, step)), None):
                    loose.remove(twin)
                    _take(twin, step)
                else:
                    step.carried = True
                    merged.append(step)
        self.steps = merged


def _steps(items: list[Item]) -> list[Step]:
    return [item for item in items if isinstance(item, TraceMessage | TraceCall)]


def _keys(steps: list[Step], by_id: bool) -> list[tuple[str, ...]]:
    return [(*step.key, step.id) if by_id and isinstance(step, TraceCall) else step.key for step in steps]


def _history_in(asked: list[Step]) -> int:
    """How many of a request's steps lead up to the last thing that the model did."""
    return max((n for n, step in enumerate(asked, 1) if step.key[0] in ("assistant", "call")), default=0)


def _aligned(held: list[tuple[str, ...]], given: list[tuple[str, ...]]) -> list[tuple[bool, slice, slice]]:
    """Stretches of each, and whether they are the same. Of equal matches the latest counts, as in a sliding window."""
    h, g = len(held), len(given)
    if held[:g] == given[:h] and g >= h:
        return [(True, slice(0, h), slice(0, h)), (False, slice(h, h), slice(h, g))]
    codes = SequenceMatcher(None, held[::-1], given[::-1], autojunk=h * g > 1_000_000).get_opcodes()
    return [(tag == "equal", slice(h - b, h - a), slice(g - d, g - c)) for tag, a, b, c, d in reversed(codes)]


def _reworded(held: list[Step], given: list[Step], is_last: bool) -> int:
    """How many of the given steps stand for messages that are already held."""
    if not is_last:
        return len(given) if any(isinstance(step, TraceMessage) for step in held) else 0
    return max((n for n, new in enumerate(given, 1) if any(_alike(old, new) for old in held[-20:])), default=0)


def _alike(old: Step, new: Step) -> bool:
    """A framework may add the stop sequence to an answer, or shorten it."""
    if not (isinstance(old, TraceMessage) and isinstance(new, TraceMessage) and old.role == new.role == "assistant"):
        return False
    return old.key[1].startswith(new.key[1]) or new.key[1].startswith(old.key[1])


def _is_twin(old: TraceCall, new: TraceCall) -> bool:
    same_id, same = bool(old.id) and old.id == new.id and old.tool == new.tool, old.key == new.key
    return same_id and same if old.carried else same_id or same


def _take(old: Step, new: Step) -> None:
    if isinstance(old, TraceCall) and isinstance(new, TraceCall):
        if old.span is not None and not old.carried and old.key != new.key and not new.garbled:
            old.arguments, old.garbled, old.key = new.arguments, None, new.key
        old.carried, old.id = True, old.id or new.id
        if old.seen is None or (new.seen and new.seen.whole and not old.seen.whole):
            old.seen = new.seen
