"""Adds the grades of judged rules."""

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
    for change in ("update", "delete"):
        op.execute(
            f"create trigger grades_no_{change} before {change} on grades "
            "begin select raise(abort, 'grades are sealed'); end"
        )
