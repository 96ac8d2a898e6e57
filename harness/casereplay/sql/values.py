"""The values that go into SQL and come out of it.

The type aliases match those of `casereplay.model`, which this package cannot import because it needs pydantic.
"""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

Scalar: TypeAlias = str | bool | int | float | None
Row: TypeAlias = dict[str, Scalar]
Json: TypeAlias = Any
ColumnTypes: TypeAlias = Mapping[str, str]
"""The name and the type of each column of a table, in order."""

DATE_LENGTH = len("2025-01-31")


def to_json_value(value: Scalar | bytes) -> Scalar:
    """Returns a value from SQLite in a form that JSON can hold. A blob becomes hexadecimal text."""
    if isinstance(value, bytes):
        return value.hex()
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return None
    # A float holds 15 digits exactly. Any further digits are rounding noise, as in 0.1 + 0.2.
    return float(f"{value:.15g}")
