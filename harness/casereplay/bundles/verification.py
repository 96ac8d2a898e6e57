"""All that can be known of a bundle without running any of it."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import get_args
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from casereplay.agents.kinds import find_kind
from casereplay.bundles.archive import unpacked
from casereplay.bundles.bundle import Bundle, own_digest
from casereplay.bundles.errors import BundleError
from casereplay.bundles.manifest import ORACLE_VERSION, SCHEMA, CheckKind
from casereplay.model.base import Json, digest, digest_of
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import listed, quoted

OUTCOME, GROUNDING = INVARIANTS = "agreed outcome", "grounding"
_PINNED = re.compile(r"([^\s@]+@)?sha256:[0-9a-f]{64}")
_NEWER = "A newer casereplay may know it."


def opened(content: bytes, file: str) -> Bundle:
    """A bundle that is whole, and of a form that this release knows."""
    bundle = unpacked(content, file)
    document = bundle.document
    if document.get("schema") != SCHEMA:
        raise BundleError("UNSUPPORTED_SCHEMA", f"Its schema is {quoted(document.get('schema'))}. {_NEWER}")
    _check_oracle(document.get("oracle"))
    if document.get("digest") != own_digest(document):
        raise BundleError("DIGEST_FAILURE", "The manifest has been changed since it was sealed.")
    try:
        _check_blobs(bundle)
        _check_code(bundle)
        _check_entry(bundle)
    except ValidationError as fault:
        first = fault.errors()[0]
        where = ".".join(map(str, first["loc"]))[:200]
        why = f"{fault.title}, at {where or 'its top'}: {first['msg'].splitlines()[0].rstrip('.')}. {_NEWER}"
        raise BundleError("UNSUPPORTED_SCHEMA", why) from None
    return bundle


def ready(bundle: Bundle) -> Bundle:
    """Of one that is whole: whether a replay could show its failure."""
    image, sanitiser = bundle.manifest.runtime.image, bundle.manifest.sanitiser
    if image is not None and not _PINNED.fullmatch(image):
        raise BundleError("UNPINNED_RUNTIME", f"The image {quoted(image)} is a tag, which can be moved, and no digest.")
    if not sanitiser.survived:
        kept = sanitiser.original and f" Its original opens with --key until {sanitiser.original.expires:%Y-%m-%d}."
        why = f"The failure stopped showing once values of these types were redacted: {listed(sanitiser.counts)}."
        raise BundleError("REDACTION_DAMAGE", why + (kept or ""))
    if bundle.manifest.surroundings.observed is None:
        raise BundleError("MISSING_INPUT", "It does not say what surroundings the failure was seen in.")
    return bundle


def _check_oracle(oracle: Json) -> None:
    """Before the digest, so that an oracle of another kind is called that, however it came to be there."""
    with suppress(TypeError, KeyError):
        if oracle["version"] != ORACLE_VERSION:
            raise BundleError("UNSUPPORTED_SCHEMA", f"Its oracle is of version {quoted(oracle['version'])}. {_NEWER}")
        for check in (*oracle["failure"], *oracle["success"]):
            if (kind := check["kind"]) not in get_args(CheckKind):
                why = f"Its oracle is {quoted(kind)}, and not a rule, an invariant, an event or a fingerprint."
                raise BundleError("UNSUPPORTED_SCHEMA", why)
            if kind == "invariant" and check["name"] not in INVARIANTS:
                raise BundleError("UNSUPPORTED_SCHEMA", f"It names the invariant {quoted(check['name'])}. {_NEWER}")


def _check_blobs(bundle: Bundle) -> None:
    sizes, inputs = bundle.manifest.blobs, list(bundle.inputs())
    what = {name: said for said, name in reversed(inputs)}
    for name, data in bundle.blobs.items():
        if digest(data) != name or sizes.get(name, len(data)) != len(data):
            raise BundleError("DIGEST_FAILURE", f"The {what.get(name, 'blob')} does not match its digest, {name}.")
    for name in (name for name in (*what, *sizes) if name not in bundle.blobs or name not in sizes):
        raise BundleError("MISSING_INPUT", f"The {what.get(name, 'blob')} is not in the bundle: {name}.")
    for name in bundle.blobs.keys() - what.keys():
        raise BundleError("DIGEST_FAILURE", f"It holds a blob that its manifest does not name: {name}.")
    # One blob may stand for many files.
    SizeLimit.BUNDLE_SIZE.check(sum(sizes[name] for _, name in inputs), "The bundle's code, restored,")


def _check_code(bundle: Bundle) -> None:
    manifest, code = bundle.manifest, bundle.manifest.code
    if digest_of(bundle.document["code"]["base"]) != code.changes.onto:
        held = f"commit {code.base.commit}" if code.base.commit else "code"
        raise BundleError("STATE_MISMATCH", f"Its changes were made against another base than the {held} it holds.")
    for files in (code.base.files, bundle.code, manifest.stand_ins.tool_code, manifest.oracle.rule_code):
        paths = {*files, *code.fixtures}
        below = [*paths, *[f"{code.folder}/"] * bool(code.folder)]
        folders = {path[: found.start()] for path in below for found in re.finditer("/", path)}
        for path in paths & folders:
            raise InputError(f"The bundle names {quoted(path)} as a file and as a folder.", "Nothing was unpacked.")


def _check_entry(bundle: Bundle) -> None:
    manifest, agent = bundle.manifest, bundle.agent
    checks, plays = (*manifest.oracle.failure, *manifest.oracle.success), 1 + len(manifest.subject.regressions)
    for service in manifest.stand_ins.services:
        bundle.exchanges(service)
    if agent is None:
        _require(len(manifest.entry.commands) == plays, "A command to run")
        if any(c.kind in ("rule", "invariant") or (c.kind == "event" and not is_event(c.detail)) for c in checks):
            raise BundleError("UNSUPPORTED_SCHEMA", "A command's oracle is an event with fields, or a fingerprint.")
        return
    if not find_kind(agent.kind).can_be_bundled or agent.base_url or any(check.kind == "event" for check in checks):
        raise BundleError("UNSUPPORTED_SCHEMA", f"Its agent or its oracle is of a kind that is not bundled. {_NEWER}")
    _require(bool(manifest.stand_ins.stage), "The scene")
    _require(bool(manifest.oracle.standard), "The answer key")
    stage, standard = bundle.stage, bundle.standard
    answers = 1 if standard.incident else len(standard.keys)
    _require(len(stage.settings) == answers == plays, "A scene or its answer key")
    for setting in stage.settings:
        try:
            ZoneInfo(setting.scene.timezone)
        except (KeyError, ValueError, OSError):
            raise BundleError("STATE_MISMATCH", f"There is no zone {quoted(setting.scene.timezone)} here.") from None
    for check in checks:
        _require(check.kind != "rule" or check.name in standard.rules, f"The rule {quoted(check.name)}")
        _require(check.kind != "invariant" or bool(standard.keys), "The answer key")
    named: list[tuple[str | None, Collection[str]]] = [
        *((reference, bundle.code) for reference in (agent.python, agent.brief)),
        *((tool.python, manifest.stand_ins.tool_code) for tool in stage.tools.values()),
        *((rule.python, manifest.oracle.rule_code) for rule in standard.rules.values()),
    ]
    for reference, files in named:
        is_there = not reference or bundle.path_of(reference) in {*files, *manifest.code.fixtures}
        _require(is_there, f"The file of {quoted(reference)}")


def is_event(fields: Json) -> bool:
    """With no fields it would match any."""
    return isinstance(fields, dict) and bool(fields)


def _require(is_there: bool, what: str) -> None:
    if not is_there:
        raise BundleError("MISSING_INPUT", f"{what} is not in the bundle.")
