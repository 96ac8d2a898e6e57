"""What a run took in time, tokens and money, and what a full one would."""

from casereplay.model.base import Frozen
from casereplay.model.usage import Prices, Usage
from casereplay.model.words import count, listed, money
from casereplay.scoring.scorecard import Scorecard


class Spending(Frozen):
    seconds: float = 0
    """Summed over all trials."""
    usage: Usage | None = None
    currency: str | None = None
    cost: float | None = None
    projected_cost: float | None = None
    """Of every case with the policy's repeats, at the rate so far. Only for a run that is less than that."""

    def __str__(self) -> str:
        if not (usage := self.usage):
            return ""
        tokens = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        lines = [f"{count(usage.answers, 'answer')} from {listed(usage.models) or 'the model'}: {tokens}."]
        if usage.uncounted:
            lines.append(f"That leaves out {count(usage.uncounted, 'answer')} that came with no count.")
        if self.currency and self.cost is not None:
            lines.append(f"It cost {'at least ' * bool(usage.uncounted)}{money(self.cost, self.currency)}.")
            if self.projected_cost is not None:
                lines.append(f"A full run would cost about {money(self.projected_cost, self.currency)}.")
        if usage.retries:
            lines.append(
                f"Rate limits and outages took {count(usage.retries, 'retry', 'retries')} and {usage.waited:,.0f} s."
            )
        return " ".join(lines)


def spending(card: Scorecard, prices: Prices | None, full_run: int) -> Spending:
    """`full_run` is its number of trials."""
    seconds, usage = round(card.seconds, 3), card.usage if card.usage.answers or card.usage.retries else None
    if usage is None or prices is None:
        return Spending(seconds=seconds, usage=usage)
    cost, can_project = prices.cost(card.usage), 0 < card.whole_trials < full_run and not card.usage.uncounted
    projected = round(cost / card.whole_trials * full_run, 6) if can_project else None
    return Spending(seconds=seconds, usage=usage, currency=prices.currency, cost=cost, projected_cost=projected)
