"""Adds incidents."""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, String

from casereplay.store.triggers import make_append_only

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "incidents",
        Column("ticket", String, primary_key=True),
        Column("revision", Integer, primary_key=True),
        Column("digest", String, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    make_append_only(op.get_bind(), ["incidents"])
