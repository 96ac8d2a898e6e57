"""`check`, `forget`, `purge` and `log --verify`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown
from casereplay.model.words import count, listed

if TYPE_CHECKING:
    from casereplay.retention.erasure import ErasureReceipt

_NOUNS = {"log": ["log entry", "log entries"]}
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be erased, and erase nothing.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def check(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Verify the store's digests and references, and name what is damaged."""
    with progress_bar() as progress:
        found = casereplay.check(casereplay.Study(study or ".", store), progress=progress)
    if as_json:
        emit(found.model_dump(mode="json"))
        raise typer.Exit(0 if found.valid else 1)
    for damage in found.damage:
        paragraph(f"{damage.where}: {damage.problem}", "Damaged: ")
    if untold := sum(found.damaged.values()) - len(found.damage):
        say(f"And {untold:,} more like these.")
    for note in found.notes:
        paragraph(note, "Note: ")
    counts = [count(n, *_NOUNS.get(part, [part])) for part, n in found.checked.items() if n]
    checked = f"Checked {listed(counts)}. " * bool(counts)
    paragraph(f"{checked}{found.store} is {'damaged' if not found.valid else 'whole' if counts else 'empty'}.")
    if not found.valid:
        say("Next: keep a copy of it as it is, and restore it from a backup. Sign nothing that rests on it.")
    raise typer.Exit(0 if found.valid else 1)


def forget(
    cases: Annotated[list[str], typer.Argument(metavar="CASE...", help="The ids of the cases.")],
    dry_run: DryRun = False,
    yes: Yes = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Erase cases from the store, its incidents and its files for good, and keep them out of later builds."""
    place = casereplay.Study(study or ".", store)
    receipt = _confirmed(lambda dry: casereplay.forget(place, *cases, dry_run=dry), dry_run=dry_run, yes=yes)
    if as_json:
        return emit(receipt.model_dump(mode="json"))
    _tell(receipt, say)
    if dry_run:
        return say(f"Nothing was erased. {command('show', cases[0], study=study, store=store)} shows whose case it is.")
    return say(f"Next: deal with what is listed, then {command('build', study=study, store=store)}.")


def purge(
    dry_run: DryRun = False, yes: Yes = False, study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False
) -> None:
    """Erase every case, ruling and run for good. The log and the receipts stay."""
    if not (dry_run or yes or _is_terminal()):
        problem = "`purge` erases every record, and there is no terminal to ask on. Nothing was erased."
        raise casereplay.InputError(problem, "Add --yes to go on, or --dry-run to see what it would erase.")
    place = casereplay.Study(study or ".", store)
    receipt = _confirmed(lambda dry: casereplay.purge(place, dry_run=dry), dry_run=dry_run, yes=yes)
    if as_json:
        return emit(receipt.model_dump(mode="json"))
    _tell(receipt, say)
    return say("Nothing was erased." if dry_run else "Next: remove the exports, or the next build reads them again.")


def check_log(study: "casereplay.Study", head: str | None, *, as_json: bool) -> None:
    found = casereplay.verify_log(study, head=head)
    entries = count(found.entries, "entry", "entries")
    if as_json:
        emit(found.model_dump(mode="json"))
    elif not found.valid:
        for line in ("The log has been changed.", *found.problems):
            say(line)
    elif found.head is None:
        say(f"The log has {entries} and no chain, so nothing was checked. The next entry starts one.")
    else:
        say(f"The chain holds, over {entries}" + (", and passes through the head given." if head else "."))
        say(f"Head: {found.head}")
        paragraph("Note it elsewhere. Only `log --verify --head HEAD` can show a log that was cut short or rewritten.")
    raise typer.Exit(0 if found.valid else 1)


def _is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _confirmed(erase: Callable[[bool], "ErasureReceipt"], *, dry_run: bool, yes: bool) -> "ErasureReceipt":
    if not (dry_run or yes) and _is_terminal():
        _tell(erase(True), lambda line: say(line, err=True))
        if not typer.confirm("This cannot be undone. Go on?", err=True):
            raise casereplay.InputError("Nothing was erased.")
    return erase(dry_run)


def _tell(receipt: "ErasureReceipt", tell: Callable[[str], None]) -> None:
    _tell_erased(receipt, tell)
    _tell_remaining(receipt, tell)
    if receipt.path:
        tell(f"Receipt: {shown(receipt.path)}")


def _tell_erased(receipt: "ErasureReceipt", tell: Callable[[str], None]) -> None:
    files = receipt.files
    erased = "Erased" if receipt.at else "This erases"
    removed = "Removed" if receipt.at else "It removes"
    what = f"{count(len(receipt.cases), 'case')} ({listed(receipt.cases)})" if receipt.cases else "every record"
    where = f"{count(len(receipt.versions), 'version')} and {count(len(receipt.runs), 'run')}"
    tell(f"{erased} {what} from {where}.")
    if receipt.incidents:
        tell(f"{erased} {count(len(receipt.incidents), 'incident')}: {listed(receipt.incidents, most=20)}.")
    if files.removed:
        tell(f"{removed} {count(len(files.removed), 'file')} that casereplay wrote:")
        for path in files.removed:
            tell(f"  {shown(path)}")
    for copy in receipt.copies:
        tell(f"{removed} the copy from before a migration: {copy}")
    for path, kept in files.rulings_kept.items():
        tell(f"The rulings on other cases in {shown(path)} go to {shown(kept)}, which imports as usual.")


def _tell_remaining(receipt: "ErasureReceipt", tell: Callable[[str], None]) -> None:
    tell("\nThe same records may still be in:")
    if receipt.neighbours:
        for table, cases in receipt.neighbours.linked.items():
            tell(f"  the scenes of {listed(cases, most=20)}, through the link of {table}")
        if receipt.neighbours.quoting:
            tell(f"  the scenes of {listed(receipt.neighbours.quoting, most=20)}, whose text quotes the customer")
        if receipt.neighbours.unlinked:
            tell(f"  any scene, in the tables with no link: {listed(receipt.neighbours.unlinked, most=20)}")
    if receipt.exports is None:
        scenes = ", and other scenes" if receipt.cases else ""
        tell(f"  the exports{scenes}: the study could not be read, so they cannot be named")
    else:
        tell(f"  the exports, and any documents that they name: {listed(receipt.exports, most=20)}")
    for left in receipt.not_reached:
        name = shown(Path(left.name)) if Path(left.name).is_absolute() else left.name
        tell(f"  {name}: {left.why}")
    tell("  traces, backups, version control, and copies that people have made\n")
