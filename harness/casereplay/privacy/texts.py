"""Redacts plain text, which may hold JSON."""

from collections import Counter
from collections.abc import Collection, Sequence

from casereplay.privacy.finder import Finder
from casereplay.privacy.replacer import Replacer


def redact_texts(
    texts: Sequence[str], key: bytes, *, regions: Sequence[str] = (), values: Collection[str] = ()
) -> tuple[list[str], dict[str, int]]:
    """Returns the redacted texts, and how many different values of each kind they had.

    A value that is found in any text is replaced in all, and so is each of `values`. JSON keeps its layout.
    """
    finder = Finder(regions)
    finder.read(list(texts))
    kind_by_value: dict[str, str] = {}
    for field_values in finder.found().values():
        kind_by_value.update(field_values)
    named_values = [value for value in values if value not in kind_by_value]
    replacer = Replacer([*kind_by_value, *named_values], texts, key, named_values)
    for value in named_values:
        if any(value in text for text in texts):
            kind_by_value[value] = "named values"
    counts = Counter(kind_by_value.values())
    return [replacer.text(text) for text in texts], dict(sorted(counts.items()))
