"""Raises a concern if the agent's few wrong decisions hold too much of the money."""

import math
import operator
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from casereplay.model.words import count, percent
from casereplay.scoring.concerns.base import ConcernFinding, cases_with_examples
from casereplay.scoring.money import amount_of, money_in_errors
from casereplay.scoring.run_evidence import CaseRow, Money, RunEvidence

_DRAWS = 1000
_LARGEST_ORDINARY = 5
"""An amount is not ordinary if it is more than this many times the largest in any case that the agent got right."""
_OVERPAYMENT = 2
"""A payment that no gate compares is taken to be wrong if it is more than this many times the money at stake."""


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    threshold = evidence.policy.outcome
    if threshold is None:
        return
    allowed_share = 1 - threshold.at_least
    finding = (
        _without_amounts(evidence)
        or _in_wrong_decisions(evidence, allowed_share)
        or _in_unchecked_payments(evidence.sampled_rows(), allowed_share)
    )
    if finding:
        yield finding


def _without_amounts(evidence: RunEvidence) -> ConcernFinding | None:
    """Finds wrong decisions whose money is unknown, in a study whose exposure column is mostly empty."""
    rows = evidence.sampled_rows()
    unpriced = [row for row in rows if row.is_wrong and row.money.at_stake is None and not row.money.attempted]
    is_mostly_empty = sum(row.money.at_stake is None for row in rows) * 2 > len(rows)
    if not (evidence.terms.exposure and unpriced and is_mostly_empty):
        return None
    return ConcernFinding(
        why=(
            "The money in wrong decisions could not be added up, because `cases.exposure` is empty in most cases, "
            f"and in the wrong decisions of {cases_with_examples(unpriced)}."
        ),
        fix="Name a column that has the money at stake in every case, and run the agent again.",
        computed=False,
    )


def _in_wrong_decisions(evidence: RunEvidence, allowed_share: float) -> ConcernFinding | None:
    """Finds wrong decisions that hold more than the allowed share of the money, by more than chance explains."""
    money = money_in_errors(evidence)
    if money is None or money.share <= allowed_share:
        return None
    rows = evidence.sampled_rows()
    wrong = [row for row in rows if row.is_wrong]
    # Half of the usual chance, since the other statistical concerns can raise false alarms too.
    if _chance_of_ordinary_errors(rows, wrong) > (1 - evidence.policy.confidence) / 2:
        return None
    largest_case, largest_amount = next(iter(money.largest.items()))
    return ConcernFinding(
        why=(
            f"The wrong decisions, in {len(wrong):,} of {count(len(rows), 'case')}, hold {percent(money.share)} of "
            f"the money, although the outcome gate lets only {percent(allowed_share)} of cases be wrong. "
            f"The largest is {largest_amount:,.2f}, in {largest_case}."
        ),
        fix="Fix the agent for these cases, or have it hand large amounts to a person.",
    )


def _in_unchecked_payments(rows: Sequence[CaseRow], allowed_share: float) -> ConcernFinding | None:
    """Finds large overpayments in cases that compare no amount, in which the outcome gate passes any payment."""
    overpaid = [row for row in rows if _is_unchecked_overpayment(row.money)]
    total = math.fsum(row.weight * amount_of(row) for row in rows)
    if math.fsum(row.weight * row.money.attempted for row in overpaid) <= allowed_share * total:
        return None
    return ConcernFinding(
        why=(
            f"The agent tried to pay more than {_OVERPAYMENT} times the money at stake in "
            f"{cases_with_examples(overpaid)}, and no gate compares the amount."
        ),
        fix="Fix the agent, and compare the amount under `outcome.arguments`.",
    )


def _is_unchecked_overpayment(money: Money) -> bool:
    if money.is_compared or not money.at_stake:
        return False
    return money.attempted > _OVERPAYMENT * money.at_stake


def _chance_of_ordinary_errors(rows: Sequence[CaseRow], wrong: Sequence[CaseRow]) -> float:
    """Gives the chance that the same errors would hold as much money, if each had an amount picked at random.

    The errors of one group are given one amount, since theirs are likely to be alike.
    """
    cap = _LARGEST_ORDINARY * max((amount_of(row) for row in rows if not row.is_wrong), default=0)
    amounts = [row.money.at_stake or amount_of(row) for row in rows]
    ordinary_amounts = [min(amount, cap) for amount in amounts if amount]
    unit_weights: defaultdict[tuple[str | None, str | None], float] = defaultdict(float)
    for row in wrong:
        unit = (row.group, None) if row.group else (None, row.id)
        unit_weights[unit] += row.weight
    actual_cost = math.fsum(row.weight * amount_of(row) for row in wrong)

    # Python promises the same sequence from `random()` for a seed in every version, so `verify` gets the same answer.
    draw = random.Random(0).random
    as_costly = 0
    for _ in range(_DRAWS):
        drawn = (ordinary_amounts[int(draw() * len(ordinary_amounts))] for _ in unit_weights)
        cost = math.fsum(map(operator.mul, unit_weights.values(), drawn))
        if cost >= actual_cost or math.isclose(cost, actual_cost):
            as_costly += 1
    return as_costly / _DRAWS
