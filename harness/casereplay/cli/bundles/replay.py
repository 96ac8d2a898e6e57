"""The `bundle` commands. Those that write a bundle or keep the registry are in files of their own."""

from pathlib import Path
from typing import Annotated

import typer

from casereplay.cli.bundles import create
from casereplay.cli.bundles import registry as bundles_registry
from casereplay.cli.bundles.output import BundleFile, KeyFile, RegistryAt, RunnerName, finish, tell_contents
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command, paragraph, progress_bar, say, table
from casereplay.model.words import count, listed, percent

app = typer.Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="One file from which another machine reproduces a failure, and judges a fix.\n\n"
    "replay, prove, drill and minimise run the bundle's code. For a bundle from someone else, use --runner container.",
)
app.command("create")(create.create)


@app.command("verify")
def verify(file: BundleFile, key: KeyFile = None, registry: RegistryAt = None, as_json: AsJson = False) -> None:
    """Check a bundle's form and every digest, and list what it holds. It runs nothing."""
    from casereplay.bundles.commands import inspect

    found = inspect.verify(file, key=key, registry=registry)
    if found.contents and not as_json:
        tell_contents(found.contents)
    finish(found, "READY", as_json, command("bundle", "replay", file, "--runner", "container"))


@app.command("replay")
def replay(
    file: BundleFile,
    runner: RunnerName = "local",
    code: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Run this folder's code in place of the bundle's.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the receipt and its artifacts here.")] = None,
    key: KeyFile = None,
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Reproduce the failure from an empty folder. It needs no study or store.

    This RUNS THE BUNDLE'S CODE, with your rights. For a bundle from someone else, use --runner container.
    """
    from casereplay.bundles.commands import replay as replaying

    receipt = replaying.replay(file, runner=runner, code=code, out=out, key=key, registry=registry)
    if not as_json and receipt.rounds:
        seconds = (receipt.finished_at - receipt.started_at).total_seconds()
        say(f"Bundle {receipt.bundle}")
        say(f"Cold start on the {receipt.runner} runner in {seconds:.1f} s. Network: {receipt.network}.")
        if receipt.interval:
            say(f"With seed {receipt.seed}, the hit rate is {' to '.join(map(percent, receipt.interval))}, at 95%.")
    out_of, back = command("bundle", "unpack", file, "DIR"), command("bundle", "prove", file, "--new", "DIR")
    fix = f"{out_of}, mend the code, and {back}"
    finish(receipt, "REPRODUCED", as_json, "" if code else fix, receipt.notes)


@app.command("prove")
def prove(
    file: BundleFile,
    new: Annotated[Path, typer.Option(metavar="DIR", help="The folder with the fix. Only the code is taken from it.")],
    runner: RunnerName = "local",
    gate: Annotated[bool, typer.Option("--gate", help="Ten cold starts on each runner, ten of ten each way.")] = False,
    regression: Annotated[
        list[str] | None, typer.Option(metavar="BUNDLE", help="Another bundle that the fix must pass. Repeatable.")
    ] = None,
    rounds: Annotated[int | None, typer.Option(metavar="N", help="Of the new code: 50, or 10 for a command.")] = None,
    key: KeyFile = None,
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Show that the bundle's code fails and the new code succeeds, on the bundle's own rules.

    This runs both. For a bundle from someone else, use --runner container; --gate uses the local runner too.
    """
    from casereplay.bundles.commands import replay as replaying

    with progress_bar() as progress:
        proof = replaying.prove(
            file,
            new,
            runner=runner,
            gate=gate,
            regressions=regression or (),
            rounds=rounds,
            key=key,
            registry=registry,
            progress=progress,
        )
    if not as_json and proof.cold_starts:
        changes = (f"{path} (deleted)" if path in proof.deleted else path for path in proof.changed)
        say(f"Changed: {listed(changes) or 'nothing'}.")
        rows = ([t.runner, str(t.starts), str(t.old_failed), str(t.new_succeeded)] for t in proof.cold_starts)
        table(["runner", "cold starts", "old failed", "new succeeded"], rows)
    why = " ".join(proof.reasons)
    if proof.status == "PROVEN_FIX" and proof.old:
        passed = f" It passes {listed(proof.regressions)} too." * bool(proof.regressions)
        old = f"The old code failed {proof.old.hits:,} of {count(proof.old.rounds, 'round')}"
        why = f"{old}, and the new succeeded in all {proof.new_rounds:,} (p = {proof.p_value:.2g}).{passed}"
    finish(proof, "PROVEN_FIX", as_json, notes=proof.notes, why=why)


@app.command("unpack")
def unpack(
    file: BundleFile,
    into: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    key: KeyFile = None,
    registry: RegistryAt = None,
    as_json: AsJson = False,
) -> None:
    """Write out the code as it was when it failed, to make a fix from. It runs nothing."""
    from casereplay.bundles.commands import inspect
    from casereplay.bundles.manifest import REQUIREMENTS

    found = inspect.unpack(file, into, key=key, registry=registry)
    why = found.why or f"Its code is in {into}, and the packages that it needs are listed in {REQUIREMENTS}."
    finish(
        found,
        "UNPACKED",
        as_json,
        f"mend the code, then {command('bundle', 'prove', file, '--new', str(into))}",
        why=why,
    )


@app.command("drill")
def drill(file: BundleFile, runner: RunnerName = "local", registry: RegistryAt = None, as_json: AsJson = False) -> None:
    """Inject each fault into a copy, and show that it gets its own code. It runs the bundle's code."""
    from casereplay.bundles.commands import drill as drilling

    with progress_bar() as progress:
        found = drilling.drill(file, runner=runner, registry=registry, progress=progress)
    if found.faults and not as_json:
        table(
            ["fault", "expected", "got"], ([row.fault, row.expected, row.got or "not injected"] for row in found.faults)
        )
        for row in (row for row in found.faults if row.got != row.expected):
            paragraph(f"{row.fault.capitalize()}: {row.why}", "- ")
    finish(
        found, "PASSED", as_json, why=found.why or "Each injected fault got its own code." * (found.status == "PASSED")
    )


app.command("minimise")(create.minimise)
app.command("alias")(bundles_registry.alias)
app.command("stats")(bundles_registry.stats)
app.command("destroy-key")(bundles_registry.destroy_key)
