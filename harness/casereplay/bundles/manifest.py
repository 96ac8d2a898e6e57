"""The manifest, `coding.debug.reproBundle.v1`. The published JSON Schema is made from these classes."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, JsonValue

from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.words import quoted

SCHEMA = "coding.debug.reproBundle.v1"
ORACLE_VERSION = 1
MOST_ROUNDS = 10_000
UNPACKED, REQUIREMENTS = ".casereplay-bundle", ".casereplay-requirements.txt"
"""`unpack` writes these beside the code: the bundle's digest, and the packages that it needs."""
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\:\ud800-\udfff]|(^|/)(\.{0,2}|\.git|[. ]+)(/|\Z)", re.IGNORECASE)


def is_safe(path: str) -> bool:
    """Whether it names a file below a folder, on any system, and none of git's own."""
    if _UNSAFE.search(path) or len(path.encode()) > 2000:
        return False
    return all(len(part.encode()) < 256 and part.lower() not in (UNPACKED, REQUIREMENTS) for part in path.split("/"))


def _safe(path: str) -> str:
    if not is_safe(path):
        problem = f"The bundle names the path {quoted(path)}, which could lead out of its folder, or cannot be written."
        raise InputError(problem, "Nothing was unpacked. Ask its sender to make it again with `bundle create`.")
    return path


Sha: TypeAlias = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Commit: TypeAlias = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
SafePath: TypeAlias = Annotated[str, AfterValidator(_safe)]
Variable: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Text: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Package: TypeAlias = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]
CheckKind: TypeAlias = Literal["rule", "invariant", "event", "fingerprint"]


class ManifestPart(Frozen):
    model_config = ConfigDict(use_attribute_docstrings=True, allow_inf_nan=False, serialize_by_alias=True)


class BundleFile(ManifestPart):
    digest: Sha
    mode: int = Field(ge=0, le=0o777)
    """Its permission bits."""


Files: TypeAlias = dict[SafePath, BundleFile]


class Subject(ManifestPart):
    kind: Literal["case", "incident", "command"]
    id: str
    """The case's id, or the ticket."""
    study: str | None = None
    agent: str | None = None
    regressions: tuple[str, ...] = ()
    """The further cases, incidents or commands that a fix must pass."""


class Submodule(ManifestPart):
    commit: Commit
    """The one that the base commit names."""
    checked_out: Commit | None


class BaseCommit(ManifestPart):
    commit: Commit | None
    """Null for a folder that is in no git repository, or has no commit yet."""
    submodules: dict[SafePath, Submodule] = {}
    files: Files
    """The code as it is at that commit."""


class CodeChanges(ManifestPart):
    onto: Sha
    """The digest of the `base` that they were made against."""
    files: dict[SafePath, BundleFile | None]
    """Each file that was changed, added or untracked, whole. Null deletes one."""


class Code(ManifestPart):
    folder: SafePath | None = None
    """The study's folder, or where the command runs, if that is below the top of the code."""
    base: BaseCommit
    changes: CodeChanges
    fixtures: Files = {}
    """Files that come from the bundle even when other code is tried."""


class Runtime(ManifestPart):
    python: str | None
    """The implementation and version, as in `CPython 3.11.7`. Null for a command that is not Python's."""
    platform: str
    packages: dict[Package, Package]
    """All that were installed, with their versions."""
    needs: tuple[str, ...]
    """Those that the code imports, and what they require. A runner insists on these."""
    locks: Files = {}
    image: Text | None = None
    """`NAME@sha256:…`, or an image's id."""


class Observed(ManifestPart):
    """What a process found when it started in these surroundings. A replay must find the same."""

    clock: AwareDatetime
    utc_offsets: tuple[int, ...]
    """In seconds: at the clock's time, and half a year on."""
    locale: str
    encoding: str
    decimal_point: str
    first_draw: float
    """From Python's `random`."""


class Surroundings(ManifestPart):
    clock: AwareDatetime
    """The time at which a replay starts. It runs on from there."""
    zone: Text
    locale: Text
    seed: int = Field(ge=0, lt=2**31)
    environment: dict[Variable, Text] = {}
    """The allowed variables. `{root}` is the top of the restored code."""
    observed: Observed | None


class EntryPoint(ManifestPart):
    agent: dict[str, JsonValue] | None = None
    """An agent's settings, as in a study file."""
    commands: tuple[Annotated[tuple[Text, ...], Field(min_length=1)], ...] = ()
    """Or else the failing command, and then each regression."""
    timeout: float = Field(gt=0, le=1_000_000)
    """Seconds for one round."""


class Service(ManifestPart):
    variable: Variable
    """It holds the service's address. A replay sets it to the stand-in's."""
    kind: Literal["recorded model replies", "recorded service"]
    exchanges: Sha


class BundleStandIns(ManifestPart):
    stage: Sha | None = None
    """The tools, and the scene or recording of the subject and of each regression."""
    tool_code: Files = {}
    services: tuple[Service, ...] = ()
    shapes: dict[str, tuple[str, ...]] = {}
    """For each request that was made, by its digest, the digests of the fields that its answers had."""


class OracleCheck(ManifestPart):
    kind: CheckKind
    name: str
    detail: JsonValue = None
    """The wrong decision, an event's fields, or a crash's frames."""


class Oracle(ManifestPart):
    version: Literal[1]
    failure: tuple[OracleCheck, ...] = Field(min_length=1)
    """A round is a hit if it fails every one of these."""
    success: tuple[OracleCheck, ...]
    """A round succeeds if it finishes, is not silent, and meets every one of these."""
    standard: Sha | None = None
    """The rules and the answer keys. They are never unpacked where the agent runs."""
    rule_code: Files = {}
    rounds: int = Field(ge=1, le=MOST_ROUNDS)
    hits: int = Field(ge=0, le=MOST_ROUNDS)
    """How many of those rounds were hits at collection."""
    least_hit_rate: float = Field(gt=0, le=1)


class Trace(ManifestPart):
    trace_ids: tuple[str, ...] = ()
    span_ids: tuple[str, ...] = ()


class Original(ManifestPart):
    """The bundle before redaction, under AES-256-GCM."""

    digest: Sha
    key_id: str
    expires: AwareDatetime


class SanitiserRecord(ManifestPart):
    version: str
    counts: dict[str, int]
    """How many values of each type were replaced."""
    unread: tuple[SafePath, ...] = ()
    """Binary files. They were searched only for keys, e-mail addresses and the values found elsewhere."""
    survived: bool
    """Whether the failure still showed afterwards."""
    needs_redacted_code: bool = False
    """The code as it was before redaction does not fail on the redacted data, so a fix must start from this code."""
    original: Original | None = None


class Parent(ManifestPart):
    digest: Sha
    removed: tuple[str, ...]
    reducer: str
    same_fingerprint: bool


class Manifest(ManifestPart):
    schema_: Literal["coding.debug.reproBundle.v1"] = Field(alias="schema")
    digest: Sha
    """Of the canonical JSON of all the rest. It is the bundle's name."""
    subject: Subject
    code: Code
    runtime: Runtime
    surroundings: Surroundings
    entry: EntryPoint
    stand_ins: BundleStandIns
    oracle: Oracle
    trace: Trace = Trace()
    receipts: tuple[str, ...] = ()
    """References to records kept elsewhere, such as a ticket or a payment's receipt. They are never fetched."""
    provenance: dict[str, JsonValue]
    """A PROV-JSON document."""
    sanitiser: SanitiserRecord
    parent: Parent | None = None
    """For a minimised bundle."""
    blobs: dict[Sha, Annotated[int, Field(ge=0)]]
    """Each blob's size in bytes."""
