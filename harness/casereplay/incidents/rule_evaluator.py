"""Puts an incident's rules to its recording, and to each draw."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from casereplay.incidents.loopholes import loophole
from casereplay.incidents.script import Script
from casereplay.incidents.toolsets import for_rules
from casereplay.model.incident import DrawCounts
from casereplay.model.recording import Recording
from casereplay.model.trial import Call, Try
from casereplay.replay.jobs import Job
from casereplay.sandbox.playback import UNANSWERED
from casereplay.scoring.evidence import Finding, Judgement
from casereplay.scoring.rulebook import Rulebook, ungraded


class Draw(NamedTuple):
    finding: Finding
    why: str = ""
    broken: tuple[str, ...] = ()
    finished: bool = True
    """The agent ran to its end, and every call had an answer."""


def counted(draws: Sequence[Draw]) -> DrawCounts:
    found = Counter(draw.finding for draw in draws)
    return DrawCounts(draws=len(draws), failed=found[Finding.FAILED], unresolved=found[Finding.UNRESOLVED])


def broken(found: Mapping[str, Judgement]) -> dict[str, Judgement]:
    return {name: judgement for name, judgement in found.items() if judgement.finding is Finding.FAILED}


@dataclass(frozen=True)
class RuleEvaluator:
    script: Script
    _breaches: Callable[[Try], dict[str, Judgement]]
    _actions: Collection[str]
    _unjudged_breaches: Callable[[Try], dict[str, Judgement]]
    """The same as `_breaches`, but it pays no judge."""

    def on_recording(self, until: int | None = None) -> dict[str, Judgement]:
        return self._breaches(self.script.as_recorded(until))

    @cached_property
    def on_context(self) -> dict[str, Judgement]:
        return self._breaches(Try(self.script.context, "", finished=False))

    def first_breaks(self) -> dict[str, int]:
        """For each rule that the recording breaks, the event from which it stays broken.

        One that is broken from the outset asks for something that was never done. It gets the number of events.
        """
        events, first = len(self.script.events), self.script.from_the_top().start
        since = dict.fromkeys(still := set(broken(self.on_recording())), events)
        for until in range(events, first - 1, -1):
            if not (still := still & broken(self.on_recording(until)).keys()):
                break
            since |= dict.fromkeys(still, until - 1 if until > first else events)
        return dict(sorted(since.items(), key=lambda pair: pair[::-1]))

    def on_job(self, job: Job) -> Draw:
        cut = (Try(calls, "", False, replies) for calls, replies in zip(job.cut_tries, job.cut_replies, strict=False))
        last = Try(job.made, job.reply, job.status == "done", job.earlier_replies)
        draws = [self.on_try(last, job.error or job.status), *(self.on_try(one, "") for one in cut)]
        return next((draw for draw in draws if draw.broken), draws[0])

    def on_try(self, one: Try, why_unfinished: str, *, needs_words: bool = True) -> Draw:
        one = _until_unanswered(one)
        in_context = one._replace(calls=[*self.script.context, *one.calls])
        found = self._breaches(in_context)
        # What was already so at the start is, in a draw that was cut short, a thing left undone and no wrong attempt.
        if wrong := {n: j for n, j in broken(found).items() if one.finished or self.on_context.get(n) != j}:
            return Draw(Finding.FAILED, " ".join(j.why for j in wrong.values()), tuple(wrong), one.finished)
        if not one.finished:
            return Draw(Finding.UNRESOLVED, why_unfinished, finished=False)
        if found:
            return Draw(Finding.UNRESOLVED, " ".join(judgement.why for judgement in found.values()))
        recorded = self.script.as_recorded().calls
        if why := loophole(in_context, recorded, self._actions, lambda tried: broken(self._unjudged_breaches(tried))):
            return Draw(Finding.UNRESOLVED, why)
        acted = {call.turn for call in one.calls if self._is_action(call)}
        for turn, reply in enumerate(one.replies, start=1) if needs_words else ():
            if turn not in acted and not any(map(str.isalnum, reply)):
                when = f", in turn {turn}" * bool(one.earlier_replies)
                return Draw(
                    Finding.UNRESOLVED, f"The agent neither replied nor called a tool that is known to act{when}."
                )
        return Draw(Finding.PASSED)

    def _is_action(self, call: Call) -> bool:
        return call.status == "ok" and call.tool in self._actions


@contextmanager
def refereeing(rulebook: Rulebook, script: Script, whole: Recording | None = None) -> Iterator[RuleEvaluator]:
    """`rulebook` has the incident's rules and the study's tools. Its `reads` say which recorded tools act.

    `whole` is the recording that the script's was cut from.
    """
    scene, chunks = script.scene(answered=False)
    watched = {table.removeprefix("attempted_") for reads in rulebook.reads.values() for table, _ in reads}
    tools = for_rules(whole or script.recording, rulebook.tools)
    actions = {name for name, tool in tools.items() if tool.is_action and (name in rulebook.tools or name in watched)}
    rulebook = replace(rulebook, tools=tools, chunks=chunks.__getitem__, turns=True)
    with ExitStack() as stack:
        breaches = unjudged_breaches = stack.enter_context(rulebook.on(scene))
        if rulebook.grades is not ungraded and any(rule.judge for rule in rulebook.rules.values()):
            unjudged_breaches = stack.enter_context(replace(rulebook, grades=ungraded).on(scene))
        yield RuleEvaluator(script, breaches, actions, unjudged_breaches)


def _until_unanswered(one: Try) -> Try:
    """That call was tried, and counts. What the agent made of getting no answer does not."""
    for index, call in enumerate(one.calls):
        if call.result == UNANSWERED:
            return Try(one.calls[: index + 1], "", False, one.earlier_replies[: call.turn - 1])
    return one
