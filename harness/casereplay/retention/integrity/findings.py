"""What `check` has found so far."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

from casereplay.model.base import Frozen
from casereplay.store.backend import DamageError

Part: TypeAlias = Literal["database", "log", "version", "blob", "ruling", "run", "trial", "grade", "incident"]
_MOST_OF_A_PART = 100


class Damage(Frozen):
    """It gives ids and digests, and quotes nothing of a case."""

    part: Part
    where: str
    problem: str


class IntegrityFindings:
    def __init__(self) -> None:
        self.damage: list[Damage] = []
        self.checked: Counter[Part] = Counter()
        self.damaged: Counter[Part] = Counter()
        self.notes: list[str] = []

    def add(self, part: Part, where: str, problem: str) -> None:
        self.damaged[part] += 1
        if self.damaged[part] <= _MOST_OF_A_PART:
            self.damage.append(Damage(part=part, where=where, problem=problem))

    @contextmanager
    def reading(self, part: Part, where: str) -> Iterator[None]:
        """Damage can leave a value of any type anywhere. It must end no more than this much of the check."""
        try:
            yield
        except DamageError as fault:
            self.add(part, where, f"It cannot be read: {fault.what}.")
        except (ValueError, LookupError, TypeError, AttributeError):
            self.add(part, where, "It cannot be read: what is stored is not in the form that casereplay writes.")
