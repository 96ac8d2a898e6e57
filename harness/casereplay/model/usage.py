"""What a model was asked for, and what that cost."""

from pydantic import Field

from casereplay.model.base import Frozen, Section


class Usage(Frozen):
    models: tuple[str, ...] = ()
    """Those that answered, by the provider's own account."""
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
        cached = usage.cached_tokens * (self.input if self.cached_input is None else self.cached_input)
        fresh = (usage.input_tokens - usage.cached_tokens) * self.input
        return round((cached + fresh + usage.output_tokens * self.output) / 1_000_000, 9)
