"""All that a worker is told about a run."""

from pathlib import Path

from casereplay.agents.plan import AgentPlan
from casereplay.model.base import Digest, Frozen, Json
from casereplay.model.tools import Tool

DOCUMENT = "a document that not every case is shown"


class FileRules(Frozen):
    """What a worker needs to know to watch the files that a Python agent opens."""

    folder_digest: Digest
    """The digest of the real path of the study's folder. A cluster's worker can recognise it, and is not told it."""
    private: dict[str, str]
    """The files and folders that the agent may not open, each with what it is. A relative path is from the study."""
    since: float
    """When the run began. A file that is newer is the agent's own work, such as a cache."""
    case_exports: dict[Digest, int] = {}
    """The digest and the size of each file of the case source, by which a copy of it is recognised."""


class WorkerSetup(Frozen):
    plan: AgentPlan
    tools: dict[str, Tool]
    written: tuple[str, ...]
    """The tables that effects write."""
    study_file: Path
    """Python tools are found from here."""
    database: str | None = None
    """The address of the container sandbox. With none, the records are in the worker."""
    told: tuple[dict[str, Json], ...] | None = None
    """The tools' definitions, where those come from a recording."""
    file_rules: FileRules | None = None
    """There are none for an agent that runs outside the worker, or for a bundle, which has no study."""
