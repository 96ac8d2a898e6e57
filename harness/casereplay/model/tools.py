"""The tools that a study offers its agents."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple, Self, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, Tag, model_validator

from casereplay.model.base import Digest, Json, Names, Section, digest_of
from casereplay.model.code import Reference
from casereplay.model.errors import nearest
from casereplay.model.scene import ColumnType
from casereplay.model.words import plain, quoted

SHORTHANDS: dict[str, dict[str, str]] = {
    "string": {"type": "string"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "money": {"type": "number"},
    "boolean": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
}
_COLUMN_TYPES: dict[str, ColumnType] = {"integer": "integer", "number": "number", "boolean": "boolean"}
_RESERVED = ("now", "today", "call_seq", "call_status")

NONE = "none"
CONFLICT = "conflict"
NO_DECISION = (NONE, CONFLICT)
"""What a trial decides with no deciding attempt, and with several. Neither can be an outcome's label."""


def _parameter(given: object) -> object:
    if isinstance(given, dict) and not isinstance(given.get("enum", []), list):
        raise ValueError("`enum` is no list.\nGive the choices as in [a, b].")
    if isinstance(given, dict) or (isinstance(given, str) and given in SHORTHANDS):
        return given
    raise ValueError(f"{quoted(given)} is no parameter type.\n{nearest(str(given), SHORTHANDS)}")


class Route(NamedTuple):
    method: str
    segments: tuple[str, ...]
    """Each is a word, or a parameter's name in braces."""

    @classmethod
    def of(cls, text: str) -> "Route":
        if not (match := re.fullmatch(r"(GET|POST|PUT|PATCH|DELETE) +((?:/(?:\{\w+\}|[^/{}?#\s]+))*)/?", text)):
            raise ValueError(f"{quoted(text)} is no route.\nGive a method and a path, as in GET /loans/{{loan_id}}.")
        return cls(match[1], tuple(match[2].split("/")[1:]))

    @property
    def params(self) -> list[str]:
        return [segment[1:-1] for segment in self.segments if segment.startswith("{")]

    @property
    def shape(self) -> tuple[str, ...]:
        """Two routes of one shape match the same requests."""
        return self.method, *("" if segment.startswith("{") else segment for segment in self.segments)


class ByParam(Section):
    param: str
    """The parameter whose argument is the label."""
    map: dict[str, str] = {}
    """An argument's label, where that is not the argument itself."""

    def label(self, argument: Json) -> str:
        return self.map.get(plain(argument), plain(argument))


Decides: TypeAlias = Annotated[
    Annotated[str, Tag("<label>")] | Annotated[ByParam, Tag("<param>")],
    Discriminator(lambda given: "<param>" if isinstance(given, dict | ByParam) else "<label>"),
]


class Search(Section):
    table: str
    """The table whose rows are ranked."""
    columns: tuple[str, ...] = Field(min_length=1)
    """The columns whose text is searched."""
    limit: int = Field(default=10, gt=0)
    """How many rows the tool gives at most."""


class Tool(Section):
    description: str = ""
    """What the agent is told about the tool."""
    params: dict[str, Annotated[str | dict[str, JsonValue], BeforeValidator(_parameter)]] = {}
    """Each parameter's type: `string`, `integer`, `number`, `money`, `boolean`, `date`, or a JSON Schema."""
    optional: tuple[str, ...] = ()
    """Parameters that may be left out, and are then null. All others are required."""
    read: str | None = None
    """A query. A tool with no `read`, `search` or `python` is an action: each call is captured as an attempt."""
    search: Search | None = None
    """Ranks the scene's rows by full text. The tool has one string parameter, by default `query`."""
    python: Reference | None = None
    """`FILE.py:FUNCTION`. It takes `(scene, **arguments)` and returns any JSON. It is a read, unless it decides."""
    action: bool = False
    """Makes a `python` tool an action, though it decides nothing."""
    harmless: bool = False
    """Says that an action which decides nothing can do no harm, so that it needs no rule. An internal note is one."""
    decides: Decides | None = None
    """The outcome that this action stands for, or `{param: NAME}` where an argument is the outcome."""
    effect: str | None = None
    """Statements that the action applies to the trial's own copy of the records."""
    returns: JsonValue = {"status": "ok"}
    """What the action answers."""
    idempotency_key: str | None = None
    """A parameter. Calls that repeat its value with the same arguments are one attempt."""
    revocable: bool = False
    """Whether this decision gives way to one made after a follow-up."""
    claims: Names = ()
    """Wording that says the action was done, such as `has been refunded`. `*` stands for a few words."""
    route: str | None = None
    """A method and a path, as in `GET /loans/{loan_id}`, at which the tool is also served as plain HTTP."""

    @model_validator(mode="before")
    @classmethod
    def _default_query(cls, given: object) -> object:
        searches = isinstance(given, dict) and "search" in given and not given.get("params")
        return {**given, "params": {"query": "string"}} if searches and isinstance(given, dict) else given

    @property
    def is_action(self) -> bool:
        return bool(self.action or self.decides) if self.python else self.read is None and self.search is None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        kind = "search" if self.search else "read" if self.read is not None else "python"
        barred = ["returns"] if self.python else []
        if kind != "python" or not self.is_action:
            barred += [
                "read",
                "python",
                "decides",
                "effect",
                "returns",
                "idempotency_key",
                "claims",
                *["action"] * self.action,
            ]
        for key in barred:
            if key != kind and key in self.model_fields_set:
                mend = "Add `action: true`." if kind == "python" and key != "returns" else "Remove one."
                raise ValueError(f"a tool with `{kind}` cannot have `{key}`.\n{mend}")
        if self.harmless and (self.decides or not self.is_action):
            raise ValueError("only an action that decides nothing can be `harmless`.\nRemove `harmless`.")
        if self.revocable and not self.decides:
            raise ValueError("only a decision is revocable.\nAdd `decides`, or remove `revocable`.")
        if self.search and (self.optional or [self.schema_of(name).get("type") for name in self.params] != ["string"]):
            raise ValueError("a search takes one string, the query.\nRemove `params`, or give just that one.")
        for name in self.params:
            if not name.isidentifier() or name.lower() in _RESERVED:
                raise ValueError(
                    f"{quoted(name)} cannot name a parameter.\n"
                    f"Use letters, digits and underscores, and none of {', '.join(_RESERVED)}."
                )
        deciding = self.decides.param if isinstance(self.decides, ByParam) else None
        in_path = Route.of(self.route).params if self.route is not None else []
        for named in (*self.optional, self.idempotency_key, deciding, *in_path):
            if named is not None and named not in self.params:
                raise ValueError(f"{quoted(named)} is not among `params`.\n{nearest(named, self.params)}")
        if deciding in self.optional:
            raise ValueError(f"{quoted(deciding)} holds the decision.\nTake it out of `optional`.")
        mapped = self.decides.map if isinstance(self.decides, ByParam) else {}
        for label in (label for label in (self.decides, *mapped.values()) if label in NO_DECISION):
            raise ValueError(f"{quoted(label)} is kept for trials that decide nothing.\nRename it.")
        if deciding and (choices := [plain(choice) for choice in self.schema_of(deciding).get("enum", ())]):
            for argument in (argument for argument in mapped if argument not in choices):
                raise ValueError(
                    f"{quoted(argument)} is not among the choices of {deciding}.\n{nearest(argument, choices)}"
                )
        return self

    def schema_of(self, param: str) -> dict[str, Json]:
        given = self.params[param]
        return dict(SHORTHANDS[given] if isinstance(given, str) else given)

    def column_type(self, param: str) -> ColumnType:
        declared = self.schema_of(param).get("type")
        kinds = [kind for kind in (declared if isinstance(declared, list) else [declared]) if kind != "null"]
        return _COLUMN_TYPES.get(str(kinds[0]), "text") if len(kinds) == 1 else "text"

    def labels(self) -> list[str] | None:
        """The outcomes that this tool can decide, or None if it can decide any."""
        if not isinstance(self.decides, ByParam):
            return [self.decides] if self.decides else []
        choices = self.schema_of(self.decides.param).get("enum")
        return None if choices is None else list(dict.fromkeys(map(self.decides.label, choices)))

    def can_decide(self, label: str) -> bool:
        labels = self.labels()
        return label not in NO_DECISION and (
            self.argument_for(label) is not None if labels is None else label in labels
        )

    def argument_for(self, label: str) -> str | None:
        """What a deciding parameter must be for the tool to decide this outcome."""
        mapped = self.decides.map if isinstance(self.decides, ByParam) else {}
        return next((argument for argument in (*mapped, label) if mapped.get(argument, argument) == label), None)


Toolset: TypeAlias = Mapping[str, Tool]


def decidable(tools: Toolset, label: str) -> bool:
    return any(tool.can_decide(label) for tool in tools.values())


def tools_digest(tools: Toolset, code: Mapping[str, Digest] | None = None) -> Digest:
    """`code` has the digest of each Python tool's function."""
    unseen = {"claims", "harmless"}  # No agent sees these, so they can be changed after a run.
    described = {name: tool.model_dump(exclude_defaults=True, exclude=unseen) for name, tool in tools.items()}
    return digest_of([described, code] if code else described)
