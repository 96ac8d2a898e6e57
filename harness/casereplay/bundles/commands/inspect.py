"""`bundle verify`, `show` and `unpack`: the commands that run none of a bundle."""

import os
from pathlib import Path
from typing import Literal

from casereplay.bundles.archive import read_file
from casereplay.bundles.bundle import Bundle, FileContent
from casereplay.bundles.errors import BundleError, FaultCode
from casereplay.bundles.manifest import REQUIREMENTS, UNPACKED, OracleCheck, Parent, SanitiserRecord, Subject
from casereplay.bundles.registry import Registry
from casereplay.bundles.rounds import described
from casereplay.bundles.verification import opened, ready
from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError

PathLike = str | os.PathLike[str]


class BundleListing(Frozen):
    """What went into a bundle."""

    digest: Digest
    fingerprint: Digest
    subject: Subject
    failure: tuple[OracleCheck, ...]
    described: str
    rounds: int
    hits: int
    least_hit_rate: float
    commit: str | None
    files: dict[str, str]
    """Each with what it is."""
    tables: dict[str, int]
    """How many rows of each the scenes hold."""
    stand_ins: dict[str, str]
    environment: tuple[str, ...]
    python: str | None
    needs: dict[str, str]
    image: str | None
    sanitiser: SanitiserRecord
    parent: Parent | None


class BundleVerification(Frozen):
    status: Literal["READY", "UNPACKED"] | FaultCode
    why: str = ""
    contents: BundleListing | None = None


def load(file: PathLike, registry: Registry, key: PathLike | None = None) -> Bundle:
    """`file` may be `@NAME`, for an alias. With its key, a bundle gives its encrypted original."""
    path, name = Path(file), os.fspath(file)
    alias = registry.latest(name[1:]) if name.startswith("@") and not path.exists() else None
    path = registry.file_of(alias.digest) if alias else path
    bundle = opened(read_file(path), str(path))
    if alias and alias.digest != bundle.digest:
        raise BundleError("DIGEST_FAILURE", f"{path} is not the bundle that {name} names.")
    if key is None:
        return bundle
    from casereplay.bundles.originals import OriginalKey, original_of  # cryptography is slow to import

    return original_of(bundle, OriginalKey.read(Path(key)))


def verify(file: PathLike, *, key: PathLike | None = None, registry: PathLike | None = None) -> BundleVerification:
    """Checks the form and every digest. It runs nothing, and unpacks nothing to disk."""
    contents = None
    try:
        contents = listing(bundle := load(file, Registry(registry), key))
        ready(bundle)
    except BundleError as fault:
        return BundleVerification(status=fault.code, why=fault.why, contents=contents)
    return BundleVerification(status="READY", contents=contents)


def unpack(
    file: PathLike, into: PathLike, *, key: PathLike | None = None, registry: PathLike | None = None
) -> BundleVerification:
    """Writes the code as it was when it failed, for a fix to start from. The answer key stays in the bundle."""
    folder = Path(into)
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is not an empty folder.", "Choose another.")
    try:
        contents = listing(bundle := load(file, Registry(registry), key))
    except BundleError as fault:
        return BundleVerification(status=fault.code, why=fault.why)
    needs = "".join(f"{name}=={version}\n" for name, version in contents.needs.items())
    own = {UNPACKED: FileContent(f"{bundle.digest}\n".encode()), REQUIREMENTS: FileContent(needs.encode())}
    manifest = bundle.manifest
    tree = bundle.code | bundle.tree(manifest.code.fixtures) | own
    taken = {name.partition("/")[0] for name in tree}
    locks = {
        name: one for name, one in bundle.tree(manifest.runtime.locks).items() if "/" not in name and name not in taken
    }
    for name, content in (locks | tree).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.data)
        (folder / name).chmod(content.mode & 0o755 | 0o600)
    return BundleVerification(status="UNPACKED", contents=contents)


def listing(bundle: Bundle) -> BundleListing:
    manifest, code, runtime = bundle.manifest, bundle.manifest.code, bundle.manifest.runtime
    added = "added" if code.base.commit else "code"
    changes = {
        p: "deleted" if not new else "changed" if p in code.base.files else added
        for p, new in code.changes.files.items()
    }
    files = dict.fromkeys(code.base.files, "as committed") | changes
    others = {"fixture": code.fixtures, "tool": manifest.stand_ins.tool_code, "rule": manifest.oracle.rule_code}
    for what, paths in (others | {"lock file": runtime.locks}).items():
        files |= {path: ", ".join(filter(None, [files.get(path), what])) for path in paths}
    tables: dict[str, int] = {}
    for name, table in (one for s in (bundle.stage.settings if bundle.agent else ()) for one in s.tables.items()):
        tables[name] = tables.get(name, 0) + len(table.rows)
    return BundleListing(
        digest=bundle.digest,
        fingerprint=bundle.fingerprint,
        subject=manifest.subject,
        described=described(manifest.oracle.failure),
        **{name: getattr(manifest.oracle, name) for name in ("failure", "rounds", "hits", "least_hit_rate")},
        commit=code.base.commit,
        files=dict(sorted(files.items())),
        tables=tables,
        stand_ins={one.variable: one.kind for one in manifest.stand_ins.services},
        environment=tuple(manifest.surroundings.environment),
        python=runtime.python,
        needs={name: runtime.packages[name] for name in runtime.needs if name in runtime.packages},
        image=runtime.image,
        sanitiser=manifest.sanitiser,
        parent=manifest.parent,
    )
