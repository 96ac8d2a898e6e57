"""Reads through the escapes of JSON and of URLs, behind which a value would be missed."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_ESCAPE = re.compile(r'\\{1,8}(?:u(?P<unicode>[0-9a-fA-F]{4})|(?P<short>[nrt"/]))|%(?P<url>40|20|2[bB])')
_SURROGATES = range(0xD800, 0xE000)
_SHORT = {"n": "\n", "r": "\r", "t": "\t"}


class Unescaped(NamedTuple):
    """A text whose escapes have been decoded, with the source that it came from."""

    text: str
    source: str

    def changes_in_source(self, changes: Mapping[int, str]) -> dict[int, str]:
        """Translates changes to the decoded text into changes to its source.

        A character that the source has as a Unicode escape is written as one again. Other escapes are left alone.
        """
        source_changes = {}
        offset = 0
        escapes = _ESCAPE.finditer(self.source)
        escape = next(escapes, None)
        for position in sorted(changes):
            while escape and escape.start() < position + offset:
                offset += len(escape[0]) - 1
                escape = next(escapes, None)
            if not escape or escape.start() > position + offset:
                source_changes[position + offset] = changes[position]
            elif escape["unicode"]:
                opening = self.source[escape.start() : escape.start("unicode")]
                source_changes.update(dict.fromkeys(range(*escape.span()), ""))
                source_changes[escape.start()] = "".join(f"{opening}{ord(new):04x}" for new in changes[position])
        return source_changes


def unescaped(text: str) -> Unescaped:
    """Decodes the escapes in a text."""
    return Unescaped(_ESCAPE.sub(_decode_escape, text), text)


def apply_changes(text: str, changes: Mapping[int, str]) -> str:
    """Returns the text with new characters at these positions."""
    if not changes:
        return text
    return "".join(changes.get(position, letter) for position, letter in enumerate(text))


def _decode_escape(escape: re.Match[str]) -> str:
    if escape["short"]:
        return _SHORT.get(escape["short"], escape["short"])
    code = int(escape["unicode"] or escape["url"], 16)
    if code in _SURROGATES:
        return "\ufffd"
    return chr(code)
