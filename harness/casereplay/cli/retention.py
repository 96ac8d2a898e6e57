"""The `check`, `forget` and `purge` commands."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown
from casereplay.model.words import count, listed

if TYPE_CHECKING:
    from casereplay.retention.integrity import StoreCheck
    from casereplay.retention.receipt import ErasureReceipt

_MOST_NAMES = 20
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be erased, and erase nothing.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def check(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Verify the store's digests and references, and name what is damaged."""
    with progress_bar() as progress:
        result = casereplay.check(casereplay.Study(study or ".", store), progress=progress)
    if as_json:
        emit(result.model_dump(mode="json"))
    else:
        _print_store_check(result)
    raise typer.Exit(int(not result.valid))


def _print_store_check(result: "StoreCheck") -> None:
    for damage in result.damage:
        paragraph(f"{damage.where}: {damage.problem}", "Damaged: ")
    not_listed = sum(result.damaged.values()) - len(result.damage)
    if not_listed:
        say(f"And {not_listed:,} more like these.")
    for note in result.notes:
        paragraph(note, "Note: ")

    counts = [_count_part(part, number) for part, number in result.checked.items() if number]
    checked = ""
    if counts:
        checked = f"Checked {listed(counts)}. "
    if not result.valid:
        paragraph(f"{checked}{result.store} is damaged.")
        say("Next: keep a copy of it as it is, and restore it from a backup. Sign nothing that rests on it.")
    elif counts:
        paragraph(f"{checked}{result.store} is whole.")
    else:
        paragraph(f"{result.store} is empty.")


def _count_part(part: str, number: int) -> str:
    if part == "log":
        return count(number, "log entry", "log entries")
    return count(number, part)


def forget(
    cases: Annotated[list[str], typer.Argument(metavar="CASE...", help="The ids of the cases.")],
    dry_run: DryRun = False,
    yes: Yes = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Erase cases from the store, its incidents and its files for good, and keep them out of later builds."""
    opened = casereplay.Study(study or ".", store)
    receipt = _confirm_and_erase(partial(casereplay.forget, opened, *cases), dry_run=dry_run, yes=yes)
    if as_json:
        emit(receipt.model_dump(mode="json"))
        return
    _print_receipt(receipt, say)
    if dry_run:
        say(f"Nothing was erased. {command('show', cases[0], study=study, store=store)} shows whose case it is.")
        return
    say(f"Next: deal with what is listed, then {command('build', study=study, store=store)}.")


def purge(
    dry_run: DryRun = False, yes: Yes = False, study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False
) -> None:
    """Erase every case, ruling and run for good. The log and the receipts stay."""
    if not (dry_run or yes or _is_terminal()):
        problem = "`purge` erases every record, and there is no terminal to ask on. Nothing was erased."
        raise casereplay.InputError(problem, "Add --yes to go on, or --dry-run to see what it would erase.")
    opened = casereplay.Study(study or ".", store)
    receipt = _confirm_and_erase(partial(casereplay.purge, opened), dry_run=dry_run, yes=yes)
    if as_json:
        emit(receipt.model_dump(mode="json"))
        return
    _print_receipt(receipt, say)
    if dry_run:
        say("Nothing was erased.")
    else:
        say("The next build reads the exports again, so remove them if their records must not come back.")


def _is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _confirm_and_erase(erase: Callable[..., "ErasureReceipt"], *, dry_run: bool, yes: bool) -> "ErasureReceipt":
    """On a terminal, it first shows what would be erased, and asks whether to go on."""
    if not (dry_run or yes) and _is_terminal():
        _print_receipt(erase(dry_run=True), partial(say, err=True))
        if not typer.confirm("This cannot be undone. Go on?", err=True):
            raise casereplay.InputError("Nothing was erased.")
    return erase(dry_run=dry_run)


def _print_receipt(receipt: "ErasureReceipt", write: Callable[[str], None]) -> None:
    _print_erased(receipt, write)
    _print_remaining(receipt, write)
    if receipt.path:
        write(f"Receipt: {shown(receipt.path)}")


def _print_erased(receipt: "ErasureReceipt", write: Callable[[str], None]) -> None:
    files = receipt.files
    if receipt.at:
        erased = "Erased"
        removed = "Removed"
    else:
        erased = "This erases"
        removed = "It removes"
    what = "every record"
    if receipt.cases:
        what = f"{count(len(receipt.cases), 'case')} ({listed(receipt.cases)})"
    where = f"{count(len(receipt.versions), 'version')} and {count(len(receipt.runs), 'run')}"
    write(f"{erased} {what} from {where}.")
    if receipt.incidents:
        write(f"{erased} {count(len(receipt.incidents), 'incident')}: {listed(receipt.incidents, most=_MOST_NAMES)}.")
    if files.removed:
        write(f"{removed} {count(len(files.removed), 'file')} that casereplay wrote:")
        for path in files.removed:
            write(f"  {shown(path)}")
    for copy in receipt.copies:
        write(f"{removed} the copy from before a migration: {copy}")
    for path, kept in files.rulings_kept.items():
        write(f"The rulings on other cases in {shown(path)} go to {shown(kept)}, which imports as usual.")


def _print_remaining(receipt: "ErasureReceipt", write: Callable[[str], None]) -> None:
    write("\nThe same records may still be in:")
    if receipt.neighbours:
        for table, cases in receipt.neighbours.linked.items():
            write(f"  the scenes of {listed(cases, most=_MOST_NAMES)}, through the link of {table}")
        if receipt.neighbours.quoting:
            quoting = listed(receipt.neighbours.quoting, most=_MOST_NAMES)
            write(f"  the scenes of {quoting}, whose text quotes the customer")
        if receipt.neighbours.unlinked:
            write(f"  any scene, in the tables with no link: {listed(receipt.neighbours.unlinked, most=_MOST_NAMES)}")
    if receipt.exports is None and receipt.cases:
        write("  the exports, and other scenes: the study could not be read, so they cannot be named")
    elif receipt.exports is None:
        write("  the exports: the study could not be read, so they cannot be named")
    else:
        write(f"  the exports, and any documents that they name: {listed(receipt.exports, most=_MOST_NAMES)}")
    for left in receipt.not_reached:
        name = left.name
        if Path(name).is_absolute():
            name = shown(Path(name))
        write(f"  {name}: {left.why}")
    write("  traces, backups, version control, and copies that people have made\n")
