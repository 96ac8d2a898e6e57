"""How large an input may be. Each limit is far above real use, and an environment variable moves it."""

import os
import re
from enum import Enum

from casereplay.model.errors import InputError
from casereplay.model.words import count, quoted

MOST_OVERRUNS = 3
"""A rule, a query or a pattern that has gone past a limit this often is given up, or every trial would wait for it."""
_KEPT_AT_EACH_END = 500
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")


class SizeLimit(Enum):
    """A limit on size, time or memory. Each has a default, a unit, and words for the thing that it limits."""

    STUDY_SIZE = 5_000_000, "bytes", "a study file"
    STUDY_VALUES = 200_000, "values", "a study file, with its aliases written out"
    CELL = 1_000_000, "characters", "a cell"
    COLUMNS = 2_000, "columns", "an export"
    DOCUMENT = 50_000_000, "bytes", "a document"
    SCENE_ROWS = 2_000_000, "rows", "a scene"
    TRACE_SIZE = 200_000_000, "bytes", "a trace"
    TRACE_DEPTH = 100, "levels", "a trace's nesting"
    RESULT = 20_000_000, "characters", "a tool's result"
    QUERY_TIME = 15, "seconds", "one query"
    QUERY_MEMORY = 300_000_000, "bytes", "one query's memory"
    RULE_TIME = 10, "seconds", "one call of a Python rule"
    RULE_MEMORY = 1_000_000_000, "bytes", "the memory of the Python rules"
    IMPORT_TIME = 60, "seconds", "importing a Python rule or tool"
    PATTERN_TIME = 2, "seconds", "one search with a pattern"
    ARGUMENT = 100_000, "characters", "an argument"
    CALLS_SIZE = 1_000_000, "bytes", "the arguments of all calls in a trial"
    MESSAGE = 5_000, "characters", "an error, a rule's message or a name in a call"
    WORKER_GROWTH = 300_000_000, "bytes", "a worker's growth after its first trial"
    REPLY = 1_000_000, "characters", "a reply"
    OUTPUT = 20_000, "characters", "what an agent prints in a trial"
    BUNDLE_SIZE = 1_000_000_000, "bytes", "an unpacked bundle"

    def __init__(self, default: int, unit: str, of: str) -> None:
        self.default = default
        self.unit = unit
        self.of = of

    @property
    def variable(self) -> str:
        """The environment variable that sets this limit."""
        return f"CASEREPLAY_MAX_{self.name}"

    @property
    def most(self) -> int:
        """The limit that is in force."""
        text = os.environ.get(self.variable, "").strip()
        if not text:
            return self.default
        if not _WHOLE_NUMBER.fullmatch(text) or int(text) == 0:
            raise InputError(f"{self.variable} is {quoted(text)}.", f"Give a whole number of {self.unit}, above 0.")
        return int(text)

    @property
    def amount(self) -> str:
        """The limit with its unit, such as "1 second"."""
        return count(self.most, self.unit.removesuffix("s"))

    @property
    def overrun(self) -> str:
        """The rest of a sentence about something that was stopped."""
        return f"went past the limit of {self.amount}, which {self.variable} raises"

    def refusal(self, subject: str) -> InputError:
        """Makes the error for an input that is too large."""
        problem = f"{subject} is past the limit of {self.amount} for {self.of}."
        return InputError(problem, f"If it is genuine, raise the limit with {self.variable}.")

    def check(self, amount: float, subject: str) -> None:
        """Raises an error if the amount is past the limit."""
        if amount > self.most:
            raise self.refusal(subject)


def cut(text: str, limit: SizeLimit) -> str:
    """Returns the text, or only its two ends and a mark if it is past the limit."""
    if len(text) > limit.most:
        return shortened(text, limit)
    return text


def shortened(text: str, limit: SizeLimit) -> str:
    """Gives the two ends of a text, with a mark between them that names the limit.

    It keeps only whole words, since a part of a secret or of an account number would not be recognised and masked.
    """
    kept = min(_KEPT_AT_EACH_END, limit.most // 4 + 1, len(text) // 2 + 1)
    start = re.sub(r"\S*\Z", "", text[:kept])
    end = re.sub(r"\A\S*", "", text[-kept:])
    return f"{start}[cut from {len(text):,} characters: it {limit.overrun}]{end}"
