"""Prints what several `bundle` commands share: the summary of a bundle's contents, and the final status."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

import typer

from casereplay.cli.terminal import emit, paragraph, say, table
from casereplay.model.words import count, listed, percent

if TYPE_CHECKING:
    from pydantic import BaseModel

    from casereplay.bundles.commands.inspect import BundleListing

_MAX_LISTED_FILES = 30


def finish(
    result: "BaseModel",
    *,
    success: str,
    as_json: bool,
    why: str = "",
    notes: Sequence[str] = (),
    next_step: str = "",
) -> NoReturn:
    """Prints a result's status, and exits with 0 if that is `success` and with 1 if not."""
    fields = result.model_dump(mode="json")
    succeeded = fields["status"] == success
    if as_json:
        emit(fields)
    else:
        paragraph(": ".join(filter(None, [fields["status"], why or fields.get("why")])))
        for note in notes:
            paragraph(note, "- ")
        if succeeded and next_step:
            say(f"Next: {next_step}.")
    raise typer.Exit(0 if succeeded else 1)


def print_contents(contents: "BundleListing") -> None:
    say(f"Bundle {contents.digest}")
    paragraph(_describe_failure(contents))
    _print_files(contents)
    for title, text in _list_details(contents).items():
        if text:
            paragraph(f"{title}: {text}.")


def _describe_failure(contents: "BundleListing") -> str:
    subject = contents.subject
    sentence = f"The {subject.kind} {subject.id}"
    if subject.agent:
        sentence += f", with the agent {subject.agent},"
    sentence += f" failed {contents.hits:,} of {count(contents.rounds, 'round')} on {contents.described}."
    if contents.least_hit_rate < 1:
        sentence += f" A replay must fail in at least {percent(contents.least_hit_rate)} of its rounds."
    return sentence


def _print_files(contents: "BundleListing") -> None:
    """Prints a table of the files, with the unchanged ones last."""
    from casereplay.bundles.commands.inspect import AS_COMMITTED

    if contents.commit:
        say(f"The code is based on commit {contents.commit}:")
    else:
        say("The code is not based on a commit:")
    files = sorted(contents.files.items(), key=lambda path_and_role: path_and_role[1] == AS_COMMITTED)
    table(["file", "role"], files[:_MAX_LISTED_FILES], "  ")
    if len(files) > _MAX_LISTED_FILES:
        say(f"  Use --json to list the other {len(files) - _MAX_LISTED_FILES:,}.")


def _list_details(contents: "BundleListing") -> dict[str, str]:
    """Returns the text for each title. It is empty where the bundle has nothing to list."""
    sanitiser = contents.sanitiser
    packages = [f"{name} {version}" for name, version in contents.needs.items()]
    redacted = ", ".join(f"{kind} {number:,}" for kind, number in sanitiser.counts.items())
    details = {
        "Records": listed(f"{count(rows, 'row')} of {name}" for name, rows in contents.tables.items()),
        "Regressions": listed(contents.subject.regressions),
        "Stand-ins": listed(f"{kind} at {variable}" for variable, kind in contents.stand_ins.items()),
        "Variables": listed(contents.environment),
        "Runs on": listed(filter(None, [contents.image, contents.python, *packages])),
        "Redacted": redacted or "nothing was found",
        "Searched with": "Presidio and patterns" if sanitiser.version.endswith("+presidio") else "patterns alone",
        "Binary, so not fully searched": listed(sanitiser.unread),
    }
    if parent := contents.parent:
        fingerprint = "the same fingerprint" if parent.same_fingerprint else "another fingerprint"
        details["Minimised from"] = f"{parent.digest}, with {fingerprint}"
        details["Removed"] = listed(parent.removed) or "nothing"
    return details
