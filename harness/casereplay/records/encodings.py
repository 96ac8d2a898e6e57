"""Works out a text file's encoding."""

import codecs
import re
from collections.abc import Callable

from casereplay.model.errors import InputError

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp932", "gbk"]
_UNWESTERN = re.compile("[^\x00-\x7f]{4}|[a-z][¹³¥£¾¼¿½±ºª][a-z]|[\ufffd]")
"""What text in another code page looks like when it is read as Windows-1252."""


def as_utf8(data: bytes, file: str, declared: str | None, warn: Callable[[str], None]) -> bytes:
    encoding = next((name for mark, name in _BOMS.items() if data.startswith(mark)), declared)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if encoding is None and data.isascii():
        return data
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except UnicodeDecodeError as fault:
        line = data[: fault.start].count(b"\n") + 1
    if encoding is None and (page := _code_page(data)):
        warn(f"{file} is not UTF-8, and was read as {page}. Check its accents, or set `encoding` beside `source`.")
        return data.decode(page).encode()
    mend = "Save the file as UTF-8, or name its `encoding` beside `source`."
    raise InputError(f"{file}, line {line}: this is not {encoding or 'UTF-8'} text.", mend)


def _code_page(data: bytes) -> str | None:
    # A file that is UTF-8 but for a stray byte would be garbled throughout if it were read as anything else.
    lenient = data.decode("utf-8", "replace")
    if len(re.findall("[^\x00-\x7f\ufffd]", lenient)) >= lenient.count("\ufffd"):
        return None
    # On a few accents, statistics are worse than the commonest answer.
    if not _UNWESTERN.search(data.decode("cp1252", "replace")):
        return "cp1252"
    from charset_normalizer import from_bytes

    words = b" ".join(re.findall(rb"[^,;\t\n]*[\x80-\xff][^,;\t\n]*", data[: 1 << 22]))
    for match in from_bytes(words, cp_isolation=_CODE_PAGES):
        if "\ufffd" not in data.decode(match.encoding, "replace"):
            return match.encoding
    return None
