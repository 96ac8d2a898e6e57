"""The `incident` commands."""

from collections.abc import Callable

import typer

from casereplay.cli.incidents import guards, keeping, replays

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="From a live failure to a proven regression case.")
_COMMANDS: dict[str, Callable[..., None]] = {
    "import": keeping.import_,
    "show": keeping.show,
    "list": keeping.list_,
    "set": keeping.set_,
    "reproduce": replays.reproduce,
    "redact": replays.redact,
    "minimise": replays.minimise,
    "whatif": replays.whatif,
    "prove": guards.prove,
    "export": keeping.export,
    "check": guards.check,
    "sweep": guards.sweep,
    "forget": keeping.forget,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
