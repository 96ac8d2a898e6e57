"""The store's schema. A change here needs a migration, and a test holds the two together."""

import re

from sqlalchemy import Dialect, String, TypeDecorator
from sqlmodel import Field, SQLModel


class Name(TypeDecorator[str]):
    """Text that the user chose. PostgreSQL cannot hold NUL, so there it is escaped. JSON escapes it by itself."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or dialect.name == "sqlite":
            return value
        return re.sub("[\0\1]", lambda found: f"\1{ord(found[0])}", value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or dialect.name == "sqlite":
            return value
        return re.sub("\1([01])", lambda found: chr(int(found[1])), value)


class BlobRow(SQLModel, table=True):
    """A chunk, a scene or an answer key: canonical JSON, compressed, under the digest of its text."""

    __tablename__ = "blobs"
    digest: str = Field(primary_key=True)
    data: bytes


class CaseSetRow(SQLModel, table=True):
    __tablename__ = "casesets"
    version: int = Field(primary_key=True)
    digest: str
    cases: int
    rulings: int
    """How many of the store's rulings had been made when it was sealed."""


class MemberRow(SQLModel, table=True):
    __tablename__ = "members"
    version: int = Field(primary_key=True, foreign_key="casesets.version")
    case_id: str = Field(primary_key=True, sa_type=Name)
    scene: str
    answer: str


class BuildRow(SQLModel, table=True):
    """One reading of the exports. Several give the same version if only open cases or spellings changed."""

    __tablename__ = "builds"
    id: int | None = Field(default=None, primary_key=True)
    version: int = Field(foreign_key="casesets.version")
    fingerprint: str
    census: str


class RulingRow(SQLModel, table=True):
    __tablename__ = "rulings"
    id: int = Field(primary_key=True)
    body: str


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"
    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    agent: str = Field(sa_type=Name)
    version: int = Field(foreign_key="casesets.version")
    body: str


class TrialRow(SQLModel, table=True):
    __tablename__ = "trials"
    run: int = Field(primary_key=True, foreign_key="runs.number")
    case_id: str = Field(primary_key=True, sa_type=Name)
    planted: str = Field(primary_key=True, sa_type=Name)
    """Empty for the case itself."""
    repeat: int = Field(primary_key=True)
    revision: int = Field(primary_key=True)
    """Nothing stored is changed, so a later revision holds all of an earlier one, and stands in its place."""
    body: bytes


class EventRow(SQLModel, table=True):
    __tablename__ = "events"
    id: int | None = Field(default=None, primary_key=True)
    body: str


class GradeRow(SQLModel, table=True):
    """What a judge answered, under the digest of the rule and what it was shown."""

    __tablename__ = "grades"
    run: int = Field(primary_key=True, foreign_key="runs.number")
    asked: str = Field(primary_key=True)
    body: str
    case_id: str = Field(sa_type=Name)
    """Whose trial was judged, so that `forget` can find it. Empty if that is not known."""


class LinkRow(SQLModel, table=True):
    """The seal of the log entry that has the same id."""

    __tablename__ = "links"
    id: int = Field(primary_key=True)
    salt: str
    """Erased with the entry's content, so that `whole` cannot confirm a guess at it."""
    whole: str
    bare: str
    """The digest of what may be left of the entry once its content is erased."""
    link: str


class ForgottenRow(SQLModel, table=True):
    __tablename__ = "forgotten"
    case_id: str = Field(primary_key=True, sa_type=Name)


class IncidentRow(SQLModel, table=True):
    __tablename__ = "incidents"
    ticket: str = Field(primary_key=True, sa_type=Name)
    revision: int = Field(primary_key=True)
    """The latest stands. Redaction erases those before it."""
    digest: str
    """Of the body, unpacked."""
    body: bytes


TABLES = [
    "blobs",
    "casesets",
    "members",
    "builds",
    "rulings",
    "runs",
    "trials",
    "grades",
    "events",
    "links",
    "forgotten",
    "incidents",
]
"""Named one by one, since SQLModel's own list is shared with any other code in the process."""
