"""Injects each fault into a copy of a bundle, and sees that the copy gets that fault's own code."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from casereplay.bundles.archive import member_name, members, packed, zipped
from casereplay.bundles.bundle import Bundle, FileContent, as_blob
from casereplay.bundles.collection import redacted
from casereplay.bundles.contents import HttpExchanges
from casereplay.bundles.errors import BundleError, FaultCode
from casereplay.bundles.manifest import OracleCheck
from casereplay.bundles.replay import replay
from casereplay.bundles.runners import BundleRunner
from casereplay.bundles.sanitiser import Sanitiser
from casereplay.bundles.verification import opened, ready
from casereplay.model.base import Frozen, Json, digest, utc_text
from casereplay.model.checks import Rule
from casereplay.model.run import Progress
from casereplay.model.tools import Tool

_EXTRA = "added_by_the_drill"
_EVERY_OTHER = b"""import itertools
turns = itertools.count()
def rule(case, trial):
    return "It wavers." if next(turns) == 0 else None
"""
_ONCE_ONLY = """import os, sys
if os.environ["CASEREPLAY_SEED"] == sys.argv[1]:
    os.execvp(sys.argv[2], sys.argv[2:])
"""


class DrillRow(Frozen):
    fault: str
    expected: FaultCode
    got: str | None
    """None where the bundle has nothing that this fault could be injected into."""
    why: str

    @property
    def is_right(self) -> bool:
        return self.got in (None, self.expected)


class InjectedFault(NamedTuple):
    fault: str
    code: FaultCode
    copy: Callable[[Bundle, BundleRunner], bytes | str]
    """The file with the fault in it; or why there can be none."""


def drilled(bundle: Bundle, runner: BundleRunner, progress: Progress) -> Iterator[DrillRow]:
    for done, (fault, expected, inject) in enumerate(INJECTIONS):
        progress("Injecting faults", done, len(INJECTIONS))
        copy = inject(bundle, runner)
        got, why = (None, copy) if isinstance(copy, str) else outcome(copy, runner)
        yield DrillRow(fault=fault, expected=expected, got=got, why=why)


def outcome(content: bytes, runner: BundleRunner) -> tuple[str, str]:
    """By the same steps as `bundle replay`."""
    try:
        receipt = replay(ready(opened(content, "The copy")), runner)
    except BundleError as fault:
        return fault.code, fault.why
    return receipt.status, receipt.why


def _another_base(bundle: Bundle, _: BundleRunner) -> bytes:
    return packed(bundle.edited({"code.base.commit": digest(bundle.manifest.code.base.commit or "")[-40:]}))


def _another_locale(bundle: Bundle, _: BundleRunner) -> bytes:
    is_plain = bundle.manifest.surroundings.locale in ("C", "POSIX")
    return packed(bundle.edited({"surroundings.locale": "C.UTF-8" if is_plain else "C"}))


def _another_clock(bundle: Bundle, _: BundleRunner) -> bytes:
    return packed(bundle.edited({"surroundings.clock": utc_text(bundle.manifest.surroundings.clock + timedelta(40))}))


def _without(files: Callable[[Bundle], list[str]]) -> Callable[[Bundle, BundleRunner], bytes | str]:
    def copy(bundle: Bundle, _: BundleRunner) -> bytes | str:
        for blob in files(bundle):
            return zipped({name: data for name, data in members(bundle).items() if name != member_name(blob)})
        return "It has none."

    return copy


def _fixtures(bundle: Bundle) -> list[str]:
    own = bundle.manifest.stand_ins.stage
    return [*(file.digest for file in bundle.manifest.code.fixtures.values()), *filter(None, [own])]


def _altered(bundle: Bundle, _: BundleRunner) -> bytes | str:
    for name, data in ((name, data) for name, data in bundle.blobs.items() if data):
        return zipped(members(bundle) | {member_name(name): bytes([data[0] ^ 1]) + data[1:]})
    return "It has none."


def _extra_field(bundle: Bundle, _: BundleRunner) -> bytes | str:
    services = []
    for service in bundle.manifest.stand_ins.services:
        wider = [one.model_copy(update={"response": _wider_text(one.response)}) for one in bundle.exchanges(service)]
        services.append({**service.model_dump(), "exchanges": as_blob(HttpExchanges(exchanges=tuple(wider)))})
    copy = bundle.edited({"stand_ins.services": services})
    if copy.digest == bundle.digest and bundle.agent and bundle.manifest.stand_ins.shapes:
        copy = _with_wider_tools(bundle)
    return packed(copy) if copy.digest != bundle.digest else "No stand-in gave its code an answer with fields."


def _wider(value: Json) -> Json:
    return {**value, _EXTRA: 1} if isinstance(value, dict) else {"value": value, _EXTRA: 1}


def _wider_text(text: str) -> str:
    with suppress(ValueError):
        return json.dumps(_wider(json.loads(text)))
    return text


def _with_wider_tools(bundle: Bundle) -> Bundle:
    def wider(tool: Tool) -> Tool:
        if tool.read:
            return tool.model_copy(
                update={"read": f"select *, 1 as {_EXTRA} from ({tool.read.rstrip().rstrip(';')}\n)"}
            )
        return tool if tool.python or tool.search else tool.model_copy(update={"returns": _wider(tool.returns)})

    stage = json.loads(bundle.stage.canonical())
    for answer in (one for s in stage["settings"] for one in s["scene"].get("recorded", {}).get("answers") or ()):
        answer["result"] = _wider(answer["result"])
    tools = {name: wider(tool) for name, tool in bundle.stage.tools.items()}
    return bundle.edited(
        {"stand_ins.stage": as_blob(bundle.stage.model_validate(stage).model_copy(update={"tools": tools}))}
    )


def _wavering(bundle: Bundle, _: BundleRunner) -> bytes:
    """An oracle that finds the failure in the first round and in no other."""
    manifest = bundle.manifest
    always: dict[str, object] = {"oracle.rounds": 4, "oracle.least_hit_rate": 1}
    if not bundle.agent:
        once = ["{python}", "-c", _ONCE_ONLY, str(manifest.surroundings.seed), *manifest.entry.commands[0]]
        return packed(bundle.edited(always | {"entry.commands": [once, *manifest.entry.commands[1:]]}))
    rules = bundle.standard.rules | {_EXTRA: Rule(python=f"{_EXTRA}.py:rule")}
    always["oracle.standard"] = as_blob(bundle.standard.model_copy(update={"rules": rules}))
    always["oracle.rule_code"] = manifest.oracle.rule_code | {bundle.path_of(f"{_EXTRA}.py"): FileContent(_EVERY_OTHER)}
    return packed(bundle.edited(always | {"oracle.failure": [OracleCheck(kind="rule", name=_EXTRA)]}))


def _over_redacted(bundle: Bundle, runner: BundleRunner) -> bytes | str:
    """The real sanitiser and the real check, told to replace ever more of the words that the code holds."""
    texts = [content.data.decode(errors="ignore") for content in bundle.code.values()]
    quoted = {word for text in texts for word in re.findall(r"[\"']([A-Za-z][\w -]{2,40})[\"']", text)}
    said = {
        word for setting in (bundle.stage.settings if bundle.agent else ()) for word in _words(setting.scene.request)
    }
    named = {word for argv in bundle.manifest.entry.commands for word in _words(argv[1:])}
    for values in filter(None, [said, quoted, named]):
        with suppress(BundleError):
            copy = redacted(bundle, runner, Sanitiser(values=sorted(values)))
            if not copy.manifest.sanitiser.survived:
                return packed(copy)
    return "The failure survives the redaction of each word of its request and of its code's strings."


def _words(value: Json) -> list[str]:
    return re.findall(r"\w{2,}", " ".join(map(str, value.values() if isinstance(value, dict) else value)))


INJECTIONS = (
    InjectedFault("another base commit", "STATE_MISMATCH", _another_base),
    InjectedFault("another locale", "STATE_MISMATCH", _another_locale),
    InjectedFault("another clock", "STATE_MISMATCH", _another_clock),
    InjectedFault("a fixture left out", "MISSING_INPUT", _without(_fixtures)),
    InjectedFault("a blob left out", "MISSING_INPUT", _without(lambda b: [name for _, name in b.inputs()][::-1])),
    InjectedFault("an altered blob", "DIGEST_FAILURE", _altered),
    InjectedFault("a truncated file", "DIGEST_FAILURE", lambda b, _: (whole := packed(b))[: len(whole) * 2 // 3]),
    InjectedFault(
        "an image tag", "UNPINNED_RUNTIME", lambda b, _: packed(b.edited({"runtime.image": "python:3-slim"}))
    ),
    InjectedFault("a stand-in with an extra field", "ORACLE_UNSTABLE", _extra_field),
    InjectedFault("an oracle that wavers", "ORACLE_UNSTABLE", _wavering),
    InjectedFault("the decisive value redacted", "REDACTION_DAMAGE", _over_redacted),
)
