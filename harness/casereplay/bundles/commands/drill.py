"""`bundle drill`."""

from casereplay.bundles.commands.inspect import PathLike, load
from casereplay.bundles.drill import DrillRow, drilled
from casereplay.bundles.errors import BundleError
from casereplay.bundles.registry import Registry
from casereplay.bundles.replay import replay, runner_for
from casereplay.bundles.verification import ready
from casereplay.model.base import Frozen
from casereplay.model.run import Progress, silent


class Drill(Frozen):
    status: str
    """`PASSED` or `FAILED`; or the fault of a bundle that does not reproduce even with none injected."""
    why: str = ""
    faults: tuple[DrillRow, ...] = ()


def drill(
    file: PathLike, *, runner: str = "local", registry: PathLike | None = None, progress: Progress = silent
) -> Drill:
    """The copies stay in memory, and the file is left as it is. It runs the bundle's code."""
    try:
        with runner_for(bundle := ready(load(file, Registry(registry))), runner) as started:
            if (receipt := replay(bundle, started)).status != "REPRODUCED":
                return Drill(status=receipt.status, why=receipt.why)
            rows = tuple(drilled(bundle, started, progress))
    except BundleError as fault:
        return Drill(status=fault.code, why=fault.why)
    return Drill(status="PASSED" if all(row.is_right for row in rows) else "FAILED", faults=rows)
