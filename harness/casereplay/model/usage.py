"""Counts the tokens that a model used, and works out what they cost."""

from pydantic import Field

from casereplay.model.base import Frozen, Section

_TOKENS_PER_PRICE = 1_000_000


# `Usage` counts a model's answers, tokens and retries, and `Prices` gives the price of its tokens. They have no
# docstrings, because pydantic would copy those into the published schema of the certificate.
class Usage(Frozen):
    models: tuple[str, ...] = ()
    """The models that answered, as the provider names them."""
    answers: int = 0
    uncounted: int = 0
    """The answers that came with no count of tokens."""
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider had seen before."""
    output_tokens: int = 0
    retries: int = 0
    waited: float = 0
    """Seconds lost to rate limits and outages."""

    def __add__(self, other: "Usage") -> "Usage":
        sums = {name: round(value + getattr(other, name), 3) for name, value in self if name != "models"}
        return Usage(models=tuple(sorted({*self.models, *other.models})), **sums)


class Prices(Section):
    input: float = Field(ge=0)
    """For a million tokens of input."""
    output: float = Field(ge=0)
    """For a million tokens of output."""
    cached_input: float | None = Field(default=None, ge=0)
    """For a million tokens of input that the provider had cached. By default, as `input`."""
    currency: str = "USD"
    """Shown beside each cost."""

    def cost(self, usage: Usage) -> float:
        """Returns the cost of the tokens, in `currency`."""
        cached_price = self.cached_input
        if cached_price is None:
            cached_price = self.input
        cached_cost = usage.cached_tokens * cached_price
        uncached_cost = (usage.input_tokens - usage.cached_tokens) * self.input
        output_cost = usage.output_tokens * self.output
        return round((cached_cost + uncached_cost + output_cost) / _TOKENS_PER_PRICE, 9)
