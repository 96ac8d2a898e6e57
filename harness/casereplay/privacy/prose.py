"""Finds names, addresses and birth dates in free text with Presidio, which the extra `privacy` installs."""

from collections.abc import Collection, Sequence
from importlib.util import find_spec

from casereplay.model.errors import missing_extra

KINDS = ("names", "addresses", "birth_dates")
_PACKAGES = ("presidio_analyzer", "huggingface_hub", "safetensors")


def is_installed() -> bool:
    """Says whether the extra is installed, without importing it."""
    return all(find_spec(package) for package in _PACKAGES)


def require(what: str) -> None:
    """Refuses to go on without the extra. `what` is the subject of the message, such as "Finding names in text"."""
    if not is_installed():
        raise missing_extra(what, "privacy")


def find_in_prose(texts: Sequence[str], kinds: Collection[str]) -> list[list[tuple[str, int, int]]]:
    """Returns the kind, start and end of each value in each text. The values are in order and do not overlap.

    What is found in a text depends on that text alone. Kinds that are not in `KINDS` are ignored.
    """
    wanted = [kind for kind in KINDS if kind in kinds]
    if not wanted or not texts:
        return [[] for _ in texts]
    require("Finding names, addresses and birth dates in free text")
    from casereplay.privacy.prose_analyzer import analyze

    distinct = list(dict.fromkeys(texts))
    spans_by_text = dict(zip(distinct, analyze(distinct, wanted), strict=True))
    return [list(spans_by_text[text]) for text in texts]
