"""A bundle in memory. It never changes: an edit returns another bundle, with another digest."""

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
    """A file's bytes and its permission bits."""

    data: bytes
    mode: int = 0o644


Tree = dict[str, FileContent]
"""Files by their relative paths."""


def canonical_json(value: Json) -> bytes:
    """Returns the text that `digest_of` digests."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def manifest_digest(document: Mapping[str, Json]) -> Digest:
    """Returns the digest of everything in a manifest except its own `digest` field."""
    return digest_of({key: value for key, value in document.items() if key != "digest"})


def as_blob(content: Frozen) -> bytes:
    return content.canonical().encode()


@dataclass(frozen=True)
class Bundle:
    """A manifest, and the blobs that it names by digest."""

    document: dict[str, Json]
    """The manifest as it was written. The digest is of this, so a later release may add fields to the classes."""
    blobs: Mapping[Digest, bytes]

    @classmethod
    def from_sections(cls, sections: Mapping[str, object], known_blobs: Mapping[Digest, bytes]) -> "Bundle":
        """Builds a bundle from the sections of its manifest, and computes its digest.

        Any `bytes` or `FileContent` in the sections becomes a blob. Blobs that the manifest does not name are dropped.
        """
        blobs = dict(known_blobs)
        document = _to_json({**sections, "digest": digest(""), "blobs": {}}, blobs)
        used_blobs = {blob: blobs[blob] for _, blob in cls(document, blobs).named_blobs()}
        document["blobs"] = {blob: len(data) for blob, data in used_blobs.items()}
        document["digest"] = manifest_digest(document)
        return cls(document, used_blobs)

    def with_changes(self, changes: Mapping[str, object]) -> "Bundle":
        """Returns an edited copy. Each key is a dotted path into the manifest, such as `oracle.rounds`."""
        document = json.loads(canonical_json(self.document))
        for path, value in changes.items():
            *parents, field = path.split(".")
            section = document
            for key in parents:
                section = section[key]
            section[field] = value
        return Bundle.from_sections(document, self.blobs)

    def with_code(self, base: Tree, current: Tree) -> "Bundle":
        """Returns a copy with other committed files and other current files."""
        commit = self.manifest.code.base.model_copy(update={"files": {}})
        section = build_code_section(commit, base, current)
        return self.with_changes({f"code.{key}": value for key, value in section.items()})

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate(self.document)

    @property
    def digest(self) -> Digest:
        return self.manifest.digest

    def named_blobs(self) -> Iterator[tuple[str, Digest]]:
        """Yields a description and the digest of each blob that the manifest names."""
        manifest = self.manifest
        single_blobs = {
            "scene and tools": manifest.stand_ins.stage,
            "rules and answer key": manifest.oracle.standard,
        }
        for service in manifest.stand_ins.services:
            single_blobs[f"{service.kind} at {service.variable}"] = service.exchanges
        if manifest.sanitiser.original:
            single_blobs["encrypted original"] = manifest.sanitiser.original.digest
        for description, blob in single_blobs.items():
            if blob:
                yield description, blob

        files_by_role: dict[str, Mapping[str, BundleFile | None]] = {
            "fixture": manifest.code.fixtures,
            "changed file": manifest.code.changes.files,
            "committed file": manifest.code.base.files,
            "tools' code": manifest.stand_ins.tool_code,
            "rules' code": manifest.oracle.rule_code,
            "lock file": manifest.runtime.locks,
        }
        for role, files in files_by_role.items():
            for path, file in files.items():
                if file:
                    yield f"{role} {path}", file.digest

    def tree(self, files: Files) -> Tree:
        """Returns the content of files that the manifest lists."""
        return {path: FileContent(self.blobs[file.digest], file.mode) for path, file in files.items()}

    @property
    def code(self) -> Tree:
        """The code as it was when it failed: the committed files, with the changes applied."""
        files = {**self.manifest.code.base.files, **self.manifest.code.changes.files}
        return self.tree({path: file for path, file in files.items() if file})

    @property
    def committed_code(self) -> Tree:
        return self.tree(self.manifest.code.base.files)

    @property
    def fixtures(self) -> Tree:
        return self.tree(self.manifest.code.fixtures)

    def path_of(self, reference: str) -> str:
        """Returns the path in the bundle of a file that the study names, either alone or as FILE:FUNCTION."""
        file = reference.rpartition(":")[0] or reference
        return posixpath.normpath(posixpath.join(self.manifest.code.folder or "", file.replace("\\", "/")))

    @cached_property
    def agent(self) -> Agent | None:
        """The agent's settings, or None in a command's bundle."""
        if self.manifest.entry.agent is None:
            return None
        return Agent.model_validate(self.manifest.entry.agent)

    @cached_property
    def agent_inputs(self) -> AgentInputs:
        return AgentInputs.model_validate_json(self.blobs.get(self.manifest.stand_ins.stage or "", b"null"))

    @cached_property
    def criteria(self) -> BundleCriteria:
        return BundleCriteria.model_validate_json(self.blobs.get(self.manifest.oracle.standard or "", b"null"))

    def exchanges(self, service: Service) -> tuple[HttpExchange, ...]:
        return HttpExchanges.model_validate_json(self.blobs[service.exchanges]).exchanges

    @property
    def has_recorded_model(self) -> bool:
        return any(service.kind == "recorded model replies" for service in self.manifest.stand_ins.services)

    def round_counts(self, *, subject: int, each_regression: int) -> list[int]:
        """Returns the number of rounds for the subject and then for each regression, as a cold start takes them."""
        return [subject, *(each_regression for _ in self.manifest.subject.regressions)]

    @property
    def fingerprint(self) -> Digest:
        """A digest of the failure alone. Two bundles of the same failure have the same fingerprint."""
        checks = self.manifest.oracle.failure
        return digest_of(sorted(digest_of([check.kind, check.name, check.detail]) for check in checks))


def build_code_section(commit: BaseCommit, base: Tree, current: Tree) -> dict[str, object]:
    """Returns the manifest's `code.base`, and `code.changes` with each file in which `current` differs from it."""
    base_section = {**commit.model_dump(mode="json"), "files": base}
    paths = sorted(base.keys() | current.keys())
    changed_files = {path: current.get(path) for path in paths if base.get(path) != current.get(path)}
    base_digest = digest_of(_to_json(base_section, {}))
    return {"base": base_section, "changes": {"onto": base_digest, "files": changed_files}}


def _to_json(value: object, blobs: dict[Digest, bytes]) -> Json:
    """Returns the value as JSON. Any bytes in it are added to `blobs`, and replaced by their digest."""
    if isinstance(value, bytes):
        blob = digest(value)
        blobs[blob] = value
        return blob
    if isinstance(value, FileContent):
        return {"digest": _to_json(value.data, blobs), "mode": value.mode}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return {key: _to_json(item, blobs) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item, blobs) for item in value]
    return value
