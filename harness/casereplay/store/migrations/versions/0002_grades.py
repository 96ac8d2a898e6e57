"""Adds the grades of judged rules, the log's chain, and the list of forgotten cases."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Integer, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "grades",
        Column("run", Integer, ForeignKey("runs.number"), primary_key=True),
        Column("asked", String, primary_key=True),
        Column("body", String, nullable=False),
    )
    seal = (Column(name, String, nullable=False) for name in ("salt", "whole", "bare", "link"))
    op.create_table("links", Column("id", Integer, primary_key=True), *seal)
    op.create_table("forgotten", Column("case_id", String, primary_key=True))
    for table in ("grades", "links", "forgotten"):
        for change in ("update", "delete"):
            op.execute(
                f"create trigger {table}_no_{change} before {change} on {table} "
                f"begin select raise(abort, '{table} are sealed'); end"
            )
