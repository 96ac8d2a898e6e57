"""The outcome gate's results for each outcome, tag, attribute value and policy version."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from casereplay.model.base import Frozen
from casereplay.model.words import quoted
from casereplay.scoring.gate_results import measure
from casereplay.scoring.run_evidence import CaseRow, RunEvidence
from casereplay.scoring.statistics import Observation, estimate
from casereplay.scoring.verdicts import ROUNDING

Dimension: TypeAlias = Literal["outcome", "tag", "attribute", "policy"]
_ORDER: tuple[Dimension, ...] = ("outcome", "tag", "attribute", "policy")
NO_VALUE = "(empty)"


class SliceKey(NamedTuple):
    """Says which cases are in a slice."""

    by: Dimension
    name: str
    """The attribute's or the table's name. For an outcome or a tag, it repeats `by`."""
    value: str

    @property
    def subject(self) -> str:
        """Names the slice in a concern's id."""
        return f"{self.name}={self.value}"

    @property
    def description(self) -> str:
        """Completes the words "the cases"."""
        match self.by:
            case "outcome":
                return f"whose agreed outcome is {quoted(self.value)}"
            case "tag":
                return f"with the tag {quoted(self.value)}"
            case "attribute":
                return f"whose {self.name} is {quoted(self.value)}"
            case "policy":
                return f"under the version of {self.name} from {self.value}"


class Slice(Frozen):
    """The outcome gate on some of the cases. Cases that were only kept or added are left out."""

    by: Dimension
    name: str
    value: str
    cases: int
    passed: int
    failed: int
    unresolved: int
    rate: float
    lower_bound: float
    upper_bound: float
    """It is corrected for the number of slices. An unresolved case counts as a pass, unless the agent crashed."""
    weak: bool
    """Whether the upper bound is under the outcome gate's threshold."""

    @property
    def key(self) -> SliceKey:
        return SliceKey(self.by, self.name, self.value)


def sliced_rows(evidence: RunEvidence) -> dict[SliceKey, list[CaseRow]]:
    """Gives the rows of every slice, in the order in which slices are shown."""
    rows_by_key: defaultdict[SliceKey, list[CaseRow]] = defaultdict(list)
    for row in evidence.sampled_rows():
        for key in _keys_of(row):
            rows_by_key[key].append(row)
    in_order = sorted(rows_by_key, key=lambda key: (_ORDER.index(key.by), key.name, key.value))
    return {key: rows_by_key[key] for key in in_order}


def corrected_confidence(confidence: float, slices: int) -> float:
    """Applies Bonferroni's correction, so that many slices raise no more false alarms than one would."""
    return 1 - (1 - confidence) / slices


def slices(evidence: RunEvidence) -> tuple[Slice, ...]:
    """Gives every slice. There are none if the policy has no outcome gate."""
    policy = evidence.policy
    if policy.outcome is None:
        return ()
    rows_by_key = sliced_rows(evidence)
    results = []
    for key, rows in rows_by_key.items():
        measured = measure(rows, "outcome", policy.confidence)
        at_best = estimate(Observation(row.weight, row.group, not row.is_mishandled) for row in rows)
        upper_bound = at_best.upper_bound(corrected_confidence(policy.confidence, len(rows_by_key)))
        results.append(
            Slice(
                by=key.by,
                name=key.name,
                value=key.value,
                cases=measured.cases,
                passed=measured.passed,
                failed=measured.failed,
                unresolved=measured.unresolved,
                rate=round(measured.rate, 6),
                lower_bound=round(measured.lower_bound, 6),
                upper_bound=round(upper_bound, 6),
                weak=upper_bound + ROUNDING < policy.outcome.at_least,
            )
        )
    return tuple(results)


def _keys_of(row: CaseRow) -> Iterator[SliceKey]:
    yield SliceKey("outcome", "outcome", row.accepted[0])
    for tag in row.tags:
        yield SliceKey("tag", "tag", tag)
    for name, value in row.attributes:
        yield SliceKey("attribute", name, value or NO_VALUE)
    for table, version in row.policy_versions:
        yield SliceKey("policy", table, version)
