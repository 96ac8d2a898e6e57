"""`build`, `cases`, `show` and `log`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, CaseSetVersion, StoreAt, StudyAt
from casereplay.cli.retention import check_log
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, table, warn
from casereplay.model.words import count, listed, pairs, plain

if TYPE_CHECKING:
    from casereplay.leaks.explain import TableExplanation


def build(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Rebuild each case's scene, and seal a case set version."""
    from casereplay.cli import changes, results

    with progress_bar() as progress:
        built = casereplay.build(casereplay.Study(study or ".", store), progress=progress)
    warn(built.warnings)
    if as_json:
        return emit(results.as_json(built))
    changes.tell_build(built)
    if built.why and built.why not in built.warnings:
        paragraph(built.why)
    say(f"Digest: {built.digest}")
    audit, run = (command(*words, study=study, store=store) for words in (["audit"], ["run", "AGENT"]))
    return say(f"Next: look for leaks with {audit}, then replay the cases with {run}.")


def refresh(
    add: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Case ids, one to a line, to keep in the set.")
    ] = None,
    since: Annotated[int | None, typer.Option(metavar="N", help="Compare with this version, not the latest.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, but seal nothing.")] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Seal a version from newer exports, and say what has changed."""
    from casereplay.cli import changes, results

    with progress_bar() as progress:
        found = casereplay.refresh(
            casereplay.Study(study or ".", store), add=add or (), since=since, dry_run=dry_run, progress=progress
        )
    warn(found.warnings)
    if as_json:
        return emit(results.as_json(found))
    changes.tell_refresh(found)
    if dry_run:
        return say("Next: run the same command without --dry-run.")
    return say(f"Next: {command('run', 'AGENT', study=study, store=store)} replays this version.")


def cases(
    caseset: CaseSetVersion = None, study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False
) -> None:
    """List the cases with their agreed outcomes."""
    found = casereplay.cases(casereplay.Study(study or ".", store), version=caseset)
    if as_json:
        for case in found:
            emit(case.model_dump(mode="json"))
        return
    rows = [
        [
            c.id,
            f"{c.arrived_at:%Y-%m-%d %H:%M}",
            c.original,
            c.expected,
            ", ".join([*c.tags, *["(held back)"] * c.held_back]),
            c.ruling or "",
        ]
        for c in found
    ]
    table(["case", "arrived (UTC)", "original", "agreed", "tags", "ruling"], rows)
    say(f"\n{count(len(rows), 'case')}.")
    if rows:
        say(f"Next: see what an agent would see with {command('show', rows[0][0], study=study, store=store)}.")


def show(
    case: Annotated[str | None, typer.Argument(metavar="CASE", help="A case's id.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Show every scene.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="For people: add the rows left out, and why.")] = False,
    caseset: CaseSetVersion = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show a scene, exactly as the agent may see it."""
    if every == (case is not None):
        raise casereplay.InputError("`show` takes one case, or --all.", "`casereplay cases` lists the cases.")
    if explain and (every or caseset is not None):
        raise casereplay.InputError("--explain reads today's exports, for one case.", "Leave out --all and --caseset.")
    place, chosen = casereplay.Study(study or ".", store), [] if case is None else [case]
    with progress_bar() if explain else nullcontext() as progress:
        explained = casereplay.explain(place, *chosen, progress=progress) if progress else None
    for scene in [explained] if explained else casereplay.scenes(place, *chosen, version=caseset):
        if as_json:
            emit(scene.model_dump(mode="json"))
            continue
        say(f"Case {scene.id}, as known at {scene.now:%Y-%m-%d %H:%M:%S} UTC\n\nrequest")
        for name, value in scene.request.items():
            say(f"  {name}: " + plain(value).replace("\n", "\n    "))
        for number, text in enumerate(scene.follow_ups, start=1):
            say(f"\nfollow-up {number}, given after the agent's reply\n  " + text.replace("\n", "\n  "))
        for name, rows in scene.tables.items():
            say(f"\n{name}: {count(len(rows), 'row')}")
            if rows:
                table(list(rows[0]), ([plain(value) for value in row.values()] for row in rows), "  ")
            if explained:
                _explain(explained.explanation[name])
        say()
    if not as_json:
        if explained:
            say(f"Hidden in the case source: {listed(explained.hidden_columns, most=100)}.")
        say(
            "The lines marked | hold the future: show them to no agent."
            if explained
            else "That is all that an agent can see, as of the last build."
        )
        again = command("build", study=study, store=store)
        say(f"Next: if any of it was written later, mend the study and {again} again.")


def _explain(story: "TableExplanation") -> None:
    lines = [f"hidden columns: {listed(story.hidden_columns, most=100)}"] * bool(story.hidden_columns)
    lines += [f"left out, {why}: {count(rows, 'row')}" for why, rows in story.reasons.items()]
    lines += [f"  {left.origin} ({left.why}): {pairs(left.row)}" for left in story.left_out]
    lines += [
        f"today, {d.column} is {plain(d.today) or 'empty'}; it was {plain(d.then) or 'empty'} ({d.origin})"
        for d in story.today
    ]
    for line in lines or ["nothing was left out, and nothing has changed since"]:
        say(f"  | {line[:300]}".replace("\n", "\\n"))


def log(
    verify: Annotated[bool, typer.Option("--verify", help="Check that no entry was edited, removed or moved.")] = False,
    head: Annotated[
        str | None, typer.Option("--head", metavar="HEAD", help="Verify, against a head that was noted earlier.")
    ] = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show who built, ran, ruled, exported and forgot."""
    if verify or head is not None:
        return check_log(casereplay.Study(study or ".", store), head, as_json=as_json)
    entries = casereplay.log(casereplay.Study(study or ".", store))
    if as_json:
        return emit({"entries": [entry.model_dump(mode="json") for entry in entries]})
    if not entries:
        return say(f"Nothing has happened yet.\nNext: {command('build', study=study, store=store)}.")
    rows = ([f"{e.at:%Y-%m-%d %H:%M:%S}", e.who or "", e.kind, e.summary] for e in entries)
    table(["when (UTC)", "who", "kind", "what"], rows)
    say(f"\n{count(len(entries), 'entry', 'entries')}.")
    return say(f"Next: {command('score', 'RUN', study=study, store=store)} scores any run on today's answer keys.")


def adopt(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Keep the store of a study that was renamed or moved."""
    entry = casereplay.adopt(casereplay.Study(study or ".", store))
    if as_json:
        return emit(entry.model_dump(mode="json"))
    say(f"{entry.summary}.")
    return say(f"Next: {command('log', study=study, store=store)} shows the runs and rulings that now count for it.")
