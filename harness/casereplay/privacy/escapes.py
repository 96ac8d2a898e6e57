"""Reads through the escapes of JSON and of URLs, behind which a value would be missed."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_ESCAPE = re.compile(r'\\{1,8}(?:u([0-9a-fA-F]{4})|([nrt"/]))|%(40|20|2[bB])')
_SHORT = {"n": "\n", "r": "\r", "t": "\t"}


class Unescaped(NamedTuple):
    text: str
    source: str

    def changes(self, letters: Mapping[int, str]) -> dict[int, str]:
        """Changes to the characters of the text, as changes to those of its source."""
        found = {}
        ahead = 0
        escapes = _ESCAPE.finditer(self.source)
        escape = next(escapes, None)
        for at in sorted(letters):
            while escape and escape.start() < at + ahead:
                ahead += len(escape[0]) - 1
                escape = next(escapes, None)
            if not escape or escape.start() > at + ahead:
                found[at + ahead] = letters[at]
            elif escape[1]:
                opening = self.source[escape.start() : escape.start(1)]
                found.update(dict.fromkeys(range(*escape.span()), ""))
                found[escape.start()] = "".join(f"{opening}{ord(letter):04x}" for letter in letters[at])
        return found


def unescaped(text: str) -> Unescaped:
    return Unescaped(_ESCAPE.sub(_character, text), text)


def with_letters(text: str, letters: Mapping[int, str]) -> str:
    """Returns the text with new characters at these positions."""
    if not letters:
        return text
    return "".join(letters.get(position, letter) for position, letter in enumerate(text))


def _character(escape: re.Match[str]) -> str:
    if escape[2]:
        return _SHORT.get(escape[2], escape[2])
    code = int(escape[1] or escape[3], 16)
    return "\ufffd" if 0xD800 <= code < 0xE000 else chr(code)
