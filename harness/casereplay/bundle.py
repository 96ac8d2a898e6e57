"""The `bundle` commands as functions: `from casereplay import bundle`."""

from casereplay.workflows.bundles.creating import create, create_for_command, minimise
from casereplay.workflows.bundles.drafting import Options
from casereplay.workflows.bundles.drilling import drill
from casereplay.workflows.bundles.keeping import aliases, destroy_key, move_alias, stats
from casereplay.workflows.bundles.opening import unpack, verify
from casereplay.workflows.bundles.replaying import prove, replay

__all__ = [
    "Options", "aliases", "create", "create_for_command", "destroy_key", "drill", "minimise", "move_alias", "prove",
    "replay", "stats", "unpack", "verify",
]  # fmt: skip
