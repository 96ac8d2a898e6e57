"""Turns the bytes of a user's text file into text."""

import json
import re
from collections.abc import Callable

from casereplay.model.errors import InputError

Warn = Callable[[str], None]
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp932", "gb18030"]
_WORD = re.compile(rb"[\x40-\xff]{3,}")


def decode_text(content: bytes, file: str, *, declared: str | None = None, warn: Warn | None = None) -> str:
    """Decodes a file by its byte-order mark, or else as `declared`, or else as Unicode or a Windows code page."""
    encoding: str = json.detect_encoding(content)  # This reads the mark, and recognises UTF-16 that has none.
    if declared and encoding not in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = declared
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1

    if declared or encoding != "utf-8" or _is_damaged_utf8(content):
        problem = f"{file}, line {line}: this is not {encoding.upper().removesuffix('-SIG')} text."
        raise InputError(problem, "Save the file as UTF-8. For an export, you can name its `encoding` beside `source`.")
    code_page = _likeliest_code_page(content)
    if warn:
        warn(f"{file} is not UTF-8, and was read as {code_page}. Check its accents. If any is wrong, save it as UTF-8.")
    return decode_text(content, file, declared=code_page)


def _is_damaged_utf8(content: bytes) -> bool:
    """A file that is UTF-8 but for a stray byte would be garbled throughout if it were read as a code page."""
    text = content.decode("utf-8", "replace")
    return len(re.findall("[^\x00-\x7f\ufffd]", text)) >= text.count("\ufffd")


def _likeliest_code_page(content: bytes) -> str:
    import chardet  # It is slow to load, and few files need it.

    # chardet weighs only the start of its input, where an export may have nothing but ids and dates.
    words = b" ".join(word for word in dict.fromkeys(_WORD.findall(content)) if not word.isascii())
    guess = chardet.detect(
        words,
        max_bytes=len(words) + 1,
        include_encodings=_CODE_PAGES,
        empty_input_encoding="cp1252",
        compat_names=False,
    )
    code_page = guess["encoding"] or "cp1252"
    # If the words read the same in the commonest code page, then its signs, such as the pound, are the likelier.
    return "cp1252" if words.decode(code_page, "replace") == words.decode("cp1252", "replace") else code_page
