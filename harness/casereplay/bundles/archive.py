"""The zip file. It comes from someone else, so it is read into memory under a cap, and its names are never paths."""

import io
import json
import lzma
import os
import re
import stat
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from casereplay.bundles.bundle import Bundle, canonical
from casereplay.bundles.errors import BundleError
from casereplay.model.base import Digest, Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted

MANIFEST = "manifest.json"
_BLOBS = "blobs/sha256/"
_BLOB = re.compile(_BLOBS + "[0-9a-f]{64}")
_FOLDERS = ("blobs/", _BLOBS)
"""Other tools add these when a bundle is zipped again."""
_ALWAYS_ALLOWED, _MOST_RATIO = 64_000_000, 200
_MOST_DEPTH = 100
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, ValueError, OSError, EOFError, OverflowError)
_REFUSED = "Nothing was unpacked. Ask its sender to make it again with `bundle create`."


def packed(bundle: Bundle) -> bytes:
    return zipped(members(bundle))


def members(bundle: Bundle) -> dict[str, bytes]:
    blobs = {member_name(name): data for name, data in sorted(bundle.blobs.items())}
    return blobs | {MANIFEST: canonical(bundle.document)}


def member_name(blob: Digest) -> str:
    return _BLOBS + blob.removeprefix("sha256:")


def zipped(files: Mapping[str, bytes]) -> bytes:
    """With no times or owners, so that the same members give the same file."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o600) << 16
            # What shrinks this far would be refused as a bomb.
            is_hollow = len(data) > 10_000 and len(zlib.compress(data)) * _MOST_RATIO < len(data)
            archive.writestr(entry, data, zipfile.ZIP_STORED if is_hollow else zipfile.ZIP_DEFLATED)
    return content.getvalue()


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "Give the path of a bundle.")
    SizeLimit.BUNDLE_SIZE.check(path.stat().st_size, str(path))
    return path.read_bytes()


def unpacked(content: bytes, file: str) -> Bundle:
    """As it is in the file. Nothing has been checked against a digest yet."""
    if not (content.startswith(b"PK") or b"PK".startswith(content) or zipfile.is_zipfile(io.BytesIO(content))):
        raise InputError(f"{file} is not a zip file, so it is no bundle.", "Give a file that `bundle create` wrote.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = _checked(archive.infolist(), len(content), file)
            files = {}
            for entry in entries:
                with archive.open(entry) as stream:  # read() with no size would inflate past the stated one
                    files[entry.filename] = stream.read(entry.file_size + 1)
    except (*_DAMAGE, NotImplementedError, RuntimeError):
        raise BundleError("DIGEST_FAILURE", f"{file} is cut short or damaged. Copy it again.") from None
    if MANIFEST not in files:
        raise BundleError("MISSING_INPUT", f"{file} holds no {MANIFEST}.")
    document = _document(files.pop(MANIFEST))
    return Bundle(document, {"sha256:" + name.removeprefix(_BLOBS): data for name, data in files.items()})


def _checked(entries: list[zipfile.ZipInfo], size: int, file: str) -> list[zipfile.ZipInfo]:
    for name, times in Counter(entry.filename for entry in entries).items():
        if times > 1:
            raise InputError(f"{file} holds {quoted(name)} {times} times.", _REFUSED)
    for entry in entries:
        name = entry.orig_filename
        if not (name in (MANIFEST, *_FOLDERS) or _BLOB.fullmatch(name)):
            raise InputError(f"{file} holds {quoted(name)}, which is neither the manifest nor a blob.", _REFUSED)
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise InputError(f"{file} holds {quoted(name)} as a link or a device.", _REFUSED)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise BundleError("UNSUPPORTED_SCHEMA", f"{name} has a password, or is neither stored nor deflated.")
    SizeLimit.BUNDLE_SIZE.check(total := sum(entry.file_size for entry in entries), f"{file}, unpacked,")
    if total > max(_ALWAYS_ALLOWED, size * _MOST_RATIO):
        raise InputError(f"{file} expands to more than {_MOST_RATIO} times its size.", _REFUSED)
    return [entry for entry in entries if entry.filename not in _FOLDERS]


def _document(text: bytes) -> dict[str, Json]:
    def once_each(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
        found = {}
        for key, value in pairs:
            if key in found:
                raise InputError(f"The bundle's manifest gives {quoted(key)} twice.", _REFUSED)
            found[key] = value
        return found

    try:
        document = json.loads(text, object_pairs_hook=once_each)
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise BundleError("DIGEST_FAILURE", f"{MANIFEST} is cut short, or is not JSON.") from None
    level = [document]
    for _ in range(_MOST_DEPTH):
        level = [c for v in level if isinstance(v, dict | list) for c in (v.values() if isinstance(v, dict) else v)]
    if level or not isinstance(document, dict):
        raise BundleError("UNSUPPORTED_SCHEMA", f"{MANIFEST} is not a JSON object of the usual depth.")
    return document


def refuse_to_replace(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a bundle never changes.", "Choose another name, or move that file.")
