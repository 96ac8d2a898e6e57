"""The one error that users see, and the places that it points to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from casereplay.model.words import listed, quoted


class InputError(Exception):
    """Bad input or set-up. The message gives the place, the value and the mend."""

    def __init__(self, problem: str, mend: str = "") -> None:
        super().__init__(f"{problem}\n{mend}".strip())


class SourceGoneError(InputError):
    """An export, a document, a source database or the key of `protect` cannot be reached."""


class OutageError(Exception):
    """The sandbox or a provider has failed. It is never the agent's fault, and it stops the run."""


MOST_FAULTS = 10


def several(faults: Sequence[str], mend: str, total: int | None = None) -> InputError:
    """All the faults of one kind at once, up to a cap."""
    more = (total or len(faults)) - min(len(faults), MOST_FAULTS)
    return InputError("\n".join([*faults[:MOST_FAULTS], *[f"And {more:,} more like these."] * bool(more)]), mend)


def missing_extra(doing: str, extra: str) -> InputError:
    return InputError(f"{doing} needs a package that is not installed.", f'Run `pip install "casereplay[{extra}]"`.')


@dataclass(frozen=True)
class Place:
    """A key in a YAML file. `place / "tables" / "loans"` goes deeper."""

    file: str
    path: tuple[str, ...] = ()
    lines: Mapping[tuple[str, ...], int] = field(default_factory=dict, repr=False)

    def __truediv__(self, key: str | int) -> "Place":
        return replace(self, path=(*self.path, str(key)))

    def __str__(self) -> str:
        path = self.path
        while path and path not in self.lines:
            path = path[:-1]
        keys = ".".join(key for key in self.path if not key.isdigit())
        return self.file + (f", line {self.lines[path]}" if path else "") + (f" ({keys})" if keys else "")

    def error(self, problem: str, mend: str = "") -> InputError:
        return InputError(f"{self}: {problem}", mend)


def nearest(given: str, valid: Iterable[str]) -> str:
    """A mend for a name that matches nothing."""
    names = {name.casefold(): name for name in valid}
    if close := get_close_matches(given.casefold(), names, n=1):
        return f"Did you mean {quoted(names[close[0]])}?"
    return f"Choose from {listed(names.values(), most=20)}." if names else "There are none to choose from."
