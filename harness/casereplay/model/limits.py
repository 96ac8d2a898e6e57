"""How large an input may be. Each limit is far above real use, and an environment variable moves it."""

import os
from enum import Enum

from casereplay.model.errors import InputError
from casereplay.model.words import quoted


class Cap(Enum):
    STUDY_SIZE = 5_000_000, "bytes", "a study file"
    STUDY_VALUES = 200_000, "values", "a study file, with its aliases written out"
    CELL = 1_000_000, "characters", "a cell"
    COLUMNS = 2_000, "columns", "an export"
    DOCUMENT = 50_000_000, "bytes", "a document"
    SCENE_ROWS = 2_000_000, "rows", "a scene"
    TRACE_SIZE = 200_000_000, "bytes", "a trace"
    TRACE_DEPTH = 100, "levels", "a trace's nesting"
    RESULT = 20_000_000, "characters", "a tool's result"
    QUERY_TIME = 60, "seconds", "one query of a tool or a rule"
    REPLY = 1_000_000, "characters", "a reply"
    OUTPUT = 20_000, "characters", "what an agent prints in a trial"
    BUNDLE_SIZE = 1_000_000_000, "bytes", "an unpacked bundle"

    def __init__(self, default: int, unit: str, of: str) -> None:
        self.default, self.unit, self.of = default, unit, of

    @property
    def variable(self) -> str:
        return f"CASEREPLAY_MAX_{self.name}"

    @property
    def most(self) -> int:
        given = os.environ.get(self.variable, "").strip() or str(self.default)
        if not (given.isascii() and given.isdigit() and len(given) < 19 and int(given)):
            raise InputError(f"{self.variable} is {quoted(given)}.", f"Give a whole number of {self.unit}, above 0.")
        return int(given)

    def refusal(self, subject: str) -> InputError:
        problem = f"{subject} is past the limit of {self.most:,} {self.unit} for {self.of}."
        return InputError(problem, f"If it is genuine, raise the limit with {self.variable}.")

    def check(self, amount: float, subject: str) -> None:
        if amount > self.most:
            raise self.refusal(subject)
