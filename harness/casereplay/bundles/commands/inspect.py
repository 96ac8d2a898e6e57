"""The commands that run none of a bundle's code: `bundle verify` and `bundle unpack`."""

import os
from pathlib import Path
from typing import Literal

from casereplay.bundles.archive import read_bundle_file
from casereplay.bundles.bundle import Bundle, FileContent, Tree
from casereplay.bundles.errors import BundleError, ErrorCode
from casereplay.bundles.manifest import (
    REQUIREMENTS_FILE,
    UNPACKED_MARKER,
    Manifest,
    OracleCheck,
    Parent,
    SanitiserRecord,
    Subject,
)
from casereplay.bundles.registry import Registry
from casereplay.bundles.rounds import describe_checks
from casereplay.bundles.verification import check_replayable, open_bundle
from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError

PathLike = str | os.PathLike[str]
AS_COMMITTED = "as committed"
"""The role of a file that is unchanged since the base commit and has no other use."""
_ONLY_OWNER_WRITES = 0o755
_OWNER_READS_AND_WRITES = 0o600


class BundleListing(Frozen):
    """A summary of what went into a bundle."""

    digest: Digest
    fingerprint: Digest
    subject: Subject
    failure: tuple[OracleCheck, ...]
    described: str
    """The failure, in words."""
    rounds: int
    hits: int
    least_hit_rate: float
    commit: str | None
    files: dict[str, str]
    """The roles of each file, such as "changed" or "fixture"."""
    tables: dict[str, int]
    """The number of rows of each table, in all the scenes together."""
    stand_ins: dict[str, str]
    environment: tuple[str, ...]
    python: str | None
    needs: dict[str, str]
    image: str | None
    sanitiser: SanitiserRecord
    parent: Parent | None


class BundleVerification(Frozen):
    """The result of `bundle verify` or `bundle unpack`."""

    status: Literal["READY", "UNPACKED"] | ErrorCode
    why: str = ""
    contents: BundleListing | None = None


def verify(file: PathLike, *, key: PathLike | None = None, registry: PathLike | None = None) -> BundleVerification:
    """Checks a bundle's format and every digest. It runs nothing, and unpacks nothing to disk."""
    contents = None
    try:
        bundle = load_bundle(file, Registry(registry), key)
        contents = list_contents(bundle)
        check_replayable(bundle)
    except BundleError as error:
        return BundleVerification(status=error.code, why=error.why, contents=contents)
    return BundleVerification(status="READY", contents=contents)


def unpack(
    file: PathLike, into: PathLike, *, key: PathLike | None = None, registry: PathLike | None = None
) -> BundleVerification:
    """Writes out the code as it was when it failed, for a fix to start from. The answer key stays in the bundle."""
    folder = Path(into)
    if os.path.lexists(folder):
        require_empty_folder(folder)
    try:
        bundle = load_bundle(file, Registry(registry), key)
    except BundleError as error:
        return BundleVerification(status=error.code, why=error.why)
    contents = list_contents(bundle)
    for name, content in _list_files_to_unpack(bundle, contents.needs).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.data)
        path.chmod((content.mode & _ONLY_OWNER_WRITES) | _OWNER_READS_AND_WRITES)
    return BundleVerification(status="UNPACKED", contents=contents)


def require_empty_folder(folder: Path) -> None:
    if not folder.is_dir() or any(folder.iterdir()):
        raise InputError(f"{folder} exists, and is not an empty folder.", "Choose another folder.")


def _list_files_to_unpack(bundle: Bundle, needed_packages: dict[str, str]) -> Tree:
    requirements = "".join(f"{name}=={version}\n" for name, version in needed_packages.items())
    tree = bundle.code | bundle.fixtures
    tree[UNPACKED_MARKER] = FileContent(f"{bundle.digest}\n".encode())
    tree[REQUIREMENTS_FILE] = FileContent(requirements.encode())
    top_level_names = {name.partition("/")[0] for name in tree}
    for name, content in bundle.tree(bundle.manifest.runtime.locks).items():
        if "/" not in name and name not in top_level_names:
            tree[name] = content
    return tree


def load_bundle(file: PathLike, registry: Registry, key: PathLike | None = None) -> Bundle:
    """Opens a bundle's file, or the alias `@NAME`. With a key, it returns the bundle's encrypted original."""
    path = Path(file)
    name = os.fspath(file)
    alias = None
    if name.startswith("@") and not path.exists():
        alias = registry.latest(name.removeprefix("@"))
        path = registry.file_of(alias.digest)
    bundle = open_bundle(read_bundle_file(path), str(path))
    if alias and alias.digest != bundle.digest:
        raise BundleError("DIGEST_FAILURE", f"{path} is not the bundle that {name} names.")
    if key is None:
        return bundle
    from casereplay.bundles.originals import OriginalKey, decrypt_original  # cryptography is slow to import.

    return decrypt_original(bundle, OriginalKey.read(Path(key)))


def load_replayable(file: PathLike, registry: Registry, key: PathLike | None = None) -> Bundle:
    """Opens a bundle as `load_bundle` does, and checks that a replay could show its failure."""
    bundle = load_bundle(file, registry, key)
    check_replayable(bundle)
    return bundle


def list_contents(bundle: Bundle) -> BundleListing:
    manifest = bundle.manifest
    oracle = manifest.oracle
    runtime = manifest.runtime
    return BundleListing(
        digest=bundle.digest,
        fingerprint=bundle.fingerprint,
        subject=manifest.subject,
        failure=oracle.failure,
        described=describe_checks(oracle.failure),
        rounds=oracle.rounds,
        hits=oracle.hits,
        least_hit_rate=oracle.least_hit_rate,
        commit=manifest.code.base.commit,
        files=_describe_files(manifest),
        tables=_count_rows(bundle),
        stand_ins={service.variable: service.kind for service in manifest.stand_ins.services},
        environment=tuple(manifest.surroundings.environment),
        python=runtime.python,
        needs={name: runtime.packages[name] for name in runtime.needs if name in runtime.packages},
        image=runtime.image,
        sanitiser=manifest.sanitiser,
        parent=manifest.parent,
    )


def _describe_files(manifest: Manifest) -> dict[str, str]:
    code = manifest.code
    roles = {path: [AS_COMMITTED] for path in code.base.files}
    for path, file in code.changes.files.items():
        if file is None:
            roles[path] = ["deleted"]
        elif path in code.base.files:
            roles[path] = ["changed"]
        elif code.base.commit:
            roles[path] = ["added"]
        else:
            roles[path] = ["code"]
    other_files = {
        "fixture": code.fixtures,
        "tool": manifest.stand_ins.tool_code,
        "rule": manifest.oracle.rule_code,
        "lock file": manifest.runtime.locks,
    }
    for role, paths in other_files.items():
        for path in paths:
            roles.setdefault(path, []).append(role)
    return {path: ", ".join(roles[path]) for path in sorted(roles)}


def _count_rows(bundle: Bundle) -> dict[str, int]:
    row_counts: dict[str, int] = {}
    if bundle.agent:
        for inline_scene in bundle.agent_inputs.settings:
            for name, table in inline_scene.tables.items():
                row_counts[name] = row_counts.get(name, 0) + len(table.rows)
    return row_counts
