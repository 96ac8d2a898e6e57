"""The oracle of a command: the events that it reports, and how it crashes. An exit code is neither."""

import json
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from casereplay.bundles.manifest import Oracle, OracleCheck
from casereplay.bundles.rounds import Round
from casereplay.model.base import Frozen, Json, compact
from casereplay.sandbox.playback import same

_FATAL = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP"}
"""A program brings these on itself. Any other was sent to it."""
_STACK = re.compile(r"^(?:Exception in thread \".*?\" )?([\w.$]*(?:Error|Exception))\b.*\n((?:[ \t]+at .*\n?)+)", re.M)
_FRAME = re.compile(r"at (?:(?:async )?([^\s(]+) ?\()?(?:file://)?(?:code/)?([^():\n]+):\d+")
_OUTCOMES = {"failure": "failed", "error": "errored", "skipped": "skipped"}


class Crash(Frozen):
    name: str
    frames: list[str]
    message: str = ""


class CommandResult(Frozen):
    """One round of a command, as the cold start reports it."""

    code: int | None
    """None if it was stopped, or never started."""
    problem: str | None
    stdout: str
    stderr: str
    junit: str
    objects: list[str] | None
    crash: Crash | None

    def events(self) -> Iterator[dict[str, Json]]:
        """Each line that is a JSON object, and each test of a JUnit file."""
        for line in self.objects or ():
            with suppress(ValueError, RecursionError):
                yield json.loads(line)
        yield from self.tests()

    def tests(self) -> Iterator[dict[str, Json]]:
        with suppress(ParseError, DefusedXmlException, ValueError, LookupError):
            for case in fromstring(self.junit).iter("testcase"):
                outcome = next((_OUTCOMES[child.tag] for child in case if child.tag in _OUTCOMES), "passed")
                yield {"test": ".".join(filter(None, [case.get("classname"), case.get("name")])), "outcome": outcome}

    def shows(self, crash: str) -> bool:
        """Whether an exception of this type still came, though in a thread, a child, or a handler that printed it."""
        text = f"{self.stdout}\n{self.stderr}"
        printed = rf"^[ |]*([\w.]+\.)?{re.escape(crash)}(:|$)"
        has_trace = "Traceback (most recent call last)" in text and re.search(printed, text, re.M)
        return bool(has_trace) or crash in {self.crash and self.crash.name, *(name for name, _ in _STACK.findall(text))}

    def crashed(self) -> Crash | None:
        if not self.code:
            return None
        if self.crash:
            return self.crash
        if stacks := _STACK.findall(self.stderr):  # as Node and the JVM print them
            frames = [f"{file}:{name}" for name, file in _FRAME.findall(stacks[-1][1]) if not file.startswith("node")]
            return Crash(name=stacks[-1][0], frames=frames[:5][::-1])
        with suppress(ValueError):
            if (name := signal.Signals(-self.code).name) in _FATAL:
                return Crash(name=name, frames=[])
        return None


def event(fields: dict[str, Json]) -> OracleCheck:
    return OracleCheck(kind="event", name=compact(fields), detail=fields)


def judged(ran: CommandResult, oracle: Oracle, *, is_regression: bool) -> Round:
    events, crash = list(ran.events()), ran.crashed()

    def was_seen(check: OracleCheck) -> bool:
        return any(_holds(one, check.detail) for one in events)

    failed = [check for check in oracle.failure if check.kind == "event" and was_seen(check)]
    failed += [one for test in ran.tests() if test["outcome"] == "failed" and (one := event(test)) not in failed]
    said = [f"It reported {check.name}." for check in failed]
    if crash:
        failed.append(OracleCheck(kind="fingerprint", name=crash.name, detail=[*crash.frames]))
        said.append(f"It crashed with {crash.name}{crash.message and ': '}{crash.message}.")
    awaited = [check for check in oracle.success if check.kind == "event" and not is_regression]
    short = [f"It did not report {check.name}." for check in awaited if not was_seen(check)]
    short += ["It printed more JSON than can be read."] * (ran.objects is None)
    old = (check.name for check in oracle.failure if check.kind == "fingerprint" and check.name and not crash)
    short += [f"It still raises {name}." for name in old if ran.shows(name)]
    if ran.code != 0:
        last = "" if crash else " ".join(ran.stderr.strip().splitlines()[-1:])[:300]
        ended = "It was stopped at its timeout." if ran.code is None else f"It exited with code {ran.code}. {last}"
        short.append(ran.problem or ended.strip())
    elif not (events or (ran.stdout + ran.stderr).strip()):
        short.append("It printed nothing.")
    return Round(failed=tuple(failed), finished=not short, why=" ".join([*said, *short]))


def _holds(given: Json, fields: Json) -> bool:
    if isinstance(fields, dict):
        return isinstance(given, dict) and all(key in given and _holds(given[key], fields[key]) for key in fields)
    return same(given, fields)
