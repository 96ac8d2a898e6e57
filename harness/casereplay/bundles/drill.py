"""Injects each kind of fault into a copy of a bundle, and checks that the copy gets the status code for that fault."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from casereplay.bundles.archive import archive_members, member_name, zip_bundle, zip_files
from casereplay.bundles.bundle import Bundle, FileContent, as_blob
from casereplay.bundles.collection import redact_bundle
from casereplay.bundles.contents import HttpExchanges
from casereplay.bundles.errors import BundleError, ErrorCode
from casereplay.bundles.manifest import OracleCheck
from casereplay.bundles.replay import replay_bundle
from casereplay.bundles.runners import BundleRunner
from casereplay.bundles.sanitiser import Sanitiser
from casereplay.bundles.verification import check_replayable, open_bundle
from casereplay.model.base import Digest, Frozen, Json, digest, utc_text
from casereplay.model.checks import Rule
from casereplay.model.run import Progress
from casereplay.model.tools import Tool

_ADDED_NAME = "added_by_the_drill"
_RULE_THAT_FAILS_ONCE = b"""import itertools
turns = itertools.count()
def rule(case, trial):
    return "This rule is broken in the first round only." if next(turns) == 0 else None
"""
_WRAPPER_THAT_RUNS_ONCE = """import os, sys
if os.environ["CASEREPLAY_SEED"] == sys.argv[1]:
    os.execvp(sys.argv[2], sys.argv[2:])
"""
_STRING_LITERAL = re.compile(r"[\"']([A-Za-z][\w -]{2,40})[\"']")
_COMMIT_LENGTH = 40


class DrillRow(Frozen):
    """The result of injecting one fault."""

    fault: str
    expected: ErrorCode
    got: str | None
    """The copy's status, or None if the bundle has nothing that this fault could be injected into."""
    why: str

    @property
    def is_right(self) -> bool:
        return self.got in (None, self.expected)


class InjectedFault(NamedTuple):
    """A fault, the code that it must get, and a function that returns a bundle's file with the fault in it."""

    name: str
    expected: ErrorCode
    inject: Callable[[Bundle, BundleRunner], bytes]


class _NotInjectableError(Exception):
    """The bundle has nothing that a fault could be injected into. The message says why."""


def run_drill(bundle: Bundle, runner: BundleRunner, progress: Progress) -> Iterator[DrillRow]:
    for done, fault in enumerate(_FAULTS):
        progress("Injecting faults", done, len(_FAULTS))
        try:
            content = fault.inject(bundle, runner)
        except _NotInjectableError as reason:
            yield DrillRow(fault=fault.name, expected=fault.expected, got=None, why=str(reason))
            continue
        status, why = _replay_copy(content, runner)
        yield DrillRow(fault=fault.name, expected=fault.expected, got=status, why=why)


def _replay_copy(content: bytes, runner: BundleRunner) -> tuple[str, str]:
    """Returns the status of a file and the reason for it, by the same steps as `bundle replay`."""
    try:
        copy = open_bundle(content, "The copy")
        check_replayable(copy)
        receipt = replay_bundle(copy, runner)
    except BundleError as error:
        return error.code, error.why
    return receipt.status, receipt.why


def _change_base_commit(bundle: Bundle, _: BundleRunner) -> bytes:
    other_commit = digest(bundle.manifest.code.base.commit or "")[-_COMMIT_LENGTH:]
    return zip_bundle(bundle.with_changes({"code.base.commit": other_commit}))


def _change_locale(bundle: Bundle, _: BundleRunner) -> bytes:
    other_locale = "C.UTF-8" if bundle.manifest.surroundings.locale in ("C", "POSIX") else "C"
    return zip_bundle(bundle.with_changes({"surroundings.locale": other_locale}))


def _change_clock(bundle: Bundle, _: BundleRunner) -> bytes:
    later = bundle.manifest.surroundings.clock + timedelta(days=40)
    return zip_bundle(bundle.with_changes({"surroundings.clock": utc_text(later)}))


def _remove_fixture(bundle: Bundle, _: BundleRunner) -> bytes:
    """Removes the first fixture or, if there is none, the agent's scenes."""
    fixtures = list(bundle.manifest.code.fixtures.values())
    if fixtures:
        return _zip_without(bundle, fixtures[0].digest)
    if bundle.manifest.stand_ins.stage:
        return _zip_without(bundle, bundle.manifest.stand_ins.stage)
    raise _NotInjectableError("The bundle has no fixture.")


def _remove_blob(bundle: Bundle, _: BundleRunner) -> bytes:
    blobs = [blob for _, blob in bundle.named_blobs()]
    if not blobs:
        raise _NotInjectableError("The bundle has no blob.")
    return _zip_without(bundle, blobs[-1])


def _zip_without(bundle: Bundle, blob: Digest) -> bytes:
    members = archive_members(bundle)
    del members[member_name(blob)]
    return zip_files(members)


def _flip_a_bit(bundle: Bundle, _: BundleRunner) -> bytes:
    blob = next((blob for blob, data in bundle.blobs.items() if data), None)
    if blob is None:
        raise _NotInjectableError("The bundle has no blob with any content.")
    data = bytearray(bundle.blobs[blob])
    data[0] ^= 1
    return zip_files(archive_members(bundle) | {member_name(blob): bytes(data)})


def _truncate(bundle: Bundle, _: BundleRunner) -> bytes:
    content = zip_bundle(bundle)
    return content[: len(content) * 2 // 3]


def _name_image_by_tag(bundle: Bundle, _: BundleRunner) -> bytes:
    return zip_bundle(bundle.with_changes({"runtime.image": "python:3-slim"}))


def _add_field_to_answers(bundle: Bundle, _: BundleRunner) -> bytes:
    """Adds a field to the answers of the recorded services or, if that changes nothing, to those of the tools."""
    services = []
    for service in bundle.manifest.stand_ins.services:
        exchanges = tuple(
            exchange.model_copy(update={"response": _add_field_to_text(exchange.response)})
            for exchange in bundle.exchanges(service)
        )
        services.append({**service.model_dump(), "exchanges": as_blob(HttpExchanges(exchanges=exchanges))})
    copy = bundle.with_changes({"stand_ins.services": services})
    if copy.digest == bundle.digest and bundle.agent and bundle.manifest.stand_ins.shapes:
        copy = _add_field_to_tools(bundle)
    if copy.digest == bundle.digest:
        raise _NotInjectableError("No stand-in gave the bundle's code an answer with fields.")
    return zip_bundle(copy)


def _add_field(value: Json) -> Json:
    if isinstance(value, dict):
        return {**value, _ADDED_NAME: 1}
    return {"value": value, _ADDED_NAME: 1}


def _add_field_to_text(text: str) -> str:
    with suppress(ValueError):
        return json.dumps(_add_field(json.loads(text)))
    return text


def _add_field_to_tool(tool: Tool) -> Tool:
    if tool.read:
        query = tool.read.rstrip().rstrip(";")
        return tool.model_copy(update={"read": f"select *, 1 as {_ADDED_NAME} from ({query}\n)"})
    if tool.python or tool.search:
        return tool
    return tool.model_copy(update={"returns": _add_field(tool.returns)})


def _add_field_to_tools(bundle: Bundle) -> Bundle:
    document = json.loads(bundle.agent_inputs.canonical())
    for inline_scene in document["settings"]:
        recorded = inline_scene["scene"].get("recorded", {})
        for answer in recorded.get("answers") or ():
            answer["result"] = _add_field(answer["result"])
    tools = {name: _add_field_to_tool(tool) for name, tool in bundle.agent_inputs.tools.items()}
    inputs = bundle.agent_inputs.model_validate(document).model_copy(update={"tools": tools})
    return bundle.with_changes({"stand_ins.stage": as_blob(inputs)})


def _make_oracle_unstable(bundle: Bundle, _: BundleRunner) -> bytes:
    """Makes the failure show in the first round only, while the manifest declares it for every round."""
    manifest = bundle.manifest
    changes: dict[str, object] = {"oracle.rounds": 4, "oracle.least_hit_rate": 1}
    if bundle.agent:
        rule_file = f"{_ADDED_NAME}.py"
        rules = bundle.criteria.rules | {_ADDED_NAME: Rule(python=f"{rule_file}:rule")}
        added_code = {bundle.path_of(rule_file): FileContent(_RULE_THAT_FAILS_ONCE)}
        changes["oracle.standard"] = as_blob(bundle.criteria.model_copy(update={"rules": rules}))
        changes["oracle.rule_code"] = manifest.oracle.rule_code | added_code
        changes["oracle.failure"] = [OracleCheck(kind="rule", name=_ADDED_NAME)]
    else:
        command, *regressions = manifest.entry.commands
        wrapped = ["{python}", "-c", _WRAPPER_THAT_RUNS_ONCE, str(manifest.surroundings.seed), *command]
        changes["entry.commands"] = [wrapped, *regressions]
    return zip_bundle(bundle.with_changes(changes))


def _redact_too_much(bundle: Bundle, runner: BundleRunner) -> bytes:
    """Has the real sanitiser replace words that the failure may depend on, until the real check finds it gone."""
    request_words: set[str] = set()
    if bundle.agent:
        for inline_scene in bundle.agent_inputs.settings:
            request_words.update(_split_into_words(inline_scene.scene.request.values()))
    string_literals: set[str] = set()
    for content in bundle.code.values():
        string_literals.update(_STRING_LITERAL.findall(content.data.decode(errors="ignore")))
    argument_words: set[str] = set()
    for argv in bundle.manifest.entry.commands:
        argument_words.update(_split_into_words(argv[1:]))

    for values in filter(None, [request_words, string_literals, argument_words]):
        with suppress(BundleError):
            copy = redact_bundle(bundle, runner, Sanitiser(named_values=sorted(values)))
            if not copy.manifest.sanitiser.survived:
                return zip_bundle(copy)
    raise _NotInjectableError("The failure still shows when the request's words or the code's strings are redacted.")


def _split_into_words(values: Iterable[Json]) -> list[str]:
    return re.findall(r"\w{2,}", " ".join(map(str, values)))


# The names are printed as the values of `fault` in JSON, so programs may depend on them.
_FAULTS = (
    InjectedFault("another base commit", "STATE_MISMATCH", _change_base_commit),
    InjectedFault("another locale", "STATE_MISMATCH", _change_locale),
    InjectedFault("another clock", "STATE_MISMATCH", _change_clock),
    InjectedFault("a fixture left out", "MISSING_INPUT", _remove_fixture),
    InjectedFault("a blob left out", "MISSING_INPUT", _remove_blob),
    InjectedFault("an altered blob", "DIGEST_FAILURE", _flip_a_bit),
    InjectedFault("a truncated file", "DIGEST_FAILURE", _truncate),
    InjectedFault("an image tag", "UNPINNED_RUNTIME", _name_image_by_tag),
    InjectedFault("a stand-in with an extra field", "ORACLE_UNSTABLE", _add_field_to_answers),
    InjectedFault("an oracle that wavers", "ORACLE_UNSTABLE", _make_oracle_unstable),
    InjectedFault("the decisive value redacted", "REDACTION_DAMAGE", _redact_too_much),
)
