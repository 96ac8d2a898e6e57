"""The arguments and options that several `bundle` commands share."""

from pathlib import Path
from typing import Annotated

import typer

BundleArgument = Annotated[str, typer.Argument(metavar="FILE", help="A bundle's file, or @NAME for an alias.")]
RunnerOption = Annotated[
    str, typer.Option("--runner", metavar="local|container", help="Where to run the bundle's code.")
]
KeyOption = Annotated[
    Path | None, typer.Option("--key", metavar="FILE", help="The key to the bundle's encrypted original.")
]
RegistryOption = Annotated[
    Path | None,
    typer.Option(
        "--registry",
        metavar="DIR",
        help="The folder for aliases, keys and statistics, in place of CASEREPLAY_BUNDLES.",
    ),
]
