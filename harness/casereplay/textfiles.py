"""Turns the bytes of a user's text file into text."""

from collections.abc import Callable

from casereplay.model.errors import InputError

Warn = Callable[[str], None]
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932"]
"""With more to choose from, chardet takes a few accented words for Baltic or Chinese ones."""


def decode_text(content: bytes, file: str, *, declared: str | None = None, warn: Warn | None = None) -> str:
    """Decodes a file as `declared`, or else in the encoding that chardet finds."""
    encoding = declared or _detected_encoding(content)
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = f"{file}, line {line}: this is not {encoding.upper()} text."
        fix = "Save the file as UTF-8. For an export, you can name its `encoding` beside `source`."
        raise InputError(problem, fix) from None
    if warn and not declared and encoding in _CODE_PAGES:
        warn(f"{file} is not UTF-8, and was read as {encoding}. Check its accents. If any is wrong, save it as UTF-8.")
    return text


def _detected_encoding(content: bytes) -> str:
    import chardet  # slow to import

    whole_file = len(content) + 1  # By default, chardet reads only the start.
    found = chardet.detect(content, max_bytes=whole_file, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False)
    return found["encoding"] or "utf-8"
