"""The commands `bundle replay` and `bundle prove`. Both run the bundle's code, and neither needs a study or a store."""

from collections.abc import Sequence
from pathlib import Path

from casereplay.bundles.bundle import Bundle, Tree
from casereplay.bundles.commands.inspect import PathLike, load_bundle, load_replayable, require_empty_folder
from casereplay.bundles.errors import BundleError
from casereplay.bundles.manifest import MAX_ROUNDS
from casereplay.bundles.proof import GATE_COLD_STARTS, BundleProof, ProofBuilder, find_changes_to_tool_code
from casereplay.bundles.registry import JournalEntry, Registry
from casereplay.bundles.replay import ReplayReceipt, now, open_runner_for, replay_bundle
from casereplay.bundles.verification import check_replayable
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.system.output_files import write_if_absent

_NEEDS_REDACTED_CODE = (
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
    """Reproduces a bundle's failure in a cold start.

    `code` is a folder whose code runs in place of the bundle's. `out` is a folder for the receipt and its artifacts.
    """
    started_at = now()
    bundles = Registry(registry)
    if out is not None and Path(out).exists():
        require_empty_folder(Path(out))
    digest = None
    try:
        bundle = load_bundle(file, bundles, key)
        digest = bundle.digest
        receipt = _replay(bundle, runner, code)
    except BundleError as error:
        receipt = ReplayReceipt.from_error(error, runner, started_at, digest)
    if code is None:  # A replay of other code says nothing about how well bundles reproduce.
        entry = JournalEntry(
            at=now(),
            action="replay",
            status=receipt.status,
            bundle=digest,
            runner=runner,
            rebuild_seconds=receipt.rebuild_seconds,
        )
        bundles.record(entry)
    if out is not None:
        for name, content in receipt.files.items():
            write_if_absent(Path(out) / name, content)
        write_if_absent(Path(out) / "receipt.json", receipt.model_dump_json(indent=2).encode())
    return receipt


def _replay(bundle: Bundle, runner_name: str, code_folder: PathLike | None) -> ReplayReceipt:
    code = None
    notes: list[str] = []
    if code_folder is not None:
        code, notes = _read_new_code(Path(code_folder), bundle)
    check_replayable(bundle)
    with open_runner_for(bundle, runner_name) as runner:
        receipt = replay_bundle(bundle, runner, code=code)
    return receipt.model_copy(update={"notes": (*receipt.notes, *notes)})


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
    """Shows that the bundle's code fails and that the code in the folder `new` succeeds.

    Only code is taken from `new`. `regressions` are other bundles, on which the new code must succeed too. With
    `gate`, both must hold in ten cold starts on each runner.
    """
    if rounds is not None and not 1 <= rounds <= MAX_ROUNDS:
        raise InputError(f"--rounds is {rounds}.", f"Give a number from 1 to {MAX_ROUNDS:,}.")
    bundles = Registry(registry)
    cold_starts_by_runner = {runner: 1}
    if gate:
        cold_starts_by_runner = {"local": GATE_COLD_STARTS, "container": GATE_COLD_STARTS}
    try:
        bundle = load_replayable(file, bundles, key)
        other_bundles = [load_replayable(other, bundles) for other in regressions]
        proof = _build_proof(
            bundle,
            other_bundles,
            folder=Path(new),
            cold_starts_by_runner=cold_starts_by_runner,
            rounds=rounds,
            progress=progress,
        )
    except BundleError as error:
        receipt = ReplayReceipt.from_error(error, runner, now())
        proof = BundleProof(status="UNPROVEN_FIX", reasons=(f"{error.code}. {error.why}",), old=receipt)
    bundles.record(JournalEntry(at=now(), action="prove", status=proof.status, bundle=proof.bundle))
    return proof


def _build_proof(
    bundle: Bundle,
    other_bundles: list[Bundle],
    *,
    folder: Path,
    cold_starts_by_runner: dict[str, int],
    rounds: int | None,
    progress: Progress,
) -> BundleProof:
    new_code, problems = _read_new_code(folder, bundle)
    builder = ProofBuilder(bundle, new_code, rounds, progress)
    builder.reasons += problems
    regressions = []
    for other in other_bundles:
        code, problems = _read_new_code(folder, other)
        builder.reasons += problems
        regressions.append((other, code))

    for runner_name, cold_starts in cold_starts_by_runner.items():
        if builder.reasons:
            break
        with open_runner_for(bundle, runner_name) as runner:
            builder.compare_on(runner, cold_starts)
        if builder.reasons:
            break
        for other, code in regressions:
            with open_runner_for(other, runner_name) as runner:
                builder.check_other_bundle(other, code, runner)
    return builder.build()


def _read_new_code(folder: Path, bundle: Bundle) -> tuple[Tree, list[str]]:
    """Returns the folder's code, and any reasons why running it on this bundle would not really test it."""
    # This module imports the store, which a plain replay can do without.
    from casereplay.bundles.commands.code import is_unpacked_from, read_replacement_code

    code = read_replacement_code(folder, bundle)
    problems = list(find_changes_to_tool_code(bundle, code))
    if bundle.manifest.sanitiser.needs_redacted_code and not is_unpacked_from(folder, bundle):
        problems.append(_NEEDS_REDACTED_CODE)
    return code, problems
