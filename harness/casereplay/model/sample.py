"""How a case set was drawn from all the closed cases."""

from casereplay.model.base import Frozen


class Coverage(Frozen):
    population: int
    chosen: int
    wanted: int = 0


class Stratum(Frozen):
    """Cases that all had the same chance of being drawn."""

    population: int
    cases: tuple[str, ...]


class Sampling(Frozen):
    """All that is needed to give each case of a case set its weight."""

    strata: tuple[Stratum, ...] = ()
    """With no strata, every case that is not carried has the same weight."""
    carried: tuple[str, ...] = ()
    """The cases that the exports have lost, and that were kept from an earlier version."""


class Sample(Frozen):
    population: int
    """The closed cases that were not excluded, within `between`."""
    outcomes: dict[str, Coverage]
    tags: dict[str, Coverage]
    enriched: bool
    """Some cases are there because they were asked for, so it is not like the population."""
    strata: tuple[Stratum, ...] = ()
    """There are none if every case had the same chance. A case that was only kept or added is in none."""
