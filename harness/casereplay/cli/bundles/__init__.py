"""The `bundle` commands."""

from collections.abc import Callable

import typer

from casereplay.cli.bundles import create, inspect, registry, replay

app = typer.Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="Put a failure in one file, so that another machine can reproduce it and test a fix.\n\n"
    "replay, prove, drill and minimise run the bundle's code. For a bundle from someone else, use --runner container.",
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "create": create.create,
    "verify": inspect.verify,
    "replay": replay.replay,
    "prove": replay.prove,
    "unpack": inspect.unpack,
    "drill": replay.drill,
    "minimise": create.minimise,
    "alias": registry.alias,
    "stats": registry.stats,
    "destroy-key": registry.destroy_key,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
