"""`bundle create` and `bundle minimise`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import casereplay
from casereplay.cli.bundles.output import BundleFile, RegistryAt, RunnerName, finish, tell_contents
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, paragraph, progress_bar, say, shown, warn
from casereplay.model.words import listed

if TYPE_CHECKING:
    from casereplay.bundles.commands.create import CreatedBundle

Out = Annotated[Path, typer.Option(metavar="FILE", help="Where to write it. It must not exist yet.")]
Texts = list[str] | None


def _each(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeatable.")


def create(
    subject: Annotated[
        str, typer.Argument(metavar="T", help="An incident's ticket or a case's id; with --run, any name.")
    ],
    out: Out,
    agent: Annotated[Texts, typer.Argument(metavar="[AGENT]", help="One of the study's agents.")] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ARGV", help="A failing command, in quotes, in place of AGENT.")
    ] = None,
    event: Annotated[
        Texts, _each("--event", "JSON", "With --run: the fields of the event that is the failure.")
    ] = None,
    success: Annotated[Texts, _each("--success", "JSON", "With --run: those of one that a fix must report.")] = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="With --run: for one round. 600.")] = None,
    oracle: Annotated[Texts, _each("--oracle", "NAME", "The rule, invariant or crash that is the failure.")] = None,
    planted: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use the case's copy with this injection.")
    ] = None,
    regression: Annotated[
        Texts, _each("--regression", "CASE|ARGV", "A case, or command, that a fix must pass.")
    ] = None,
    fixture: Annotated[Texts, _each("--fixture", "GLOB", "Files that it needs, and that no fix may replace.")] = None,
    omit: Annotated[Texts, _each("--omit", "GLOB", "Files or folders to leave out.")] = None,
    env: Annotated[Texts, _each("--env", "NAME[=VALUE]", "A variable that it needs.")] = None,
    service: Annotated[
        Texts, _each("--service", "NAME", "A variable with a service's address: it is called, and recorded.")
    ] = None,
    redact: Annotated[Texts, _each("--redact", "VALUE", "A further value to replace.")] = None,
    receipt: Annotated[Texts, _each("--receipt", "TEXT", "A reference to a record kept elsewhere.")] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="An image with python3, pinned by its digest.")
    ] = None,
    rounds: Annotated[int | None, typer.Option(metavar="N", help="10, or 3 for a command; more if it wavers.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For Python's random numbers and hashes.")] = 0,
    least_hit_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of the rounds, for a replay to count.")
    ] = None,
    keep_original: Annotated[
        int | None, typer.Option(metavar="DAYS", help="If redaction loses the failure, add the original, encrypted.")
    ] = None,
    registry: RegistryAt = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Freeze a failing case, incident or command with its code and surroundings. It changes nothing here."""
    from casereplay.bundles.commands import create as creating
    from casereplay.bundles.commands import draft

    options = draft.Options(
        fixtures=fixture or (),
        omit=omit or (),
        env=env or (),
        services=service or (),
        regressions=regression or (),
        receipts=receipt or (),
        redact=redact or (),
        oracle=oracle or (),
        planted=planted,
        image=image,
        seed=seed,
        rounds=rounds,
        least_hit_rate=least_hit_rate,
        keep_original=keep_original,
    )
    if run is None and (len(agent or ()) != 1 or event or success or timeout):
        mend = "--event, --success and --timeout go with --run."
        raise casereplay.InputError('Name one agent, or else give --run "COMMAND".', mend)
    with progress_bar() as progress:
        if run is None:
            where = casereplay.Study(study or ".", store)
            made = creating.create(
                where, subject, (agent or [""])[0], out, options, registry=registry, progress=progress
            )
        else:
            made = creating.create_for_command(
                subject,
                f"{'' if run == '--' else run} {shlex.join(agent or ())}",  # if it had no quotes
                out,
                options,
                folder=study.parent if study and study.is_file() else study or ".",
                events=event or (),
                success=success or (),
                timeout=600 if timeout is None else timeout,
                registry=registry,
                progress=progress,
            )
    _tell(made, out, as_json)


def minimise(
    file: BundleFile,
    out: Out,
    runner: RunnerName = "local",
    max_rounds: Annotated[int, typer.Option(metavar="N", help="The most that the search may use.")] = 1000,
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Write a smaller bundle of the same failure. It runs the bundle's code."""
    from casereplay.bundles.commands import create as creating

    with progress_bar() as progress:
        made = creating.minimise(file, out, runner=runner, max_rounds=max_rounds, registry=registry, progress=progress)
    _tell(made, out, as_json)


def _tell(made: "CreatedBundle", out: Path, as_json: bool) -> None:
    warn(made.warnings)
    if made.contents and not as_json:
        tell_contents(made.contents)
        if made.left_out:
            paragraph(f"Left out: {listed(f'{path} ({why})' for path, why in made.left_out.items())}.")
        say(f"Wrote {made.bytes:,} bytes to {shown(out)}.")
        if made.key:
            say(f"The original's key is {made.key}. Send it by another way than the bundle.")
    finish(made, "READY", as_json, command("bundle", "replay", str(out)))
