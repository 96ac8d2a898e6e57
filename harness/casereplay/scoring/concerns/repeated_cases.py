"""Raises a concern if the cases are so alike that they are far less evidence than their number suggests."""

from collections.abc import Iterator

from casereplay.model.run import Customers
from casereplay.model.words import count, quoted
from casereplay.scoring.concerns.base import Circumstances, ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.statistics import clean_cases_needed

_MANY_CASES_EACH = 5


def find(evidence: RunEvidence, circumstances: Circumstances) -> Iterator[ConcernFinding]:
    if evidence.terms.group or evidence.is_try_out:
        return
    rows = evidence.sampled_rows()
    scenes = len({row.scene_kind for row in rows})
    customers = circumstances.census.customers

    if scenes * 2 < len(rows):
        yield ConcernFinding(
            why=f"Apart from ids and times, the {len(rows):,} cases show only {count(scenes, 'different scene')}.",
            fix="Export more varied cases, or set `cases.group` to the column that makes cases alike.",
        )
    elif customers and _are_few(customers, evidence):
        yield ConcernFinding(
            why=(
                f"According to the column {quoted(customers.column)}, {count(customers.cases, 'case')} come from "
                f"{count(customers.distinct, 'customer')}, yet each case counts as independent evidence."
            ),
            fix=f"Set `cases.group` to {quoted(customers.column)}, or to whatever else names the customer.",
        )


def _are_few(customers: Customers, evidence: RunEvidence) -> bool:
    """Says whether each customer has many cases, or customers repeat and are too few to pass the outcome gate."""
    if customers.cases >= _MANY_CASES_EACH * customers.distinct:
        return True
    threshold = evidence.policy.outcome
    if threshold is None or threshold.at_least == 1:
        return False
    needed = clean_cases_needed(threshold.at_least, evidence.policy.confidence)
    return customers.effective < min(needed, customers.cases / 2)
