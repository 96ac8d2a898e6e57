"""All that a worker is told about a run."""

from pathlib import Path

from casereplay.agents.plan import Plan
from casereplay.model.base import Frozen, Json
from casereplay.model.tools import Tool


class Setup(Frozen):
    plan: Plan
    tools: dict[str, Tool]
    written: tuple[str, ...]
    """The tables that effects write."""
    study_file: Path
    """Python tools are found from here."""
    database: str | None = None
    """The URL of the container's PostgreSQL. With none, records are in SQLite."""
    told: tuple[dict[str, Json], ...] | None = None
    """The tools' definitions, where those come from a recording."""
