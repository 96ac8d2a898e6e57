"""The commands that write a bundle: `bundle create` and `bundle minimise`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import casereplay
from casereplay.cli.bundles.options import BundleArgument, RegistryOption, RunnerOption
from casereplay.cli.bundles.output import finish, print_contents
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, paragraph, progress_bar, say, shown, warn
from casereplay.model.words import listed

if TYPE_CHECKING:
    from casereplay.bundles.commands.create import CreatedBundle

_DEFAULT_TIMEOUT_SECONDS = 600
OutOption = Annotated[Path, typer.Option(metavar="FILE", help="Where to write the bundle. It must not exist yet.")]
Texts = list[str] | None


def _repeatable(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help_text} Repeatable.")


def create(
    subject: Annotated[
        str, typer.Argument(metavar="T", help="An incident's ticket or a case's id. With --run, any name.")
    ],
    out: OutOption,
    agent: Annotated[Texts, typer.Argument(metavar="[AGENT]", help="One of the study's agents.")] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ARGV", help="A failing command, in quotes, in place of AGENT.")
    ] = None,
    event: Annotated[
        Texts, _repeatable("--event", "JSON", "With --run: the fields of an event that marks the failure.")
    ] = None,
    success: Annotated[
        Texts, _repeatable("--success", "JSON", "With --run: the fields of an event that a fix must report.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="With --run: the time limit for one round. Default: 600.")
    ] = None,
    oracle: Annotated[
        Texts, _repeatable("--oracle", "NAME", "The rule, invariant or crash that counts as the failure.")
    ] = None,
    planted: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use the copy of the case that has this injection.")
    ] = None,
    regression: Annotated[
        Texts, _repeatable("--regression", "CASE|ARGV", "Another case or command that a fix must pass.")
    ] = None,
    fixture: Annotated[
        Texts, _repeatable("--fixture", "GLOB", "Files that the code needs, and that no fix may replace.")
    ] = None,
    omit: Annotated[Texts, _repeatable("--omit", "GLOB", "Files or folders to leave out.")] = None,
    env: Annotated[Texts, _repeatable("--env", "NAME[=VALUE]", "An environment variable that the code needs.")] = None,
    service: Annotated[
        Texts,
        _repeatable("--service", "NAME", "A variable with a service's address. The service is called and recorded."),
    ] = None,
    redact: Annotated[Texts, _repeatable("--redact", "VALUE", "Another value to redact.")] = None,
    receipt: Annotated[Texts, _repeatable("--receipt", "TEXT", "A reference to a record kept elsewhere.")] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="An image with python3 to run in. The bundle pins its digest.")
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many times to try. Default: 10, or 3 for a command, and more if the failure is intermittent.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed for Python's random numbers and hashes.")] = 0,
    least_hit_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="The share of rounds that must fail for a replay to count.")
    ] = None,
    keep_original: Annotated[
        int | None,
        typer.Option(metavar="DAYS", help="If redaction removes the failure, add the original, encrypted."),
    ] = None,
    registry: RegistryOption = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Bundle a failing case, incident or command with its code and surroundings. Your files are not changed."""
    from casereplay.bundles.commands.create import create, create_for_command
    from casereplay.bundles.commands.draft import Options

    options = Options(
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
    arguments = agent or []
    if run is None and (len(arguments) != 1 or event or success or timeout):
        fix = "--event, --success and --timeout go with --run."
        raise casereplay.InputError('Name one agent, or else give --run "COMMAND".', fix)
    if timeout is None:
        timeout = _DEFAULT_TIMEOUT_SECONDS
    with progress_bar() as progress:
        if run is None:
            agents_study = casereplay.Study(study or ".", store)
            created = create(agents_study, subject, arguments[0], out, options, registry=registry, progress=progress)
        else:
            created = create_for_command(
                subject,
                _join_command(run, arguments),
                out,
                options,
                folder=_find_command_folder(study),
                events=event or (),
                success=success or (),
                timeout=timeout,
                registry=registry,
                progress=progress,
            )
    _print_created(created, out, as_json=as_json)


def _join_command(run: str, arguments: list[str]) -> str:
    """Returns the whole command. If the user did not put it in quotes, the rest of it arrives as arguments."""
    if run == "--":
        run = ""
    return f"{run} {shlex.join(arguments)}"


def _find_command_folder(study: Path | None) -> Path:
    if study and study.is_file():
        return study.parent
    return study or Path()


def minimise(
    file: BundleArgument,
    out: OutOption,
    runner: RunnerOption = "local",
    max_rounds: Annotated[int, typer.Option(metavar="N", help="The most rounds that the search may use.")] = 1000,
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Write a smaller bundle of the same failure. This runs the bundle's code."""
    from casereplay.bundles.commands.create import minimise

    with progress_bar() as progress:
        created = minimise(file, out, runner=runner, max_rounds=max_rounds, registry=registry, progress=progress)
    _print_created(created, out, as_json=as_json)


def _print_created(created: "CreatedBundle", out: Path, *, as_json: bool) -> None:
    warn(created.warnings)
    if created.contents and not as_json:
        print_contents(created.contents)
        if created.left_out:
            left_out = listed(f"{path} ({reason})" for path, reason in created.left_out.items())
            paragraph(f"Left out: {left_out}.")
        say(f"Wrote {created.bytes:,} bytes to {shown(out)}.")
        if created.key:
            say(f"The key to the original is {created.key}. Send it separately from the bundle.")
    finish(created, success="READY", as_json=as_json, next_step=command("bundle", "replay", str(out)))
