"""Sound agents on invented, clean studies. Their errors fall at random, and are fewer than the gate allows."""

import random
from collections import Counter

import pytest

from casereplay.scoring.concerns import concerns_in_trials
from casereplay.scoring.run_evidence import Money
from tests.scoring.refunds import evidence_of, row

AGENTS = 1000


def sound_run(draw):
    at_least = draw.choice([0.8, 0.9, 0.95, 0.98])
    error_rate = (1 - at_least) * draw.uniform(0.1, 0.9)
    cases = draw.choice([60, 150, 400, 1000])
    outcomes = [f"outcome {n}" for n in range(draw.randint(2, 8))]
    outcome_shares = [draw.uniform(0.2, 1) / (n + 1) for n in range(len(outcomes))]
    outcome_shares[0] = min(outcome_shares[0], 1.5 * sum(outcome_shares[1:]))
    weights = {name: draw.choice([1, 3, 20]) for name in outcomes} if draw.random() < 0.3 else {}
    tag_shares = {f"tag {n}": draw.choice([0.02, 0.1, 0.4]) for n in range(draw.randint(0, 4))}
    attributes = {f"attribute {n}": draw.choice([2, 2, 5, 12]) for n in range(draw.randint(0, 3))}
    spread = draw.choice([0.3, 1, 2])
    largest_group = draw.choice([1, 1, 4])

    rows = []
    while len(rows) < cases:
        group = str(len(rows))
        values = tuple((name, str(int(kinds * draw.random() ** 2))) for name, kinds in attributes.items())
        group_passes = draw.random() >= error_rate
        usual_amount = draw.lognormvariate(5, spread)
        for _ in range(draw.randint(1, largest_group)):
            [outcome] = draw.choices(outcomes, outcome_shares)
            amount = usual_amount * draw.uniform(0.5, 1.5)
            passed = group_passes if draw.random() < 0.7 else draw.random() >= error_rate
            pays = (outcome == outcomes[0]) == passed
            rows.append(
                row(
                    len(rows),
                    passed,
                    outcome,
                    group=group,
                    weight=weights.get(outcome, 1),
                    tags=tuple(tag for tag, share in tag_shares.items() if draw.random() < share),
                    attributes=values,
                    money=Money(amount if outcome == outcomes[0] else None, amount if pays else 0),
                )
            )
    return evidence_of(rows, at_least)


@pytest.mark.slow
def test_no_more_than_one_sound_agent_in_twenty_gets_a_statistical_concern():
    draw = random.Random(14)
    kinds = [{concern.kind for concern in concerns_in_trials(sound_run(draw))} for _ in range(AGENTS)]
    alarms = sum(map(bool, kinds))
    print(f"{alarms} of {AGENTS} got a concern:", Counter(kind for found in kinds for kind in found))
    assert alarms <= 0.05 * AGENTS
