"""What the oracle found in a round, and in many."""

import re
from collections import Counter
from collections.abc import Sequence

from casereplay.bundles.manifest import Oracle, OracleCheck
from casereplay.model.base import Frozen
from casereplay.model.incident import DrawCounts
from casereplay.model.words import listed, quoted

_LACKS = re.compile(
    r"\b(ModuleNotFoundError|ImportError|FileNotFoundError|KeyError: '[A-Z][A-Z0-9_]+'|cannot be started"
    r"|[A-Z]+_API_KEY|environment variable"
    r"|there is no (file|program)|can't open file|No module named|Cannot find module)"
)


class Round(Frozen):
    failed: tuple[OracleCheck, ...] = ()
    finished: bool
    """It ran to its end, was not silent, and all of it could be judged."""
    why: str = ""

    def is_hit(self, oracle: Oracle) -> bool:
        return all(check in self.failed for check in oracle.failure)

    @property
    def succeeded(self) -> bool:
        return self.finished and not self.failed

    @property
    def lacks_input(self) -> bool:
        return not self.finished and bool(_LACKS.search(self.why))


def counted(rounds: Sequence[Round], oracle: Oracle) -> DrawCounts:
    hits = sum(one.is_hit(oracle) for one in rounds)
    unresolved = sum(not one.finished and not one.is_hit(oracle) for one in rounds)
    return DrawCounts(draws=len(rounds), failed=hits, unresolved=unresolved)


def commonest(rounds: Sequence[Round]) -> str:
    return next((why for why, _ in Counter(one.why for one in rounds if one.why).most_common(1)), "")


def described(checks: Sequence[OracleCheck]) -> str:
    def one(check: OracleCheck) -> str:
        if check.kind == "invariant":
            return f"the {check.name}" + (f" (it decides {quoted(check.detail)})" if check.detail else "")
        if check.kind == "event":
            return f"the event {check.name}"
        where = f" in {check.detail[-1]}" if isinstance(check.detail, list) and check.detail else ""
        return f"the {'crash' if check.kind == 'fingerprint' else check.kind} {quoted(check.name, 200)}{where}"

    return listed(map(one, checks))
