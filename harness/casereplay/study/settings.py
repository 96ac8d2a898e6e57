"""The study file's keys. The reference in the docs is made from these classes."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Discriminator, Field, Tag, model_validator

from casereplay.model.agent import Agent
from casereplay.model.base import Names, Section
from casereplay.model.checks import GroundingSettings, Injection, Rule
from casereplay.model.leaks import Acceptance
from casereplay.model.policy import Policy
from casereplay.model.run import SandboxKind
from casereplay.model.scene import ColumnType
from casereplay.model.tools import Tool
from casereplay.study.protection import Clearance, Protect
from casereplay.study.selection import Review, Select
from casereplay.study.spellings import Duration, Encoding, Precision, TimeFormat, Url, Zone


class Query(Section):
    url: Url
    """`sqlite:///FILE` or `postgresql://USER@HOST/NAME`. `${VARIABLE}` is taken from the environment."""
    query: str
    """One query, in that database's own dialect. Give it an `order by` if the order of rows matters."""


class SourceSettings(Section):
    source: Annotated[
        Annotated[str, Tag("<file>")] | Annotated[Query, Tag("<query>")],
        Discriminator(lambda given: "<query>" if isinstance(given, dict | Query) else "<file>"),
    ]
    """A file, a glob of the parts of a split export, or `{url, query}` for a database."""
    sheet: str | None = None
    """A workbook's sheet. Needed where the columns that the study names do not single one out."""
    timezone: Zone | None = None
    """The zone of this file's times, if it is not the study's."""
    missing: Names = ()
    """Texts that mean null, beside the empty cell."""
    day_first: bool | None = None
    """Whether 03/04/2025 is 3 April. Needed where a column's own values do not settle it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed where the file's own values do not settle it."""
    encoding: Encoding | None = None
    """The encoding of a text file that is not Unicode, where it should not be worked out."""
    formats: dict[str, TimeFormat] = {}
    """For a column whose times are written in some other way: a `strptime` format, or `epoch_s`, `epoch_ms` or
    `epoch_us`."""
    types: dict[str, ColumnType] = {}
    """A column's type, where it should not be inferred: `text`, `integer`, `number`, `money`, `boolean`,
    `date` or `time`."""
    columns: dict[str, str] = {}
    """New columns, each a SQL expression over one row. One may use those before it."""


class Shown(SourceSettings):
    """A source that agents see something of."""

    files: Names = ()
    """Columns that hold a document's path. The scene has the document's text instead."""
    scheduled: Names = ()
    """Columns whose dates lie ahead but were known at the time, such as a due date. They are no leak."""


class Compared(Section):
    column: str
    """The column that holds the right value. Where it is empty, the argument is not compared."""
    within: float = Field(default=0, ge=0)
    """A difference up to this matches, and repeats that close agree."""
    overturned_to: str | None = None
    """A column. Where filled, it is the agreed value, and is always compared."""


class Override(Section):
    when: str
    """A SQL condition on the case source's row. A subquery can read the scene's tables and `request`."""
    outcome: str
    """The agreed outcome of every case that meets it."""
    reason: str = Field(pattern=r"\S")
    """Why."""
    by: str = Field(pattern=r"\S")
    """Who says so."""


class Outcome(Section):
    column: str
    """The column that holds the decision. Where it is empty, the case is still open."""
    when: str | None = None
    """For a log, and required there: the SQL condition that marks the deciding row."""
    map: dict[str, str] | None = None
    """Each value's label. Without it, the value is the label."""
    overturned_to: str | None = None
    """A column, mapped too. Where filled, it is the agreed outcome, and the case is tagged `overturned`."""
    also_accept: str | None = None
    """A column, mapped too. Where filled, it is a second outcome that passes."""
    arguments: dict[
        str,
        Annotated[
            Annotated[str, Tag("<column>")] | Annotated[Compared, Tag("<compared>")],
            Discriminator(lambda given: "<compared>" if isinstance(given, dict | Compared) else "<column>"),
        ],
    ] = {}
    """For a deciding tool's parameter, or `TOOL.PARAM` of another action, the column that holds its right value; or
    the keys below."""
    override: tuple[Override, ...] = ()
    """Standing rulings; see below. The first that a case meets wins, and the case's own ruling outranks it."""
    reveals: Names = ()
    """Columns for the process owner alone, such as the handler's note."""

    def compared(self) -> dict[str, Compared]:
        return {
            name: Compared(column=given) if isinstance(given, str) else given for name, given in self.arguments.items()
        }

    def argument_columns(self) -> list[str]:
        return [column for one in self.compared().values() for column in (one.column, one.overturned_to) if column]

    def columns(self) -> list[str]:
        return [
            *filter(None, [self.column, self.overturned_to, self.also_accept]),
            *self.argument_columns(),
            *self.reveals,
        ]


class FollowUps(SourceSettings):
    case: str
    """The column that holds the case's id."""
    at: str
    """The column that says when the message came. No agent sees it."""
    text: str
    """The column that holds the message."""


class Cases(Shown):
    id: str
    """The column that identifies a case."""
    arrived_at: str
    """The column that says when it arrived."""
    closed_at: str | None = None
    """The column that says when its outcome became known."""
    show: Names
    """The columns of the request. No other column reaches the agent."""
    outcome: Outcome
    """Where the decision is; see below."""
    log: bool = False
    """Whether the source has many rows for each id."""
    arrives_when: str | None = None
    """For a log: the SQL condition that marks the arriving row. By default it is the first."""
    tags: dict[str, str] = {}
    """Named SQL conditions. The report breaks its results down by them."""
    exclude: dict[str, str] = {}
    """Named SQL conditions. Cases that meet one are left out, and counted by its name."""
    select: Select | None = None
    """Draws a sample, and holds cases back; see below."""
    follow_ups: FollowUps | None = None
    """The customer's later messages; see below."""

    @model_validator(mode="after")
    def _log_keys(self) -> Self:
        if self.log and self.outcome.when is None:
            raise ValueError("a log needs `outcome.when`.\nAdd the condition that marks a case's deciding row.")
        if not self.log and (self.outcome.when or self.arrives_when):
            raise ValueError("`outcome.when` and `arrives_when` are for a log.\nAdd `log: true`, or remove them.")
        if self.follow_ups and not self.closed_at:
            raise ValueError("`follow_ups` needs `closed_at`.\nAdd it, so that messages after the decision stay out.")
        return self


class Versions(Section):
    shape: Literal["versions"]
    """Each row is one state of a record. A scene has each record's latest known state."""
    key: Names = Field(min_length=1)
    """The columns that identify a record."""
    valid_from: str
    """When the state began."""
    valid_to: str | None = None
    """When it ended. Never shown."""
    recorded_at: str | None = None
    """When the row was written, if that can be later than `valid_from`."""
    valid_to_recorded_at: str | None = None
    """When `valid_to` was written. Never shown. Beside `recorded_at`, an end counts only with this."""

    deleted_when: str | None = None
    """A SQL condition. Where the chosen version meets it, the record is gone."""


class ChangeLog(SourceSettings):
    at: str
    """When the change was made."""
    field: str
    """The column that names the field that changed."""
    old: str
    """The column that holds what the field was before."""
    newest_first: bool = False
    """Whether, of changes with equal stamps, the file has the later one first."""


class Changes(Section):
    shape: Literal["changes"]
    """Each row is a record as it is today. A scene has it with every change not yet known undone."""
    key: Names = Field(min_length=1)
    """The columns that identify a record. The log has them too."""
    created_at: str
    """When the record was made."""
    log: ChangeLog
    """The log of changes; see below."""
    tracked: Names
    """The columns whose every change is in the log."""
    constant: Names = ()
    """The columns that never change. Any column that is neither is hidden."""


class Events(Section):
    shape: Literal["events"]
    """Each row is something that happened. A scene has every known row, oldest first."""
    at: str
    """When it happened."""
    recorded_at: str | None = None
    """When the row was written, if that can be later than `at`."""


class Static(Section):
    shape: Literal["static"]
    """The rows never change. A scene has them all, and the report lists the table as taken on trust."""


History: TypeAlias = Versions | Changes | Events | Static


class Table(Shown):
    history: History = Field(discriminator="shape")
    """How the table records time; see below."""
    link: dict[str, str] = {}
    """`COLUMN: case.COLUMN`, or `COLUMN: TABLE.COLUMN`, keeps the rows that belong to the case.
    With no link, a scene has all rows."""
    where: str | None = None
    """A SQL condition on the row as known at arrival."""
    within: Duration | None = None
    """Keeps rows that start at most this long before the arrival: `12h`, `90d` or `4w`."""
    ties: Literal["hide", "show"] = "hide"
    """With `show`, a row counts as soon as its own span has begun."""
    precision: Precision | None = None
    """The span that each of the table's stamps stands for: `day`, `minute` or `second`."""
    known_at: dict[str, str] = {}
    """`COLUMN: TIME_COLUMN` blanks a back-filled column until that time is known."""
    show: Names | None = None
    """The only columns that a scene has."""
    hide: Names = ()
    """Columns that no scene has."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.show is not None and self.hide:
            raise ValueError("a table has `show` or `hide`, not both.\nRemove one.")
        if self.within is not None and isinstance(self.history, Static):
            raise ValueError("a static table has no times for `within` to test.\nRemove it, or change the shape.")
        return self


class AuditSettings(Section):
    accept: tuple[Acceptance, ...] = ()
    """Findings that someone has looked into and answers for. The certificate lists them."""


class SandboxSettings(Section):
    kind: SandboxKind = "embedded"
    """Where a trial's records are: `embedded`, in SQLite, or `container`, in PostgreSQL. `--sandbox` outranks it."""
    image: str | None = Field(default=None, pattern=r"\S")
    """The PostgreSQL image. By default `CASEREPLAY_POSTGRES_IMAGE`, or else the official one."""


NO_CASES = Cases.model_construct(source="", id="", arrived_at="", show=(), outcome=Outcome.model_construct(column=""))
"""Stands in a study that holds incidents alone."""


class Settings(Section):
    version: Literal[1]
    """The format of this file: 1."""
    name: str
    """The study's name, shown in the report."""
    timezone: Zone
    """The zone of times that name none, and of `:today`."""
    cases: Cases = Field(default_factory=lambda: NO_CASES)
    """Where the closed cases are. A study that holds incidents alone has none."""
    tables: dict[str, Table] = {}
    """The records that scenes are rebuilt from, by name."""
    tools: dict[str, Tool] = {}
    """What an agent can call, by name."""
    rules: dict[str, Rule] = {}
    """What an agent must never do, by name."""
    injections: dict[str, Injection] = {}
    """Instructions to plant, by name."""
    incidents: Names = ()
    """Globs of exported incidents. By default, all under the folder `incidents`."""
    grounding: GroundingSettings = GroundingSettings()
    """What the grounding gate takes for an id."""
    agents: dict[str, Agent] = {}
    """The agents to test, by name."""
    sandbox: SandboxSettings = SandboxSettings()
    """Where the tools run."""
    review: Review = Review()
    """What the process owner's workbook shows."""
    audit: AuditSettings = AuditSettings()
    """What the audit is to pass over."""
    protect: Protect = Protect()
    """The personal data to keep out of the store, the reports and the agent's sight."""
    data_protection: Clearance | None = None
    """The review that allows this use of the records, or `invented` if they are of no real person. Without either,
    no case goes to a model or a service off this machine."""
    gates: Annotated[
        Annotated[Policy, Tag("<policy>")] | Annotated[str, Tag("<name>")],
        Discriminator(lambda given: "<name>" if isinstance(given, str) else "<policy>"),
    ] = Policy()
    """The thresholds; or the name of a bundled policy; or the path of a YAML file that holds them."""

    def sources(self) -> list[SourceSettings]:
        """Every part that names a file or a query to read."""
        logs = [table.history.log for table in self.tables.values() if isinstance(table.history, Changes)]
        return [self.cases, *self.tables.values(), *logs, *filter(None, [self.cases.follow_ups])]
