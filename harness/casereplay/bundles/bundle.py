"""A bundle in memory. An edit gives another bundle, with another digest."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from casereplay.bundles.agent_inputs import AgentInputs
from casereplay.bundles.contents import BundleCriteria, HttpExchange, HttpExchanges
from casereplay.bundles.manifest import BaseCommit, BundleFile, Files, Manifest, Service
from casereplay.model.agent import Agent
from casereplay.model.base import Digest, Frozen, Json, digest, digest_of


class FileContent(NamedTuple):
    data: bytes
    mode: int = 0o644


Tree = dict[str, FileContent]


def canonical(value: Json) -> bytes:
    """The text that `digest_of` digests."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def own_digest(document: Mapping[str, Json]) -> Digest:
    return digest_of({key: value for key, value in document.items() if key != "digest"})


def as_blob(content: Frozen) -> bytes:
    return content.canonical().encode()


@dataclass(frozen=True)
class Bundle:
    document: dict[str, Json]
    """The manifest as it was written. The digest is of this, whatever a later release adds to the classes."""
    blobs: Mapping[Digest, bytes]

    @classmethod
    def sealed(cls, parts: Mapping[str, object], known: Mapping[Digest, bytes]) -> "Bundle":
        """Among the parts, bytes become a blob's digest, and a `FileContent` a file. Unnamed blobs are let go."""
        blobs = dict(known)
        document = _plain({**parts, "digest": digest(""), "blobs": {}}, blobs)
        kept = {name: blobs[name] for _, name in cls(document, blobs).inputs()}
        document["blobs"] = {name: len(data) for name, data in kept.items()}
        return cls(document | {"digest": own_digest(document)}, kept)

    def edited(self, changes: Mapping[str, object]) -> "Bundle":
        """Each key is a dotted path into the manifest."""
        document = json.loads(canonical(self.document))
        for path, value in changes.items():
            *parents, last = path.split(".")
            section = document
            for key in parents:
                section = section[key]
            section[last] = value
        return Bundle.sealed(document, self.blobs)

    def with_code(self, base: Tree, current: Tree) -> "Bundle":
        was = self.manifest.code.base
        code = code_parts(was.model_copy(update={"files": {}}), base, current)
        return self.edited({f"code.{key}": part for key, part in code.items()})

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate(self.document)

    @property
    def digest(self) -> Digest:
        return self.manifest.digest

    def inputs(self) -> Iterator[tuple[str, Digest]]:
        """Each blob that the manifest names, and what it is."""
        code, stand_ins, oracle = self.manifest.code, self.manifest.stand_ins, self.manifest.oracle
        groups: dict[str, Mapping[str, BundleFile | None]] = {
            "fixture": code.fixtures,
            "changed file": code.changes.files,
            "committed file": code.base.files,
            "tools' code": stand_ins.tool_code,
            "rules' code": oracle.rule_code,
            "lock file": self.manifest.runtime.locks,
        }
        original = self.manifest.sanitiser.original
        others = {
            "scene and tools": stand_ins.stage,
            "rules and answer key": oracle.standard,
            **{f"{one.kind} at {one.variable}": one.exchanges for one in stand_ins.services},
            "encrypted original": original.digest if original else None,
        }
        yield from ((what, name) for what, name in others.items() if name)
        for what, files in groups.items():
            yield from ((f"{what} {path}", file.digest) for path, file in files.items() if file)

    def tree(self, files: Files) -> Tree:
        return {path: FileContent(self.blobs[file.digest], file.mode) for path, file in files.items()}

    @property
    def code(self) -> Tree:
        """The base, with the changes applied."""
        files = {**self.manifest.code.base.files, **self.manifest.code.changes.files}
        return self.tree({path: file for path, file in files.items() if file})

    def path_of(self, reference: str) -> str:
        """Where a file that the study names, alone or as FILE:FUNCTION, is among the bundle's."""
        file = reference.rpartition(":")[0] or reference
        return posixpath.normpath(posixpath.join(self.manifest.code.folder or "", file.replace("\\", "/")))

    @cached_property
    def agent(self) -> Agent | None:
        return None if self.manifest.entry.agent is None else Agent.model_validate(self.manifest.entry.agent)

    @cached_property
    def stage(self) -> AgentInputs:
        return AgentInputs.model_validate_json(self.blobs.get(self.manifest.stand_ins.stage or "", b"null"))

    @cached_property
    def standard(self) -> BundleCriteria:
        return BundleCriteria.model_validate_json(self.blobs.get(self.manifest.oracle.standard or "", b"null"))

    def exchanges(self, service: Service) -> tuple[HttpExchange, ...]:
        return HttpExchanges.model_validate_json(self.blobs[service.exchanges]).exchanges

    @property
    def fingerprint(self) -> Digest:
        """Of the failure: two bundles of the same failure share it."""
        return digest_of(sorted(digest_of([one.kind, one.name, one.detail]) for one in self.manifest.oracle.failure))


def code_parts(origin: BaseCommit, base: Tree, current: Tree) -> dict[str, object]:
    def differs(path: str) -> bool:
        return path not in base or path not in current or base[path] != current[path]

    parts = {**origin.model_dump(mode="json"), "files": base}
    changed = {path: current.get(path) for path in sorted({*base, *current}) if differs(path)}
    onto = digest_of(_plain(parts, {}))
    return {"base": parts, "changes": {"onto": onto, "files": changed}}


def _plain(value: object, blobs: dict[Digest, bytes]) -> Json:
    if isinstance(value, bytes):
        blobs[name := digest(value)] = value
        return name
    if isinstance(value, FileContent):
        return {"digest": _plain(value.data, blobs), "mode": value.mode}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return {key: _plain(item, blobs) for key, item in value.items()}
    return [_plain(item, blobs) for item in value] if isinstance(value, list | tuple) else value
