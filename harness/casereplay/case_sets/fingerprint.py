"""Tells whether a build would read anything new."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from casereplay.model.base import Digest, digest, digest_of
from casereplay.model.limits import SizeLimit
from casereplay.model.run import BuildInputs, Census
from casereplay.study.load import StudyFile, source_files
from casereplay.study.protect_key import keyed_digest, read_key
from casereplay.study.protected_sql import scene_queries
from casereplay.study.sources import Query


def build_inputs(study: StudyFile) -> BuildInputs:
    """Covers the content of the exports, but not of documents, and how they are read."""
    files = export_digests(study)
    return BuildInputs(
        reader=digest_of(_own_code()),
        settings=_settings_fingerprint(study),
        exports=exports_digest(study, files),
        files={name: content for name, content in files.items() if content},
        reading=reading_digest(study),
    )


def export_digests(study: StudyFile) -> dict[str, Digest | None]:
    """Gives the digest of each file that the study's sources name, or None for one that cannot be read."""
    return {name: file_digest(study.folder / name) for name in sorted(_exports(study))}


def exports_digest(study: StudyFile, files: Mapping[str, Digest | None]) -> Digest:
    """It is empty if a source is a database, since only a query would show whether that has changed."""
    has_database = any(isinstance(part.source, Query) for part in study.settings.sources())
    return "" if has_database else digest_of(files)


def missing_exports(study: StudyFile) -> list[str]:
    """Gives the sources that name no existing file."""
    return sorted(name for name in _exports(study) if not os.path.lexists(study.folder / name))


def reading_digest(study: StudyFile) -> Digest:
    """Covers the settings that turn exports into cases. It needs neither the exports nor the key of `protect`."""
    settings = study.settings
    sources = [part.canonical() for part in settings.sources()]
    return digest_of([settings.timezone, list(settings.tables), sources, settings.protect.canonical()])


def _settings_fingerprint(study: StudyFile) -> Digest:
    settings = study.settings
    shape = [settings.timezone, list(settings.tables), [part.canonical() for part in settings.sources()]]
    if settings.protect.is_on:  # a build checks the SQL against what is protected, so that counts too
        protection = [settings.protect.canonical(), *(sql for _, sql in scene_queries(study))]
        shape.append(keyed_digest(read_key(study), digest_of(protection)))
    # A limit is tested as the exports are read, so whether it holds must not depend on what was built before.
    limits = [cap.most for cap in (SizeLimit.CELL, SizeLimit.COLUMNS, SizeLimit.DOCUMENT, SizeLimit.SCENE_ROWS)]
    return digest_of([shape, limits])


def last_writes(study: StudyFile) -> dict[str, tuple[int, ...]]:
    """If these move during a build, it may not have read the bytes that its fingerprint covers."""
    found: dict[str, tuple[int, ...]] = {}
    for name in _exports(study):
        with suppress(OSError, ValueError):
            stat = (study.folder / name).stat()
            found[name] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    return found


def _exports(study: StudyFile) -> set[str]:
    patterns = (part.source for part in study.settings.sources() if isinstance(part.source, str))
    return {name for pattern in patterns for name in source_files(study.folder, pattern)}


def same_documents(census: Census, study: StudyFile) -> bool:
    return all(file_digest(study.folder / name) == content for name, content in census.documents.items())


def file_digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None  # reading it says what is wrong


@cache
def _own_code() -> list[str]:
    """An upgrade may read the same exports better, so it must not be served the older build."""
    source = b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [digest(source), version("polars"), version("tzdata")]
