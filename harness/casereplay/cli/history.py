"""The `log` and `adopt` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, say, table
from casereplay.model.words import count

if TYPE_CHECKING:
    from casereplay.store.chain import LogCheck


def log(
    verify: Annotated[bool, typer.Option("--verify", help="Check that no entry was edited, removed or moved.")] = False,
    head: Annotated[
        str | None,
        typer.Option("--head", metavar="HEAD", help="Also check that the log still has a head that you noted earlier."),
    ] = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show who built, ran, ruled, exported and forgot."""
    opened = casereplay.Study(study or ".", store)
    if verify or head is not None:
        log_check = casereplay.verify_log(opened, head=head)
        if as_json:
            emit(log_check.model_dump(mode="json"))
        else:
            _print_log_check(log_check, head)
        raise typer.Exit(int(not log_check.valid))

    entries = casereplay.log(opened)
    if as_json:
        emit({"entries": [entry.model_dump(mode="json") for entry in entries]})
        return
    if not entries:
        say(f"Nothing has happened yet.\nNext: {command('build', study=study, store=store)}.")
        return
    rows = [[f"{entry.at:%Y-%m-%d %H:%M:%S}", entry.who or "", entry.kind, entry.summary] for entry in entries]
    table(["when (UTC)", "who", "kind", "what"], rows)
    say(f"\n{count(len(entries), 'entry', 'entries')}.")
    say(f"Next: {command('score', 'RUN', study=study, store=store)} scores any run on today's answer keys.")


def _print_log_check(log_check: "LogCheck", noted_head: str | None) -> None:
    if not log_check.valid:
        say("The log has been changed.")
        for problem in log_check.problems:
            say(problem)
        return
    entries = count(log_check.entries, "entry", "entries")
    if log_check.head is None:
        say(f"The log has {entries} and no chain, so nothing was checked. The next entry starts one.")
        return
    if noted_head:
        say(f"The chain holds, over {entries}, and passes through the head given.")
    else:
        say(f"The chain holds, over {entries}.")
    say(f"Head: {log_check.head}")
    paragraph("Note it elsewhere. Only `log --verify --head HEAD` can show a log that was cut short or rewritten.")


def adopt(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Keep the store of a study that was renamed or moved."""
    entry = casereplay.adopt(casereplay.Study(study or ".", store))
    if as_json:
        emit(entry.model_dump(mode="json"))
        return
    say(f"{entry.summary}.")
    say(f"Next: {command('log', study=study, store=store)} shows the runs and rulings that now count for it.")
