"""This module adds up what a run took in time, tokens and money, and projects what a full run would cost."""

from casereplay.model.base import Frozen
from casereplay.model.usage import Prices, Usage
from casereplay.model.words import count, listed, money
from casereplay.scoring.scorecard import Scorecard


class Spending(Frozen):
    """Records what a run took. The usage and the cost are known only if casereplay saw the calls to a model."""

    seconds: float = 0
    """The time of all the trials added up."""
    usage: Usage | None = None
    currency: str | None = None
    cost: float | None = None
    projected_cost: float | None = None
    """What every case would cost with the policy's repeats, at the rate so far. Only a smaller run has it."""

    def __str__(self) -> str:
        usage = self.usage
        if not usage:
            return ""
        tokens = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        sentences = [f"{count(usage.answers, 'answer')} from {listed(usage.models) or 'the model'}: {tokens}."]
        if usage.uncounted:
            sentences.append(f"That leaves out {count(usage.uncounted, 'answer')} that came with no count.")
        if self.currency and self.cost is not None:
            cost = money(self.cost, self.currency)
            if usage.uncounted:
                cost = f"at least {cost}"
            sentences.append(f"It cost {cost}.")
            if self.projected_cost is not None:
                sentences.append(f"A full run would cost about {money(self.projected_cost, self.currency)}.")
        if usage.retries:
            retries = count(usage.retries, "retry", "retries")
            sentences.append(f"Rate limits and outages took {retries} and {usage.waited:,.0f} s.")
        return " ".join(sentences)


def total_spending(card: Scorecard, prices: Prices | None, trials_in_full_run: int) -> Spending:
    """Returns what the scored trials took, and projects the cost of a full run if they are fewer."""
    seconds = round(card.seconds, 3)
    usage = card.usage
    if not (usage.answers or usage.retries):
        return Spending(seconds=seconds, usage=None)
    if prices is None:
        return Spending(seconds=seconds, usage=usage)

    cost = prices.cost(usage)
    projected_cost = None
    if 0 < card.whole_trials < trials_in_full_run and not usage.uncounted:
        projected_cost = round(cost / card.whole_trials * trials_in_full_run, 6)
    return Spending(seconds=seconds, usage=usage, currency=prices.currency, cost=cost, projected_cost=projected_cost)
