"""Judges a round of a command by the events that it reports and by how it crashes. An exit code is not a failure."""

import json
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from casereplay.bundles.manifest import Oracle, OracleCheck
from casereplay.bundles.rounds import Round, last_line
from casereplay.model.base import Frozen, Json, compact
from casereplay.sandbox.playback import same

_CRASH_SIGNALS = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP"}
"""A program causes these signals itself. Any other signal was sent to it."""
_STACK_TRACE = re.compile(
    r"""
    ^(?:Exception\ in\ thread\ ".*?"\ )?            # A stack trace, as Node and the JVM print it:
    (?P<error>[\w.$]*(?:Error|Exception))\b.*\n     # the error's type and message,
    (?P<frames>(?:[ \t]+at\ .*\n?)+)                # and then the indented frames.
    """,
    re.MULTILINE | re.VERBOSE,
)
_STACK_FRAME = re.compile(
    r"""
    at\ (?:(?:async\ )?(?P<function>[^\s(]+)\ ?\()?     # "at total (", unless the function has no name,
    (?:file://)?(?:code/)?(?P<file>[^():\n]+):\d+       # and then "job.js:12".
    """,
    re.VERBOSE,
)
_MAX_FRAMES = 5
_JUNIT_OUTCOMES = {"failure": "failed", "error": "errored", "skipped": "skipped"}


class Crash(Frozen):
    """An uncaught exception or a fatal signal. Its frames are FILE:FUNCTION, with the innermost last."""

    name: str
    frames: list[str]
    message: str = ""


class CommandResult(Frozen):
    """One round of a command, as the cold start reports it."""

    code: int | None
    """The exit code, or None if the command was stopped or never started."""
    problem: str | None
    """Why the command could not be started."""
    stdout: str
    stderr: str
    junit: str
    objects: list[str] | None
    """The printed lines that may be JSON objects, or None if there were too many to keep."""
    crash: Crash | None
    """The uncaught exception of a Python process."""

    def events(self) -> Iterator[dict[str, Json]]:
        """Yields each printed JSON object, and then an event for each test in the JUnit file."""
        for line in self.objects or ():
            with suppress(ValueError, RecursionError):
                yield json.loads(line)
        yield from self.test_events()

    def test_events(self) -> Iterator[dict[str, Json]]:
        with suppress(ParseError, DefusedXmlException, ValueError, LookupError):
            for test in fromstring(self.junit).iter("testcase"):
                name = ".".join(filter(None, [test.get("classname"), test.get("name")]))
                outcomes = (_JUNIT_OUTCOMES[child.tag] for child in test if child.tag in _JUNIT_OUTCOMES)
                yield {"test": name, "outcome": next(outcomes, "passed")}

    def raised_anywhere(self, error_name: str) -> bool:
        """Returns whether this exception was raised, even in a thread, a child or a handler that printed it."""
        if self.crash and self.crash.name == error_name:
            return True
        output = f"{self.stdout}\n{self.stderr}"
        end_of_traceback = rf"^[ |]*([\w.]+\.)?{re.escape(error_name)}(:|$)"
        if "Traceback (most recent call last)" in output and re.search(end_of_traceback, output, re.MULTILINE):
            return True
        return any(trace["error"] == error_name for trace in _STACK_TRACE.finditer(output))

    def find_crash(self) -> Crash | None:
        """Returns the crash that ended the command, if one did."""
        if not self.code:
            return None
        if self.crash:
            return self.crash
        traces = _STACK_TRACE.findall(self.stderr)
        if traces:
            error_name, frame_lines = traces[-1]
            places = _STACK_FRAME.findall(frame_lines)
            frames = [f"{file}:{function}" for function, file in places if not file.startswith("node")]
            return Crash(name=error_name, frames=list(reversed(frames[:_MAX_FRAMES])))
        with suppress(ValueError):
            signal_name = signal.Signals(-self.code).name
            if signal_name in _CRASH_SIGNALS:
                return Crash(name=signal_name, frames=[])
        return None


def event_check(fields: dict[str, Json]) -> OracleCheck:
    """Returns the check that matches any event with these fields."""
    return OracleCheck(kind="event", name=compact(fields), detail=fields)


def judge_command(result: CommandResult, oracle: Oracle, *, is_regression: bool) -> Round:
    """Returns the verdict on one round. A regression need not report the success events, which are the subject's."""
    events = list(result.events())
    crash = result.find_crash()

    failed = [check for check in oracle.failure if check.kind == "event" and _was_reported(check, events)]
    for test in result.test_events():
        if test["outcome"] == "failed" and event_check(test) not in failed:
            failed.append(event_check(test))
    failure_reasons = [f"It reported {check.name}." for check in failed]
    if crash:
        failed.append(OracleCheck(kind="fingerprint", name=crash.name, detail=[*crash.frames]))
        description = ": ".join(filter(None, [crash.name, crash.message]))
        failure_reasons.append(f"It crashed with {description}.")

    shortfalls = []
    if not is_regression:
        for check in oracle.success:
            if check.kind == "event" and not _was_reported(check, events):
                shortfalls.append(f"It did not report {check.name}.")
    if result.objects is None:
        shortfalls.append("It printed more JSON than can be read.")
    if not crash:
        for check in oracle.failure:
            if check.kind == "fingerprint" and check.name and result.raised_anywhere(check.name):
                shortfalls.append(f"It still raises {check.name}.")
    if result.code != 0:
        shortfalls.append(_describe_bad_ending(result, crash))
    elif not events and not (result.stdout + result.stderr).strip():
        shortfalls.append("It printed nothing.")
    return Round(
        failed=tuple(failed),
        finished=not shortfalls,
        why=" ".join([*failure_reasons, *shortfalls]),
        lacks_file=bool(result.problem),
    )


def _describe_bad_ending(result: CommandResult, crash: Crash | None) -> str:
    if result.problem:
        return result.problem
    if result.code is None:
        return "It was stopped at its timeout."
    if crash:
        return f"It exited with code {result.code}."
    return f"It exited with code {result.code}. {last_line(result.stderr)}".strip()


def _was_reported(check: OracleCheck, events: list[dict[str, Json]]) -> bool:
    return any(_has_fields(event, check.detail) for event in events)


def _has_fields(value: Json, expected: Json) -> bool:
    """Returns whether the value has every expected field, at any depth. It may have other fields too."""
    if not isinstance(expected, dict):
        return same(value, expected)
    if not isinstance(value, dict):
        return False
    return all(key in value and _has_fields(value[key], expected[key]) for key in expected)
