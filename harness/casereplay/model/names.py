"""Gives columns names that differ, so that none is lost when a row becomes a dictionary."""

from collections.abc import Callable, Sequence
from itertools import count


def unique_names(names: Sequence[str], key: Callable[[str], str] = str) -> list[str]:
    """Renames each repeat to the first of `name_2`, `name_3` and so on that no other column has.

    The first column with each name keeps it. Two names are the same if `key` gives the same for both.
    """
    taken = {key(name) for name in names}
    seen = set()
    unique = []
    for name in names:
        new_name = name
        if key(name) in seen:
            numbered_names = (f"{name}_{number}" for number in count(2))
            new_name = next(numbered for numbered in numbered_names if key(numbered) not in taken)
            taken.add(key(new_name))
        seen.add(key(name))
        unique.append(new_name)
    return unique
