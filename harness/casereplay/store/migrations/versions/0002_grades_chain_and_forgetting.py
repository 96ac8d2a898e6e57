"""Adds the grades of judged rules, the log's chain, and the list of forgotten cases."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Integer, String

from casereplay.store.triggers import make_append_only

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "grades",
        Column("run", Integer, ForeignKey("runs.number"), primary_key=True),
        Column("asked", String, primary_key=True),
        Column("body", String, nullable=False),
        Column("case_id", String, nullable=False),
    )
    # `store.tables.LinkRow` explains these four columns.
    digests = (Column(name, String, nullable=False) for name in ("salt", "whole", "bare", "link"))
    op.create_table("links", Column("id", Integer, primary_key=True), *digests)
    op.create_table("forgotten", Column("case_id", String, primary_key=True))
    make_append_only(op.get_bind(), ["grades", "links", "forgotten"])
