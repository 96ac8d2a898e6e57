"""The commands that replay a bundle: `bundle replay`, `bundle prove` and `bundle drill`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from casereplay.cli.bundles.options import BundleArgument, KeyOption, RegistryOption, RunnerOption
from casereplay.cli.bundles.output import finish
from casereplay.cli.options import AsJson
from casereplay.cli.terminal import command, paragraph, progress_bar, say, table
from casereplay.model.words import count, listed, percent

if TYPE_CHECKING:
    from casereplay.bundles.proof import BundleProof
    from casereplay.bundles.replay import ReplayReceipt


def replay(
    file: BundleArgument,
    runner: RunnerOption = "local",
    code: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Run this folder's code in place of the bundle's.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the receipt and its artifacts here.")] = None,
    key: KeyOption = None,
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Reproduce the failure from an empty folder. This needs no study or store.

    This RUNS THE BUNDLE'S CODE, with your rights. For a bundle from someone else, use --runner container.
    """
    from casereplay.bundles.commands.replay import replay

    receipt = replay(file, runner=runner, code=code, out=out, key=key, registry=registry)
    if receipt.rounds and not as_json:
        _print_receipt(receipt)
    next_step = ""
    if not code:
        unpack_command = command("bundle", "unpack", file, "DIR")
        prove_command = command("bundle", "prove", file, "--new", "DIR")
        next_step = f"run {unpack_command}, fix the code, and run {prove_command}"
    finish(receipt, success="REPRODUCED", as_json=as_json, notes=receipt.notes, next_step=next_step)


def _print_receipt(receipt: "ReplayReceipt") -> None:
    seconds = (receipt.finished_at - receipt.started_at).total_seconds()
    say(f"Bundle {receipt.bundle}")
    say(f"The cold start took {seconds:.1f} s on the {receipt.runner} runner. Network: {receipt.network}.")
    if receipt.interval:
        low, high = map(percent, receipt.interval)
        say(f"With seed {receipt.seed}, it fails in {low} to {high} of rounds, at 95% confidence.")


def prove(
    file: BundleArgument,
    new: Annotated[Path, typer.Option(metavar="DIR", help="The folder with the fix. Only the code is taken from it.")],
    runner: RunnerOption = "local",
    gate: Annotated[
        bool,
        typer.Option(
            "--gate",
            help="Make ten cold starts on each runner. In all of them, the old code must fail and the new succeed.",
        ),
    ] = False,
    regression: Annotated[
        list[str] | None, typer.Option(metavar="BUNDLE", help="Another bundle that the fix must pass. Repeatable.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(metavar="N", help="How often to run the new code. Default: 50, or 10 for a command.")
    ] = None,
    key: KeyOption = None,
    registry: RegistryOption = None,
    as_json: AsJson = False,
) -> None:
    """Show that the bundle's code fails and the new code succeeds, by the bundle's own rules.

    This runs both. For a bundle from someone else, use --runner container. Note that --gate uses the local runner too.
    """
    from casereplay.bundles.commands.replay import prove

    with progress_bar() as progress:
        proof = prove(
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
    if proof.cold_starts and not as_json:
        _print_evidence(proof)
    finish(proof, success="PROVEN_FIX", as_json=as_json, why=_explain_proof(proof), notes=proof.notes)


def _print_evidence(proof: "BundleProof") -> None:
    changes = (f"{path} (deleted)" if path in proof.deleted else path for path in proof.changed)
    say(f"Changed: {listed(changes) or 'nothing'}.")
    rows = [
        [tally.runner, str(tally.starts), str(tally.old_failed), str(tally.new_succeeded)]
        for tally in proof.cold_starts
    ]
    table(["runner", "cold starts", "old failed", "new succeeded"], rows)


def _explain_proof(proof: "BundleProof") -> str:
    if proof.status != "PROVEN_FIX" or proof.old is None:
        return " ".join(proof.reasons)
    explanation = f"The old code failed {proof.old.hits:,} of {count(proof.old.rounds, 'round')}, "
    explanation += f"and the new code succeeded in all {proof.new_rounds:,} (p = {proof.p_value:.2g})."
    if proof.regressions:
        explanation += f" It passes {listed(proof.regressions)} too."
    return explanation


def drill(
    file: BundleArgument, runner: RunnerOption = "local", registry: RegistryOption = None, as_json: AsJson = False
) -> None:
    """Damage copies of a bundle in known ways, and check that each gets the right status. This runs its code."""
    from casereplay.bundles.commands.drill import drill

    with progress_bar() as progress:
        result = drill(file, runner=runner, registry=registry, progress=progress)
    if result.faults and not as_json:
        rows = [[row.fault, row.expected, row.got or "not injected"] for row in result.faults]
        table(["fault", "expected", "got"], rows)
        for row in result.faults:
            if row.got != row.expected:
                paragraph(f"{row.fault.capitalize()}: {row.why}", "- ")
    why = result.why
    if result.status == "PASSED":
        why = "Each injected fault got the expected status."
    finish(result, success="PASSED", as_json=as_json, why=why)
