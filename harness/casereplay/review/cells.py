"""Puts any text in a spreadsheet cell so that it stays that text, and the file still opens."""

import re

from casereplay.model.words import visible

_MOST = 32_767  # Excel's limit, in UTF-16 units
_CUT = "\n[Cut here. The report has the whole text.]"
_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def cell_text(text: str) -> str:
    text = visible(text.replace("\r\n", "\n").replace("\r", "\n"))
    text = _ESCAPE.sub("_x005F_", text)  # a spreadsheet would show _x0041_ as A
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _MOST:
        return text
    return units[: 2 * (_MOST - len(_CUT))].decode("utf-16-le", "ignore") + _CUT


def looks_like_a_formula(text: str) -> bool:
    return text.startswith(("=", "+", "-", "@"))
