"""The manifest, `coding.debug.reproBundle.v1`. The published JSON Schema is made from these classes."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, JsonValue

from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.words import quoted

SCHEMA = "coding.debug.reproBundle.v1"
ORACLE_VERSION = 1
MAX_ROUNDS = 10_000
MAX_TIMEOUT_SECONDS = 1_000_000
SEED_LIMIT = 2**31
"""Every seed is below this."""
UNPACKED_MARKER = ".casereplay-bundle"
"""`bundle unpack` writes the bundle's digest to this file, beside the code."""
REQUIREMENTS_FILE = ".casereplay-requirements.txt"
"""`bundle unpack` lists the packages that the code needs in this file."""
ASK_FOR_A_NEW_BUNDLE = "Nothing was unpacked. Ask its sender to make it again with `bundle create`."
_MAX_PATH_BYTES = 2000
_MAX_NAME_BYTES = 255
_UNSAFE_PATH = re.compile(
    r"""
    [\x00-\x1f\x7f\\:\ud800-\udfff]         # A control character, a backslash, a colon or a surrogate;
    | (^|/)(\.{0,2}|\.git|[. ]+)(/|\Z)      # or a part that is empty, is ".git", or has only dots and spaces.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_safe_path(path: str) -> bool:
    """Returns whether a path stays inside its folder on every system, and names no file of git's or of `unpack`'s."""
    if _UNSAFE_PATH.search(path) or len(path.encode()) > _MAX_PATH_BYTES:
        return False
    for name in path.split("/"):
        if len(name.encode()) > _MAX_NAME_BYTES or name.lower() in (UNPACKED_MARKER, REQUIREMENTS_FILE):
            return False
    return True


def _require_safe_path(path: str) -> str:
    if not is_safe_path(path):
        problem = f"The bundle names the path {quoted(path)}, which could lead out of its folder, or cannot be written."
        raise InputError(problem, ASK_FOR_A_NEW_BUNDLE)
    return path


Sha: TypeAlias = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Commit: TypeAlias = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
SafePath: TypeAlias = Annotated[str, AfterValidator(_require_safe_path)]
Variable: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Text: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Package: TypeAlias = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]
CheckKind: TypeAlias = Literal["rule", "invariant", "event", "fingerprint"]


class ManifestPart(Frozen):
    """A section of the manifest. The docstrings of its fields go into the published schema."""

    model_config = ConfigDict(use_attribute_docstrings=True, allow_inf_nan=False, serialize_by_alias=True)


class BundleFile(ManifestPart):
    """A file, whose content is a blob."""

    digest: Sha
    mode: int = Field(ge=0, le=0o777)
    """The file's permission bits."""


Files: TypeAlias = dict[SafePath, BundleFile]


class Subject(ManifestPart):
    """The case, incident or command that fails."""

    kind: Literal["case", "incident", "command"]
    id: str
    """The case's id, or the ticket."""
    study: str | None = None
    agent: str | None = None
    regressions: tuple[str, ...] = ()
    """The further cases, incidents or commands that a fix must pass."""


class Submodule(ManifestPart):
    """A git submodule of the base commit."""

    commit: Commit
    """The submodule's commit that the base commit names."""
    checked_out: Commit | None


class BaseCommit(ManifestPart):
    """The git commit that the code is based on."""

    commit: Commit | None
    """The commit's id. It is null for a folder that is in no git repository, or has no commit yet."""
    submodules: dict[SafePath, Submodule] = {}
    files: Files
    """The code as it is at that commit."""


class CodeChanges(ManifestPart):
    """The differences between the base commit and the code that failed."""

    onto: Sha
    """The digest of the `base` that the changes were made against."""
    files: dict[SafePath, BundleFile | None]
    """The whole of each file that was changed, added or untracked. A deleted file is null."""


class Code(ManifestPart):
    """The code that failed, as a commit and the changes to it."""

    folder: SafePath | None = None
    """The study's folder, or where the command runs, if that is below the top of the code."""
    base: BaseCommit
    changes: CodeChanges
    fixtures: Files = {}
    """Files that come from the bundle even when other code is tried."""


class Runtime(ManifestPart):
    """The interpreter, packages and image that the code ran with."""

    python: str | None
    """The implementation and version, as in `CPython 3.11.7`. It is null for a command that does not use Python."""
    platform: str
    packages: dict[Package, Package]
    """All the packages that were installed, with their versions."""
    needs: tuple[str, ...]
    """The packages that the code imports, and those that they require. A replay needs the same versions of these."""
    locks: Files = {}
    image: Text | None = None
    """The pinned image: `NAME@sha256:…`, or an image's id."""


class Observed(ManifestPart):
    """What a process found when it started in these surroundings. A replay must find the same."""

    clock: AwareDatetime
    utc_offsets: tuple[int, ...]
    """The time zone's offsets in seconds, at the clock's time and half a year later."""
    locale: str
    encoding: str
    decimal_point: str
    first_draw: float
    """The first number from Python's `random`."""


class Surroundings(ManifestPart):
    """The clock, time zone, locale, seed and variables that a cold start sets."""

    clock: AwareDatetime
    """The time at which a replay starts. The clock runs on from there."""
    zone: Text
    locale: Text
    seed: int = Field(ge=0, lt=SEED_LIMIT)
    environment: dict[Variable, Text] = {}
    """The allowed variables. `{root}` is the top of the restored code."""
    observed: Observed | None


class EntryPoint(ManifestPart):
    """The agent or the commands that a cold start runs."""

    agent: dict[str, JsonValue] | None = None
    """An agent's settings, as in a study file."""
    commands: tuple[Annotated[tuple[Text, ...], Field(min_length=1)], ...] = ()
    """If there is no agent, the failing command, followed by each regression."""
    timeout: float = Field(gt=0, le=MAX_TIMEOUT_SECONDS)
    """The time limit for one round, in seconds."""


class Service(ManifestPart):
    """An outside service whose answers were recorded."""

    variable: Variable
    """The variable that holds the service's address. A replay sets it to the stand-in's address."""
    kind: Literal["recorded model replies", "recorded service"]
    exchanges: Sha


class BundleStandIns(ManifestPart):
    """The tools and recordings that answer the code in place of live systems."""

    stage: Sha | None = None
    """The tools, and the scene or recording of the subject and of each regression."""
    tool_code: Files = {}
    services: tuple[Service, ...] = ()
    shapes: dict[str, tuple[str, ...]] = {}
    """For each request that was made, by its digest, the digests of the fields that its answers had."""


class OracleCheck(ManifestPart):
    """One check that a round can fail."""

    kind: CheckKind
    name: str
    detail: JsonValue = None
    """The wrong decision, an event's fields, or a crash's frames."""


class Oracle(ManifestPart):
    """The checks that define failure and success, and how often the failure must show."""

    version: Literal[1]
    failure: tuple[OracleCheck, ...] = Field(min_length=1)
    """A round is a hit if it fails every one of these."""
    success: tuple[OracleCheck, ...]
    """A round succeeds if it finishes, is not silent, and meets every one of these."""
    standard: Sha | None = None
    """The rules and the answer keys. They are never unpacked where the agent runs."""
    rule_code: Files = {}
    rounds: int = Field(ge=1, le=MAX_ROUNDS)
    hits: int = Field(ge=0, le=MAX_ROUNDS)
    """How many of those rounds were hits at collection."""
    least_hit_rate: float = Field(gt=0, le=1)


class Trace(ManifestPart):
    """The ids of the trace that an incident came from."""

    trace_ids: tuple[str, ...] = ()
    span_ids: tuple[str, ...] = ()


class Original(ManifestPart):
    """The bundle as it was before redaction, encrypted with AES-256-GCM."""

    digest: Sha
    key_id: str
    expires: AwareDatetime


class SanitiserRecord(ManifestPart):
    """A record of what redaction replaced, and whether the failure survived it."""

    version: str
    counts: dict[str, int]
    """How many values of each type were replaced."""
    unread: tuple[SafePath, ...] = ()
    """The binary files. They were searched only for keys, e-mail addresses and the values found elsewhere."""
    survived: bool
    """Whether the failure still showed afterwards."""
    needs_redacted_code: bool = False
    """Whether a fix must start from the redacted code, because the unredacted code passes on the redacted data."""
    original: Original | None = None


class Parent(ManifestPart):
    """The bundle that this one was minimised from."""

    digest: Sha
    removed: tuple[str, ...]
    reducer: str
    same_fingerprint: bool


class Manifest(ManifestPart):
    """The description of a bundle, which names all its blobs by digest."""

    schema_: Literal["coding.debug.reproBundle.v1"] = Field(alias="schema")
    digest: Sha
    """The digest of the canonical JSON of all the other fields. It is the bundle's name."""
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
    """The parent, if this bundle is minimised."""
    blobs: dict[Sha, Annotated[int, Field(ge=0)]]
    """Each blob's size in bytes."""
