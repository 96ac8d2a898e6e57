"""Expands `${VARIABLE}` in the settings of a study."""

import os
import re
from collections.abc import Callable

from casereplay.model.agent import VARIABLE


def variable_names(text: str) -> list[str]:
    """Returns the name in each `${VARIABLE}` of the text."""
    return VARIABLE.findall(text)


def expand_variables(text: str, *, default: str | None = None, convert: Callable[[str, str], str] | None = None) -> str:
    """Replaces each `${VARIABLE}` with its value in the environment. A value is never expanded again.

    A variable that is not set becomes `default`, or stays as it is written if there is no default. `convert` is given
    each value and the text that comes before it, and returns what to insert, such as the value escaped for a URL.
    """

    def replace(match: re.Match[str]) -> str:
        value = os.environ.get(match[1], default)
        if value is None:
            return match[0]
        if convert is None:
            return value
        return convert(value, text[: match.start()])

    return VARIABLE.sub(replace, text)
