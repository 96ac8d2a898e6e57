"""Finds the layouts in which a column of digits, or of months, could be dates."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from casereplay.drafting.choices import Candidate

_LAYOUTS = {
    r"\d{6}": ["%y%m%d", "%d%m%y", "%m%d%y"],
    r"\d{8}": ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    r"\d{6} \d\d:\d\d:\d\d": ["%y%m%d %H:%M:%S", "%d%m%y %H:%M:%S", "%m%d%y %H:%M:%S"],
    r"\d{12}": ["%Y%m%d%H%M"],
    r"\d{14}": ["%Y%m%d%H%M%S"],
    r"\d{9,10}": ["epoch_s"],
    r"\d{12,13}": ["epoch_ms"],
    r"\d{15,16}": ["epoch_us"],
    r"[A-Za-z]{3}-\d{4}": ["%b-%Y"],
    r"[A-Za-z]{3}-\d\d": ["%b-%y"],
    r"\d{4}-\d\d": ["%Y-%m"],
}
"""For each look that a text can have, these are the layouts to try."""
_TICKS_IN_A_SECOND = {"epoch_s": 1, "epoch_ms": 1_000, "epoch_us": 1_000_000}
_PLAUSIBLE_YEARS = range(1900, 2100)


def possible_layouts(texts: Sequence[str]) -> list[Candidate[str]]:
    """Returns the layouts that read every text. A wrong layout scatters the dates, so a narrow span scores best."""
    spans = {}
    for look, layouts in _LAYOUTS.items():
        if not all(re.fullmatch(look, text) for text in texts):
            continue
        for layout in layouts:
            try:
                times = [_read(text, layout) for text in texts]
            except ValueError:
                continue
            if times and all(time.year in _PLAUSIBLE_YEARS for time in times):
                spans[layout] = (min(times), max(times))

    days = {layout: (last - first).days + 1 for layout, (first, last) in spans.items()}
    candidates = []
    for layout, (first, last) in spans.items():
        candidate = Candidate(layout, layout)
        narrowness = min(days.values()) / days[layout]
        candidate.add(1.5 * narrowness, f"it reads every value, from {first:%Y-%m-%d} to {last:%Y-%m-%d}")
        candidates.append(candidate)
    return candidates


def _read(text: str, layout: str) -> datetime:
    if layout in _TICKS_IN_A_SECOND:
        return datetime.fromtimestamp(int(text) / _TICKS_IN_A_SECOND[layout], UTC)
    return datetime.strptime(text, layout).replace(tzinfo=UTC)
