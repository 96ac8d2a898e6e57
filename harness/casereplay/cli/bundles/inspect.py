"""The commands that run none of a bundle's code: `bundle verify` and `bundle unpack`."""

from pathlib import Path
from typing import Annotated

import typer

from casereplay.cli.bundles.options import BundleArgument, KeyOption, RegistryOption
from casereplay.cli.bundles.output import finish, print_contents
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command


def verify(
    file: BundleArgument, key: KeyOption = None, registry: RegistryOption = None, as_json: AsJson = False
) -> None:
    """Check a bundle's format and every digest, and list what it holds. This runs none of its code."""
    from casereplay.bundles.commands.inspect import verify

    result = verify(file, key=key, registry=registry)
    if result.contents and not as_json:
        print_contents(result.contents)
    next_step = command("bundle", "replay", file, "--runner", "container")
    finish(result, success="READY", as_json=as_json, next_step=next_step)


def unpack(
    file: BundleArgument,
    into: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    key: KeyOption = None,
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Write out the code as it was when it failed, so that you can fix it. This runs none of that code."""
    from casereplay.bundles.commands.inspect import unpack
    from casereplay.bundles.manifest import REQUIREMENTS_FILE

    result = unpack(file, into, key=key, registry=registry)
    why = result.why or f"The code is in {into}, and the packages that it needs are listed in {REQUIREMENTS_FILE}."
    next_step = f"fix the code, then run {command('bundle', 'prove', file, '--new', str(into))}"
    finish(result, success="UNPACKED", as_json=as_json, why=why, next_step=next_step)
