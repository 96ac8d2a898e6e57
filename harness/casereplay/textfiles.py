"""Turns the bytes of a user's text file into text."""

from collections.abc import Callable

from casereplay.model.errors import InputError

Warn = Callable[[str], None]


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
    if warn and not declared and not encoding.startswith(("ascii", "utf-")):
        fix = "If any is wrong, save it as UTF-8, or name an export's `encoding` beside `source`."
        warn(f"{file} is not UTF-8, and was read as {encoding}. Check its accents. {fix}")
    return text


def _detected_encoding(content: bytes) -> str:
    import chardet  # slow to import

    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,  # By default, chardet reads only the start.
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,  # not DOS, old Macs or EBCDIC
        exclude_encodings=["big5hkscs"],  # German words pass for it.
        compat_names=False,
    )
    return found["encoding"] or "utf-8"
