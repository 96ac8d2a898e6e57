"""The commands that write a bundle: `bundle create` and `bundle minimise`."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal

from casereplay.agents.plan import require
from casereplay.bundles.archive import refuse_to_replace, zip_bundle
from casereplay.bundles.bundle import Bundle
from casereplay.bundles.collection import FailureSearch, observe_failure, redact_bundle
from casereplay.bundles.commands.draft import BundleDraft, Options, draft_for_agent, draft_for_command
from casereplay.bundles.commands.inspect import BundleListing, list_contents, load_replayable
from casereplay.bundles.errors import BundleError, ErrorCode
from casereplay.bundles.manifest import MAX_ROUNDS, MAX_TIMEOUT_SECONDS, SEED_LIMIT
from casereplay.bundles.minimiser import minimise_bundle
from casereplay.bundles.originals import attach_original
from casereplay.bundles.provenance import build_provenance
from casereplay.bundles.registry import JournalEntry, Registry
from casereplay.bundles.replay import now, open_runner_for, replay_bundle
from casereplay.bundles.runner_choice import open_runner
from casereplay.bundles.verification import check_replayable, describe_redaction_damage, open_bundle
from casereplay.bundles.workspace_files import Workspace
from casereplay.case_sets.workspace import PathLike, Study
from casereplay.case_sets.written_files import WrittenFile, record_file
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.runs.agent_setup import check_counts
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.system.output_files import write_if_absent

_DEFAULT_OPTIONS = Options()
_MIN_HIT_RATE = 0.0001
_MAX_DAYS_TO_KEEP_ORIGINAL = 3650


class CreatedBundle(Frozen):
    """The result of `bundle create` or `bundle minimise`."""

    status: Literal["READY"] | ErrorCode
    why: str = ""
    file: Path | None = None
    bytes: int = 0
    key: Path | None = None
    """The file with the key to the encrypted original, if one was kept."""
    contents: BundleListing | None = None
    left_out: dict[str, str] = {}
    """The files that were kept out of the bundle, each with the reason."""
    warnings: tuple[str, ...] = ()


def create(
    study: Study,
    subject: str,
    agent: str,
    out: PathLike,
    options: Options = _DEFAULT_OPTIONS,
    *,
    registry: PathLike | None = None,
    progress: Progress = silent,
) -> CreatedBundle:
    """Bundles a failing incident or case with the agent's code.

    It needs no earlier run. Its only change to the study is to log the file in the store, if there is a store.
    """
    _check_options(options)
    refuse_to_replace(Path(out))
    draft = draft_for_agent(study, subject, agent, options, progress)
    created = _collect(draft, Path(out), options, Registry(registry), progress)
    _log_written_files(study, subject, options.regressions, created, Registry(registry))
    return created


def create_for_command(
    ticket: str,
    run: str | Sequence[str],
    out: PathLike,
    options: Options = _DEFAULT_OPTIONS,
    *,
    folder: PathLike = ".",
    events: Sequence[str] = (),
    success: Sequence[str] = (),
    timeout: float = 600,
    registry: PathLike | None = None,
    progress: Progress = silent,
) -> CreatedBundle:
    """Bundles any failing command, with the files of its repository as its code.

    `events` are the JSON events that mark the failure, and `success` are those that a fix must report.
    """
    if not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise InputError(f"--timeout is {timeout:g}.", f"Give seconds, above 0 and up to {MAX_TIMEOUT_SECONDS:,}.")
    _check_options(options)
    refuse_to_replace(Path(out))
    draft = draft_for_command(
        ticket,
        run,
        Path(folder).resolve(),
        options,
        failure_events=events,
        success_events=success,
        timeout=timeout,
    )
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
        parent = load_replayable(file, Registry(registry))
        with open_runner_for(parent, runner) as bundle_runner:
            receipt = replay_bundle(parent, bundle_runner)
            if receipt.status not in ("REPRODUCED", "NOT_REPRODUCED"):
                return CreatedBundle(status=receipt.status, why=receipt.why)
            smaller = minimise_bundle(parent, bundle_runner, max_rounds, progress)
            return _write_bundle(smaller, Path(out))
    except BundleError as error:
        return CreatedBundle(status=error.code, why=error.why)


def _check_options(options: Options) -> None:
    ranges = {
        "--rounds": (options.rounds, 1, MAX_ROUNDS),
        "--seed": (options.seed, 0, SEED_LIMIT - 1),
        "--least-hit-rate": (options.least_hit_rate, _MIN_HIT_RATE, 1),
        "--keep-original": (options.keep_original, 1, _MAX_DAYS_TO_KEEP_ORIGINAL),
    }
    for flag, (value, minimum, maximum) in ranges.items():
        if value is not None and not minimum <= value <= maximum:
            raise InputError(f"{flag} is {value}.", f"Give a number from {minimum} to {maximum:,}.")


def _collect(draft: BundleDraft, out: Path, options: Options, registry: Registry, progress: Progress) -> CreatedBundle:
    """Turns a draft into a bundle's file, and records the attempt in the registry's journal."""
    try:
        original, redacted = _observe_and_redact(draft, options, progress)
        if redacted.manifest.sanitiser.survived:
            check_replayable(redacted)
            created = _write_bundle(redacted, out)
        else:
            created = _report_redaction_damage(redacted, original, out, options.keep_original, registry)
    except BundleError as error:
        created = CreatedBundle(status=error.code, why=error.why)
    except InputError:
        registry.record(JournalEntry(at=now(), action="create", status="NOT_COLLECTED"))
        raise
    digest = created.contents.digest if created.contents else None
    registry.record(JournalEntry(at=now(), action="create", status=created.status, bundle=digest))
    return created.model_copy(update={"left_out": _list_left_out(draft.workspace), "warnings": tuple(draft.warnings)})


def _observe_and_redact(draft: BundleDraft, options: Options, progress: Progress) -> tuple[Bundle, Bundle]:
    """Returns the bundle before redaction, and after it."""
    bundle = draft.bundle
    image = None
    if options.image:
        require("containers", "--image")
        from casereplay.bundles.container import pin_image

        image = pin_image(options.image)
        bundle = bundle.with_changes({"runtime.image": image})
    search = FailureSearch(
        live_services=draft.live_services,
        check_names=options.oracle,
        has_fixed_rounds=options.rounds is not None,
        least_hit_rate=options.least_hit_rate,
    )
    # A container has no network, so live services are recorded outside it, and the image is tried afterwards.
    runner_name = "container" if image and not draft.live_services else "local"
    progress("Looking for the failure from a cold start", 0, 2)
    with open_runner(runner_name, draft.python, image) as runner:
        original = _add_provenance(observe_failure(bundle, runner, search))
        progress("Redacting", 1, 2)
        redacted = redact_bundle(original, runner, draft.sanitiser)
    if image and draft.live_services and redacted.manifest.sanitiser.survived:
        _check_in_image(redacted)
    return original, redacted


def _add_provenance(bundle: Bundle) -> Bundle:
    manifest = bundle.manifest
    subject = manifest.subject
    sources = {subject.kind: subject.id, "study": subject.study, "commit": manifest.code.base.commit}
    provenance = build_provenance("collection", manifest.surroundings.clock, now(), sources)
    return bundle.with_changes({"provenance": provenance})


def _check_in_image(bundle: Bundle) -> None:
    with open_runner_for(bundle, "container") as runner:
        receipt = replay_bundle(bundle, runner)
    if receipt.status not in ("REPRODUCED", "NOT_REPRODUCED"):
        raise BundleError(receipt.status, f"In the image: {receipt.why}")


def _report_redaction_damage(
    redacted: Bundle, original: Bundle, out: Path, days_to_keep: int | None, registry: Registry
) -> CreatedBundle:
    """Handles a failure that redaction removed. It writes a bundle only if the user asked to keep the original."""
    why = describe_redaction_damage(redacted)
    if not days_to_keep:
        why += " Nothing was written. --keep-original DAYS adds the original, encrypted, and keeps its key here."
        return CreatedBundle(status="REDACTION_DAMAGE", why=why)
    expires = original.manifest.surroundings.clock + timedelta(days=days_to_keep)
    bundle, key = attach_original(redacted, original, expires)
    key_file = registry.keys / f"{key.id}.json"
    write_if_absent(key_file, key.canonical().encode())
    return _write_bundle(bundle, out).model_copy(update={"status": "REDACTION_DAMAGE", "why": why, "key": key_file})


def _write_bundle(bundle: Bundle, out: Path) -> CreatedBundle:
    content = zip_bundle(bundle)
    open_bundle(content, str(out))  # A file that could not be read back is never written.
    if not write_if_absent(out, content):
        refuse_to_replace(out)
    return CreatedBundle(status="READY", file=out.resolve(), bytes=len(content), contents=list_contents(bundle))


def _list_left_out(workspace: Workspace) -> dict[str, str]:
    left_out = {}
    for path, reason in workspace.left_out.items():
        if path.is_relative_to(workspace.top):
            path = path.relative_to(workspace.top)
        left_out[str(path)] = reason.value
    return left_out


def _log_written_files(
    study: Study, subject: str, regressions: Sequence[str], created: CreatedBundle, registry: Registry
) -> None:
    """Logs the bundle and its key in the study's store, so that they can be found when a customer is forgotten."""
    with study.open_store() as store:
        if not store.exists():  # Making a store would change the workspace that is being bundled.
            return
        incident = None
        cases: tuple[str, ...] = ()
        if subject in IncidentRepository(study.load(needs_cases=False), store).tickets():
            incident = subject
        else:
            cases = (subject, *regressions)
        for description, path in (("a bundle", created.file), ("the key to the original", created.key)):
            if path is not None:
                file = WrittenFile(path=path, incident=incident, cases=cases, registry=registry.folder.resolve())
                record_file(store, f"{description} of {subject}", file)
