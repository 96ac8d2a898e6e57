"""`bundle replay` and `prove`. Each runs the bundle's code, and neither needs a study or a store."""

from collections.abc import Sequence
from pathlib import Path

from casereplay.bundles import replay as replaying
from casereplay.bundles.bundle import Bundle, Tree
from casereplay.bundles.commands.inspect import PathLike, load
from casereplay.bundles.errors import BundleError
from casereplay.bundles.manifest import MOST_ROUNDS
from casereplay.bundles.proof import GATE_STARTS, BundleProof, ProofBuilder, shared_with_tools
from casereplay.bundles.registry import JournalEntry, Registry
from casereplay.bundles.replay import ReplayReceipt, now, runner_for
from casereplay.bundles.verification import ready
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.system.output_files import write_if_absent

_REDACTED_APART = (
    "The code and the data were redacted together, and the unredacted code does not fail on this data at all. "
    "Make the fix in the folder that `bundle unpack` writes."
)


def replay(
    file: PathLike,
    *,
    runner: str = "local",
    code: PathLike | None = None,
    out: PathLike | None = None,
    key: PathLike | None = None,
    registry: PathLike | None = None,
) -> ReplayReceipt:
    """`code` is a folder whose code runs in place of the bundle's. `out` is one for the receipt and its artifacts."""
    began, kept, digest = now(), Registry(registry), None
    if out is not None and Path(out).exists() and not (Path(out).is_dir() and not any(Path(out).iterdir())):
        raise InputError(f"{out} exists, and is not an empty folder.", "Choose another.")
    try:
        digest = (bundle := load(file, kept, key)).digest
        other = None if code is None else _code(Path(code), bundle)
        with runner_for(ready(bundle), runner) as started:
            receipt = replaying.replay(bundle, started, other)
        if code is not None and other is not None:
            receipt = receipt.model_copy(update={"notes": (*receipt.notes, *_unfit(Path(code), other, bundle))})
    except BundleError as fault:
        receipt = ReplayReceipt.of_fault(fault, runner, began, digest)
    if code is None:
        seconds = receipt.rebuild_seconds
        kept.note(
            JournalEntry(
                at=now(), action="replay", status=receipt.status, bundle=digest, runner=runner, rebuild_seconds=seconds
            )
        )
    for name, content in (receipt.files | {"receipt.json": receipt.model_dump_json(indent=2).encode()}).items():
        if out is not None:
            write_if_absent(Path(out) / name, content)
    return receipt


def prove(
    file: PathLike,
    new: PathLike,
    *,
    runner: str = "local",
    gate: bool = False,
    regressions: Sequence[PathLike] = (),
    rounds: int | None = None,
    key: PathLike | None = None,
    registry: PathLike | None = None,
    progress: Progress = silent,
) -> BundleProof:
    """`new` supplies the code alone. `regressions` are other bundles, whose success oracles it must meet too."""
    if rounds is not None and not 1 <= rounds <= MOST_ROUNDS:
        raise InputError(f"--rounds is {rounds}.", f"Give a number from 1 to {MOST_ROUNDS:,}.")
    kept, folder = Registry(registry), Path(new)
    try:
        bundle, others = ready(load(file, kept, key)), [ready(load(one, kept)) for one in regressions]
        attempt, codes = (
            ProofBuilder(bundle, _code(folder, bundle), rounds, progress),
            [_code(folder, one) for one in others],
        )
        for one, code in zip((bundle, *others), (attempt.new, *codes), strict=True):
            attempt.reasons += _unfit(folder, code, one)
        for name in ("local", "container") if gate else (runner,):
            if not attempt.reasons:
                with runner_for(bundle, name) as started:
                    attempt.on(started, GATE_STARTS if gate else 1)
            for other, code in zip(others, codes, strict=True) if not attempt.reasons else ():
                with runner_for(other, name) as started:
                    attempt.on_other(other, code, started)
        proof = attempt.proof()
    except BundleError as fault:
        old = ReplayReceipt.of_fault(fault, runner, now())
        proof = BundleProof(status="UNPROVEN_FIX", reasons=(f"{fault.code}. {fault.why}",), old=old)
    kept.note(JournalEntry(at=now(), action="prove", status=proof.status, bundle=proof.bundle))
    return proof


def _code(folder: Path, bundle: Bundle) -> Tree:
    from casereplay.bundles.commands.code import code_in  # it brings in the store, which a plain replay can spare

    return code_in(folder, bundle)


def _unfit(folder: Path, code: Tree, bundle: Bundle) -> list[str]:
    """Why running this code would not test it."""
    from casereplay.bundles.commands.code import is_unpacked_from

    is_apart = bundle.manifest.sanitiser.needs_redacted_code and not is_unpacked_from(folder, bundle)
    return [*shared_with_tools(bundle, code), *[_REDACTED_APART] * is_apart]
