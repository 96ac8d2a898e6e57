"""The oracle's verdict on one round, and summaries of many rounds."""

import re
from collections import Counter
from collections.abc import Sequence

from pydantic import Field

from casereplay.bundles.manifest import Oracle, OracleCheck
from casereplay.model.base import Frozen, Json
from casereplay.model.incident import DrawCounts
from casereplay.model.words import listed, quoted

_MISSING_INPUT = re.compile(
    r"""
    \b(
        ModuleNotFoundError | ImportError | No\ module\ named | Cannot\ find\ module    # a module, in Python or Node
      | FileNotFoundError | can't\ open\ file                                           # a file
      | KeyError:\ '[A-Z][A-Z0-9_]+' | [A-Z]+_API_KEY | environment\ variable           # a variable
    )
    """,
    re.VERBOSE,
)
"""Matches an error of the bundled code which says that something was missing. It reaches a bundle only as text."""
_ROUNDING_TOLERANCE = 1e-9
_MAX_LINE_LENGTH = 300
_MAX_NAME_LENGTH = 200


class Round(Frozen):
    """The verdict on one try by an agent or a command."""

    failed: tuple[OracleCheck, ...] = ()
    finished: bool
    """Whether it ran to its end, was not silent, and could be judged in full."""
    why: str = ""
    lacks_file: bool = Field(default=False, exclude=True)
    """Whether the program, or a file that the agent needs to start, was not there."""

    def fails_all(self, checks: Sequence[OracleCheck]) -> bool:
        return all(check in self.failed for check in checks)

    def is_hit(self, oracle: Oracle) -> bool:
        """Returns whether the round shows the bundle's failure."""
        return self.fails_all(oracle.failure)

    @property
    def succeeded(self) -> bool:
        return self.finished and not self.failed

    @property
    def lacks_input(self) -> bool:
        """Whether the round seems to have stopped for want of a file, a module, a program or a variable."""
        if self.finished:
            return False
        return self.lacks_file or bool(_MISSING_INPUT.search(self.why))


def count_rounds(rounds: Sequence[Round], oracle: Oracle) -> DrawCounts:
    hits = sum(round_.is_hit(oracle) for round_ in rounds)
    unresolved = sum(not round_.finished and not round_.is_hit(oracle) for round_ in rounds)
    return DrawCounts(draws=len(rounds), failed=hits, unresolved=unresolved)


def reaches_hit_rate(hits: int, round_count: int, hit_rate: float) -> bool:
    return hits >= hit_rate * round_count - _ROUNDING_TOLERANCE


def dump_rounds(rounds_by_subject: Sequence[Sequence[Round]]) -> list[list[Json]]:
    """Returns the rounds of the subject and of each regression as JSON."""
    dumped = []
    for rounds in rounds_by_subject:
        dumped.append([round_.model_dump(mode="json") for round_ in rounds])
    return dumped


def most_common_reason(rounds: Sequence[Round]) -> str:
    """Returns the reason that most of these rounds give, or an empty text if none gives one."""
    reasons = Counter(round_.why for round_ in rounds if round_.why)
    if not reasons:
        return ""
    return reasons.most_common(1)[0][0]


def last_line(output: str) -> str:
    """Returns the start of the last line of a program's output, which usually says why it stopped."""
    lines = output.strip().splitlines()
    if not lines:
        return ""
    return lines[-1][:_MAX_LINE_LENGTH]


def describe_checks(checks: Sequence[OracleCheck]) -> str:
    return listed(map(_describe_check, checks))


def _describe_check(check: OracleCheck) -> str:
    if check.kind == "event":
        return f"the event {check.name}"
    if check.kind == "invariant":
        if check.detail:
            return f"the {check.name} (it decides {quoted(check.detail)})"
        return f"the {check.name}"
    noun = "crash" if check.kind == "fingerprint" else "rule"
    description = f"the {noun} {quoted(check.name, _MAX_NAME_LENGTH)}"
    if isinstance(check.detail, list) and check.detail:
        description += f" in {check.detail[-1]}"
    return description
