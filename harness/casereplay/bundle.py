"""The `bundle` commands as functions: `from casereplay import bundle`."""

from casereplay.bundles.commands.create import create, create_for_command, minimise
from casereplay.bundles.commands.draft import Options
from casereplay.bundles.commands.drill import drill
from casereplay.bundles.commands.inspect import unpack, verify
from casereplay.bundles.commands.registry import aliases, destroy_key, move_alias, stats
from casereplay.bundles.commands.replay import prove, replay

__all__ = [
    "Options", "aliases", "create", "create_for_command", "destroy_key", "drill", "minimise", "move_alias", "prove",
    "replay", "stats", "unpack", "verify",
]  # fmt: skip
