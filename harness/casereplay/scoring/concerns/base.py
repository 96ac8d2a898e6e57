"""What a concern's file is given, and what it gives back."""

from collections.abc import Sequence
from typing import NamedTuple

from casereplay.model.base import Digest
from casereplay.model.concern import Concern
from casereplay.model.run import Census, Run
from casereplay.model.words import count, listed
from casereplay.scoring.run_evidence import CaseRow

_EXAMPLES = 3


class ConcernFinding(NamedTuple):
    """A concern, before it is given its kind."""

    why: str
    mend: str
    subject: str | None = None
    computed: bool = True

    def as_concern(self, kind: str) -> Concern:
        concern_id = kind if self.subject is None else f"{kind}:{self.subject}"
        return Concern(id=concern_id, kind=kind, why=self.why, mend=self.mend, computed=self.computed)


class Unknown(NamedTuple):
    """Stands in for a fact that could not be found out."""

    why: str


class FailedRun(NamedTuple):
    """Another full run of the same agent that failed, and still does."""

    run: Run
    gates: tuple[str, ...]
    """The gates that it fails. There are none if it failed by repeating an incident."""


class Circumstances(NamedTuple):
    """What the exports, the agent's files and the store say today."""

    census: Census
    agent_digest: Digest | Unknown
    failed_run: FailedRun | None
    changed_files: tuple[str, ...] = ()
    """The agent's files that are new, gone or different since the run."""


def mishandled(rows: Sequence[CaseRow], description: str) -> str:
    """Says how many of the rows the agent got wrong or crashed on. The description completes the words "the cases"."""
    errors = sum(row.is_mishandled for row in rows)
    of_all = f"{errors:,} of the {count(len(rows), 'case')} {description}"
    if errors == sum(row.is_wrong for row in rows):
        return f"The agent got {of_all} wrong"
    return f"The agent got wrong, or did not finish, {of_all}"


def cases_with_examples(rows: Sequence[CaseRow]) -> str:
    """Counts the cases, and names the first few."""
    if len(rows) <= _EXAMPLES:
        return f"{count(len(rows), 'case')} ({listed(row.id for row in rows)})"
    return f"{count(len(rows), 'case')} (such as {listed(row.id for row in rows[:_EXAMPLES])})"
