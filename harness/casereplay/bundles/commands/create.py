"""`bundle create`, and `bundle minimise`: the commands that write a bundle."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal

from casereplay.agents.plan import require
from casereplay.bundles.archive import packed, refuse_to_replace
from casereplay.bundles.bundle import Bundle
from casereplay.bundles.collection import FailureSearch, redacted, witnessed
from casereplay.bundles.commands import draft as drafting
from casereplay.bundles.commands.draft import BundleDraft, Options
from casereplay.bundles.commands.inspect import BundleListing, listing, load
from casereplay.bundles.errors import BundleError, FaultCode
from casereplay.bundles.manifest import MOST_ROUNDS
from casereplay.bundles.minimiser import minimised
from casereplay.bundles.originals import enclosed
from casereplay.bundles.provenance import provenance
from casereplay.bundles.registry import JournalEntry, Registry
from casereplay.bundles.replay import now, replay, runner_for
from casereplay.bundles.runners import runner_named
from casereplay.bundles.verification import opened, ready
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.case_sets.written_files import WrittenFile, record_file
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.runs.agent_setup import check_counts
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.system.output_files import write_if_absent

_OFFER = " Nothing was written. --keep-original DAYS adds the original, encrypted, and keeps its key here."
_USUAL = Options()


class CreatedBundle(Frozen):
    status: Literal["READY"] | FaultCode
    why: str = ""
    file: Path | None = None
    bytes: int = 0
    key: Path | None = None
    """Of the encrypted original."""
    contents: BundleListing | None = None
    left_out: dict[str, str] = {}
    warnings: tuple[str, ...] = ()


def create(
    study: Study,
    subject: str,
    agent: str,
    out: PathLike,
    options: Options = _USUAL,
    *,
    registry: PathLike | None = None,
    progress: Progress = silent,
) -> CreatedBundle:
    """Freezes an incident or a case with the agent's code. It needs no earlier run, and only logs the file."""
    draft = lambda: drafting.of_agent(study, subject, agent, options, progress)  # noqa: E731
    created = _collect(draft, Path(out), options, Registry(registry), progress)
    with study.open_store() as store:
        if not store.exists():  # To make one would change the workspace that is being frozen.
            return created
        is_incident = subject in IncidentRepository(study.load(needs_cases=False), store).tickets()
        for what, path in (("a bundle", created.file), ("the key to the original", created.key)):
            if path is None:
                continue
            file = WrittenFile(
                path=path,
                incident=subject if is_incident else None,
                cases=() if is_incident else (subject, *options.regressions),
                registry=Registry(registry).folder.resolve(),
            )
            record_file(store, f"{what} of {subject}", file)
    return created


def create_for_command(
    ticket: str,
    run: str | Sequence[str],
    out: PathLike,
    options: Options = _USUAL,
    *,
    folder: PathLike = ".",
    events: Sequence[str] = (),
    success: Sequence[str] = (),
    timeout: float = 600,
    registry: PathLike | None = None,
    progress: Progress = silent,
) -> CreatedBundle:
    """Freezes any failing command, with its repository's files as its code."""
    if not 0 < timeout <= 1_000_000:
        raise InputError(f"--timeout is {timeout:g}.", "Give seconds, above 0 and up to 1,000,000.")
    draft = lambda: drafting.of_command(ticket, run, Path(folder).resolve(), (events, success), timeout, options)  # noqa: E731
    return _collect(draft, Path(out), options, Registry(registry), progress)


def minimise(
    file: PathLike,
    out: PathLike,
    *,
    runner: str = "local",
    max_rounds: int = 1000,
    registry: PathLike | None = None,
    progress: Progress = silent,
) -> CreatedBundle:
    """Writes a smaller bundle of the same failure, which names this one as its parent. It runs the bundle's code."""
    check_counts(max_rounds=max_rounds)
    refuse_to_replace(Path(out))
    try:
        with runner_for(whole := ready(load(file, Registry(registry))), runner) as started:
            if (receipt := replay(whole, started)).status not in ("REPRODUCED", "NOT_REPRODUCED"):
                return CreatedBundle(status=receipt.status, why=receipt.why)
            return _written(minimised(whole, started, max_rounds, progress), Path(out))
    except BundleError as fault:
        return CreatedBundle(status=fault.code, why=fault.why)


def _collect(
    drafted: Callable[[], BundleDraft], out: Path, options: Options, registry: Registry, progress: Progress
) -> CreatedBundle:
    _check(options)
    refuse_to_replace(out)
    draft = drafted()
    try:
        created = _made(draft, out, options, registry, progress)
    except BundleError as fault:
        created = CreatedBundle(status=fault.code, why=fault.why)
    except InputError:
        registry.note(JournalEntry(at=now(), action="create", status="NOT_COLLECTED"))
        raise
    registry.note(
        JournalEntry(
            at=now(), action="create", status=created.status, bundle=created.contents and created.contents.digest
        )
    )
    top = draft.workspace.top
    left_out = {
        str(p.relative_to(top) if p.is_relative_to(top) else p): why for p, why in draft.workspace.left_out.items()
    }
    return created.model_copy(update={"left_out": left_out, "warnings": tuple(draft.warnings)})


def _made(draft: BundleDraft, out: Path, options: Options, registry: Registry, progress: Progress) -> CreatedBundle:
    bundle, image, began = draft.bundle, None, draft.bundle.manifest.surroundings.clock
    if options.image:
        require("containers", "--image")
        from casereplay.bundles.container import pinned

        bundle = bundle.edited({"runtime.image": (image := pinned(options.image))})
    how = FailureSearch(draft.live, options.oracle, options.rounds is not None, options.least_hit_rate)
    progress("Looking for the failure from a cold start", 0, 2)
    # A container has no network, so what a service answers is recorded outside one.
    with runner_named("container" if image and not draft.live else "local", draft.python, image) as runner:
        original = witnessed(bundle, runner, how)
        subject, commit = original.manifest.subject, original.manifest.code.base.commit
        sources = {subject.kind: subject.id, "study": subject.study, "commit": commit}
        original = original.edited({"provenance": provenance("collection", began, now(), sources)})
        progress("Redacting", 1, 2)
        bundle = redacted(original, runner, draft.sanitiser)
    if image and draft.live and bundle.manifest.sanitiser.survived:
        with runner_for(bundle, "container") as runner:
            if (receipt := replay(bundle, runner)).status not in ("REPRODUCED", "NOT_REPRODUCED"):
                return CreatedBundle(status=receipt.status, why=f"In the image: {receipt.why}")
    try:
        return _written(ready(bundle), out)
    except BundleError as fault:
        if fault.code != "REDACTION_DAMAGE" or not options.keep_original:
            return CreatedBundle(status=fault.code, why=fault.why + _OFFER * (fault.code == "REDACTION_DAMAGE"))
        bundle, key = enclosed(bundle, original, began + timedelta(options.keep_original))
        write_if_absent(key_file := registry.keys / f"{key.id}.json", key.canonical().encode())
        return _written(bundle, out).model_copy(update={"status": fault.code, "why": fault.why, "key": key_file})


def _written(bundle: Bundle, out: Path) -> CreatedBundle:
    opened(content := packed(bundle), str(out))  # what cannot be read back is never written
    if not write_if_absent(out, content):
        refuse_to_replace(out)
    return CreatedBundle(status="READY", file=out.resolve(), bytes=len(content), contents=listing(bundle))


def _check(options: Options) -> None:
    ranges = {
        "--rounds": (options.rounds, 1, MOST_ROUNDS),
        "--seed": (options.seed, 0, 2**31 - 1),
        "--least-hit-rate": (options.least_hit_rate, 0.0001, 1),
        "--keep-original": (options.keep_original, 1, 3650),
    }
    for flag, (given, least, most) in ranges.items():
        if given is not None and not least <= given <= most:
            raise InputError(f"{flag} is {given}.", f"Give a number from {least} to {most:,}.")
