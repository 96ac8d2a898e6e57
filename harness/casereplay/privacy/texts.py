"""Redaction of plain text, which may hold JSON."""

from collections import Counter
from collections.abc import Collection, Sequence

from casereplay.privacy.finder import Finder
from casereplay.privacy.replacer import Replacer


def redacted_texts(
    texts: Sequence[str], key: bytes, *, regions: Sequence[str] = (), values: Collection[str] = ()
) -> tuple[list[str], dict[str, int]]:
    """The texts, and how many different values of each kind they had. One found in any is replaced in all.

    `values` are more to replace. JSON stays JSON, laid out as it was.
    """
    finder = Finder(regions)
    finder.read(list(texts))
    kinds: dict[str, str] = {value: kind for found in finder.found().values() for value, kind in found.items()}
    named = [value for value in values if value not in kinds]
    replacer = Replacer([*kinds, *named], texts, key, named)
    kinds |= {value: "named values" for value in named if any(value in text for text in texts)}
    return [replacer.text(text) for text in texts], dict(sorted(Counter(kinds.values()).items()))


def redacted_text(
    text: str, key: bytes, *, regions: Sequence[str] = (), values: Collection[str] = ()
) -> tuple[str, dict[str, int]]:
    (new,), counts = redacted_texts([text], key, regions=regions, values=values)
    return new, counts
