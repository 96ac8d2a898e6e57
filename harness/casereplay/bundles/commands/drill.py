"""The `bundle drill` command, which checks that each way of damaging a bundle gets the right status code."""

from casereplay.bundles.commands.inspect import PathLike, load_replayable
from casereplay.bundles.drill import DrillRow, run_drill
from casereplay.bundles.errors import BundleError
from casereplay.bundles.registry import Registry
from casereplay.bundles.replay import open_runner_for, replay_bundle
from casereplay.model.base import Frozen
from casereplay.model.run import Progress, silent


class Drill(Frozen):
    """The result of `bundle drill`."""

    status: str
    """`PASSED` or `FAILED`, or the status code of a bundle that does not reproduce even with no fault injected."""
    why: str = ""
    faults: tuple[DrillRow, ...] = ()


def drill(
    file: PathLike, *, runner: str = "local", registry: PathLike | None = None, progress: Progress = silent
) -> Drill:
    """Injects each fault into a copy of the bundle, in memory, and replays the copy. It runs the bundle's code."""
    try:
        bundle = load_replayable(file, Registry(registry))
        with open_runner_for(bundle, runner) as bundle_runner:
            receipt = replay_bundle(bundle, bundle_runner)
            if receipt.status != "REPRODUCED":
                return Drill(status=receipt.status, why=receipt.why)
            rows = tuple(run_drill(bundle, bundle_runner, progress))
    except BundleError as error:
        return Drill(status=error.code, why=error.why)
    if all(row.is_right for row in rows):
        return Drill(status="PASSED", faults=rows)
    return Drill(status="FAILED", faults=rows)
