"""Reads and writes a bundle's zip file.

The file may come from a stranger. So it is read into memory under a size limit, and the names in it are never used
as paths.
"""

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

from casereplay.bundles.bundle import Bundle, canonical_json
from casereplay.bundles.errors import BundleError
from casereplay.bundles.manifest import ASK_FOR_A_NEW_BUNDLE
from casereplay.model.base import Digest, Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted
from casereplay.system.output_files import PRIVATE

MANIFEST = "manifest.json"
_BLOB_FOLDER = "blobs/sha256/"
_BLOB_NAME = re.compile(_BLOB_FOLDER + "[0-9a-f]{64}")
_FOLDER_ENTRIES = ("blobs/", _BLOB_FOLDER)
"""Other tools add these entries when a bundle is zipped again."""
_ALWAYS_ALLOWED_BYTES = 64_000_000
_MAX_COMPRESSION_RATIO = 200
_SMALL_FILE_BYTES = 10_000
_MAX_JSON_DEPTH = 100
_UNIX = 3
_ENCRYPTED_FLAG = 1
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    ValueError,
    OSError,
    EOFError,
    OverflowError,
    RuntimeError,
)


def zip_bundle(bundle: Bundle) -> bytes:
    return zip_files(archive_members(bundle))


def archive_members(bundle: Bundle) -> dict[str, bytes]:
    """Returns the content of each file in the bundle's zip, by name."""
    members = {member_name(blob): data for blob, data in sorted(bundle.blobs.items())}
    members[MANIFEST] = canonical_json(bundle.document)
    return members


def member_name(blob: Digest) -> str:
    return _BLOB_FOLDER + blob.removeprefix("sha256:")


def zip_files(files: Mapping[str, bytes]) -> bytes:
    """Returns a zip with no times or owners in it, so that the same files always give the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = _UNIX
            entry.external_attr = (stat.S_IFREG | PRIVATE) << 16
            archive.writestr(entry, data, _choose_compression(data))
    return content.getvalue()


def _choose_compression(data: bytes) -> int:
    """Leaves data uncompressed if it would shrink so far that a reader would refuse it as a zip bomb."""
    if len(data) > _SMALL_FILE_BYTES and len(zlib.compress(data)) * _MAX_COMPRESSION_RATIO < len(data):
        return zipfile.ZIP_STORED
    return zipfile.ZIP_DEFLATED


def read_bundle_file(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no file {path}.", "Give the path of a bundle.")
    SizeLimit.BUNDLE_SIZE.check(path.stat().st_size, str(path))
    return path.read_bytes()


def unzip_bundle(content: bytes, file: str) -> Bundle:
    """Returns the bundle as it is in the file. It checks no digest; `verification.open_bundle` does that."""
    is_cut_in_signature = b"PK".startswith(content)
    if not (content.startswith(b"PK") or is_cut_in_signature or zipfile.is_zipfile(io.BytesIO(content))):
        problem = f"{file} is not a zip file, so it is not a bundle."
        raise InputError(problem, "Give a file that `bundle create` wrote.")
    try:
        members = _read_members(content, file)
    except _DAMAGE_ERRORS:
        raise BundleError("DIGEST_FAILURE", f"{file} is cut short or damaged. Copy it again.") from None
    if MANIFEST not in members:
        raise BundleError("MISSING_INPUT", f"{file} holds no {MANIFEST}.")
    document = _parse_manifest(members.pop(MANIFEST))
    blobs = {"sha256:" + name.removeprefix(_BLOB_FOLDER): data for name, data in members.items()}
    return Bundle(document, blobs)


def _read_members(content: bytes, file: str) -> dict[str, bytes]:
    members = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        _check_entries(entries, file)
        _check_unpacked_size(entries, len(content), file)
        for entry in entries:
            if entry.filename in _FOLDER_ENTRIES:
                continue
            with archive.open(entry) as stream:
                # Without a size, read() would inflate past the size that the entry states.
                members[entry.filename] = stream.read(entry.file_size + 1)
    return members


def _check_entries(entries: list[zipfile.ZipInfo], file: str) -> None:
    for name, times in Counter(entry.filename for entry in entries).items():
        if times > 1:
            raise InputError(f"{file} holds {quoted(name)} {times} times.", ASK_FOR_A_NEW_BUNDLE)
    for entry in entries:
        name = entry.orig_filename
        if name not in (MANIFEST, *_FOLDER_ENTRIES) and not _BLOB_NAME.fullmatch(name):
            problem = f"{file} holds {quoted(name)}, which is neither the manifest nor a blob."
            raise InputError(problem, ASK_FOR_A_NEW_BUNDLE)
        file_type = stat.S_IFMT(entry.external_attr >> 16)
        if file_type not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise InputError(f"{file} holds {quoted(name)} as a link or a device.", ASK_FOR_A_NEW_BUNDLE)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & _ENCRYPTED_FLAG:
            raise BundleError("UNSUPPORTED_SCHEMA", f"{name} has a password, or is neither stored nor deflated.")


def _check_unpacked_size(entries: list[zipfile.ZipInfo], zip_size: int, file: str) -> None:
    unpacked_size = sum(entry.file_size for entry in entries)
    SizeLimit.BUNDLE_SIZE.check(unpacked_size, f"{file}, unpacked,")
    if unpacked_size > max(_ALWAYS_ALLOWED_BYTES, zip_size * _MAX_COMPRESSION_RATIO):
        raise InputError(f"{file} expands to more than {_MAX_COMPRESSION_RATIO} times its size.", ASK_FOR_A_NEW_BUNDLE)


def _parse_manifest(text: bytes) -> dict[str, Json]:
    try:
        document = json.loads(text, object_pairs_hook=_refuse_repeated_keys)
        # This fails on NaN and on lone surrogates, which Python reads but which are not JSON.
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise BundleError("DIGEST_FAILURE", f"{MANIFEST} is cut short, or is not JSON.") from None
    if not isinstance(document, dict) or _is_too_deep(document):
        raise BundleError("UNSUPPORTED_SCHEMA", f"{MANIFEST} is not a JSON object, or is nested too deeply.")
    return document


def _refuse_repeated_keys(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    fields = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"The bundle's manifest gives {quoted(key)} twice.", ASK_FOR_A_NEW_BUNDLE)
        fields[key] = value
    return fields


def _is_too_deep(document: Json) -> bool:
    level = [document]
    for _ in range(_MAX_JSON_DEPTH):
        children: list[Json] = []
        for value in level:
            if isinstance(value, dict):
                children.extend(value.values())
            elif isinstance(value, list):
                children.extend(value)
        level = children
    return bool(level)


def refuse_to_replace(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(
            f"{path} exists, and a bundle is never overwritten.", "Choose another name, or move that file."
        )
