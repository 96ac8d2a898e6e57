"""The first schema."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Integer, LargeBinary, String

from casereplay.store.triggers import make_append_only

revision = "0001"
down_revision = None


def _text(name: str) -> Column[str]:
    return Column(name, String, nullable=False)


def _number(name: str, *refers_to: str) -> Column[int]:
    return Column(name, Integer, *map(ForeignKey, refers_to), nullable=False)


def upgrade() -> None:
    op.create_table("blobs", Column("digest", String, primary_key=True), Column("data", LargeBinary, nullable=False))
    op.create_table(
        "casesets", Column("version", Integer, primary_key=True), _text("digest"), _number("cases"), _number("rulings")
    )
    op.create_table(
        "members",
        Column("version", Integer, ForeignKey("casesets.version"), primary_key=True),
        Column("case_id", String, primary_key=True),
        _text("scene"),
        _text("answer"),
    )
    op.create_table(
        "builds",
        Column("id", Integer, primary_key=True),
        _number("version", "casesets.version"),
        _text("fingerprint"),
        _text("census"),
    )
    op.create_table("rulings", Column("id", Integer, primary_key=True), _text("body"))
    op.create_table(
        "runs",
        Column("number", Integer, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        _text("agent"),
        _number("version", "casesets.version"),
        _text("body"),
    )
    op.create_table(
        "trials",
        Column("run", Integer, ForeignKey("runs.number"), primary_key=True),
        Column("case_id", String, primary_key=True),
        Column("planted", String, primary_key=True),
        Column("repeat", Integer, primary_key=True),
        Column("revision", Integer, primary_key=True),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table("events", Column("id", Integer, primary_key=True), _text("body"))

    make_append_only(op.get_bind(), ["blobs", "casesets", "members", "builds", "rulings", "runs", "trials", "events"])
