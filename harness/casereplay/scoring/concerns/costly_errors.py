"""The agent's few wrong decisions hold too much of the money."""

import math
import operator
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from casereplay.model.words import count, percent
from casereplay.scoring.concerns.base import Seen, cases_with_examples
from casereplay.scoring.money import amount_of, money_in_errors
from casereplay.scoring.run_evidence import CaseRow, RunEvidence

_DRAWS = 1000


def find(evidence: RunEvidence) -> Iterator[Seen]:
    threshold = evidence.policy.outcome
    rows = evidence.sampled_rows()
    wrong = [row for row in rows if row.is_wrong]
    if threshold is None or not wrong:
        return

    unpriced = [row for row in wrong if row.money.at_stake is None and not row.money.attempted]
    is_mostly_empty = sum(row.money.at_stake is None for row in rows) * 2 > len(rows)
    if evidence.terms.exposure and unpriced and is_mostly_empty:
        yield Seen(
            why=(
                "The money in wrong decisions could not be added up, because `cases.exposure` is empty in most "
                f"cases, and in the wrong decisions of {cases_with_examples(unpriced)}."
            ),
            mend="Name a column that has the money at stake in every case.",
            computed=False,
        )
        return

    money = money_in_errors(evidence)
    allowed_share = 1 - threshold.at_least
    if money is None or money.share <= allowed_share:
        return
    # Half of the usual chance, since the other statistical concerns can raise false alarms too.
    if _chance_of_ordinary_errors(rows, wrong) > (1 - evidence.policy.confidence) / 2:
        return
    largest_case, largest_amount = next(iter(money.largest.items()))
    yield Seen(
        why=(
            f"The wrong decisions, in {len(wrong):,} of {count(len(rows), 'case')}, hold {percent(money.share)} of "
            f"the money, where the outcome gate allows {percent(allowed_share)} of cases; the largest is "
            f"{largest_amount:,.2f}, in {largest_case}."
        ),
        mend="Fix the agent for these cases, or have it hand large amounts to a person.",
    )


def _chance_of_ordinary_errors(rows: Sequence[CaseRow], wrong: Sequence[CaseRow]) -> float:
    """Gives the chance that the same errors would hold as much money, if each had an amount picked at random.

    The errors of one group are given one amount, since theirs are likely to be alike.
    """
    ordinary_amounts = [amount for row in rows if (amount := row.money.at_stake or amount_of(row))]
    unit_weights: defaultdict[tuple[str | None, str | None], float] = defaultdict(float)
    for row in wrong:
        unit = (row.group, None) if row.group else (None, row.id)
        unit_weights[unit] += row.weight
    seen = math.fsum(row.weight * amount_of(row) for row in wrong)

    # Python promises the same sequence from `random()` for a seed in every version, so `verify` gets the same answer.
    draw = random.Random(0).random
    as_costly = 0
    for _ in range(_DRAWS):
        amounts = (ordinary_amounts[int(draw() * len(ordinary_amounts))] for _ in unit_weights)
        cost = math.fsum(map(operator.mul, unit_weights.values(), amounts))
        if cost >= seen or math.isclose(cost, seen):
            as_costly += 1
    return as_costly / _DRAWS
