"""The receipt that `forget` and `purge` give. Without its time and its path, it is also their plan."""

from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from casereplay.case_sets.linked_cases import LinkedCases
from casereplay.model.base import Frozen
from casereplay.retention.outside_files import NotReached
from casereplay.retention.run_files import RemovedFiles


class ErasureReceipt(Frozen):
    """What was erased, and where the same records may remain. It holds ids and paths, and nothing of a case."""

    kind: Literal["forget", "purge"]
    cases: tuple[str, ...]
    """The forgotten cases. It is empty for a purge, which erases all of them."""
    versions: tuple[int, ...]
    runs: tuple[str, ...]
    files: RemovedFiles
    neighbours: LinkedCases | None
    """The other cases whose scenes may show the same customer. It is None for a purge, or if the study is gone."""
    exports: tuple[str, ...] | None
    """The study's source files. It is None if the study is gone."""
    exported: tuple[str, ...]
    """The files outside `runs/` that were left. `not_reached` says why."""
    copies: tuple[str, ...] = ()
    """The copies of the store from before a migration. They are removed."""
    incidents: tuple[str, ...] = ()
    """The tickets of the incidents that are erased."""
    not_reached: tuple[NotReached, ...] = ()
    """Each file and incident that may hold the records and was left, with the reason."""
    at: AwareDatetime | None = None
    """When the records were erased. This and the remaining fields are None in a dry run."""
    who: str | None = None
    head: str | None = None
    """The last link of the log after the erasure."""
    path: Path | None = None
    """The file in which this receipt was saved."""
