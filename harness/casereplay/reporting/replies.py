"""This module picks a few of the agent's replies for the certificate's first page."""

from collections.abc import Callable, Iterable, Sequence
from heapq import nsmallest
from itertools import chain, zip_longest
from typing import NamedTuple

from casereplay.model.base import digest
from casereplay.reporting.certificate import CaseLine, Certificate
from casereplay.scoring.evidence import CaseFile

_MOST_REPLIES = 3


class SampleReply(NamedTuple):
    """Holds what the agent told one customer."""

    case: str
    decision: str
    text: str


def sample_replies(certificate: Certificate, files: Callable[[Sequence[str]], Iterable[CaseFile]]) -> list[SampleReply]:
    """Returns one reply for each of the commonest decisions, and further ones if there are few decisions.

    The cases are ranked by a hash of the run's id and their own, so that nobody can know beforehand which are shown.
    """
    cases_by_decision: dict[str, list[str]] = {}
    for line in certificate.cases:
        if _first_repeat_decided(line):
            cases_by_decision.setdefault(line.decisions[0], []).append(line.id)
    commonest = sorted(cases_by_decision.values(), key=len, reverse=True)[:_MOST_REPLIES]

    ranked = [nsmallest(_MOST_REPLIES, cases, key=lambda case: digest(certificate.run + case)) for cases in commonest]
    in_turn = [case for case in chain.from_iterable(zip_longest(*ranked)) if case is not None]
    replies = []
    for case in files(sorted(in_turn[:_MOST_REPLIES])):
        trial = case.trials[0]
        if trial.reply.strip():
            replies.append(SampleReply(case.scene.id, trial.decision, trial.reply))
    return replies


def _first_repeat_decided(line: CaseLine) -> bool:
    """A certificate puts whatever is not a decision in brackets, as in "(timeout)"."""
    return bool(line.decisions) and not line.decisions[0].startswith("(")
