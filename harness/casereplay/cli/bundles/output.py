"""What the `bundle` commands share: their options, the list of what a bundle holds, and their last line."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from casereplay.cli.terminal import emit, paragraph, say, table
from casereplay.model.words import count, listed, percent

if TYPE_CHECKING:
    from pydantic import BaseModel

    from casereplay.bundles.commands.inspect import BundleListing

_MOST_FILES = 30
BundleFile = Annotated[str, typer.Argument(metavar="FILE", help="A bundle, or @NAME for an alias.")]
RunnerName = Annotated[str, typer.Option("--runner", metavar="local|container", help="Where its code runs.")]
KeyFile = Annotated[Path | None, typer.Option("--key", metavar="FILE", help="The key to its encrypted original.")]
RegistryAt = Annotated[
    Path | None,
    typer.Option(
        "--registry", metavar="DIR", help="Where aliases, keys and statistics are, if not CASEREPLAY_BUNDLES."
    ),
]


def finish(
    result: "BaseModel", good: str, as_json: bool, step: str = "", notes: Sequence[str] = (), why: str = ""
) -> None:
    """Prints the result's status, and exits 1 unless it is the good one."""
    given = result.model_dump(mode="json")
    if as_json:
        emit(given)
    else:
        paragraph(": ".join(filter(None, [given["status"], why or given.get("why")])))
        for note in notes:
            paragraph(note, "- ")
        if step and given["status"] == good:
            say(f"Next: {step}.")
    raise typer.Exit(int(given["status"] != good))


def tell_contents(held: "BundleListing") -> None:
    subject, sanitiser = held.subject, held.sanitiser
    whose = f", with the agent {subject.agent}," * bool(subject.agent)
    least = f" A replay must reach {percent(held.least_hit_rate)}." * (held.least_hit_rate < 1)
    say(f"Bundle {held.digest}")
    rate = f"{held.hits:,} of {count(held.rounds, 'round')}"
    paragraph(f"The {subject.kind} {subject.id}{whose} failed {rate} on {held.described}.{least}")
    say(f"Code, on commit {held.commit}:" if held.commit else "Code, from no commit:")
    files = sorted(held.files.items(), key=lambda pair: pair[1] == "as committed")
    table(["file", "is"], files[:_MOST_FILES], "  ")
    if len(files) > _MOST_FILES:
        say(f"  And {len(files) - _MOST_FILES:,} more, which --json lists.")
    parent = held.parent
    lines = {
        "Records": listed(f"{count(rows, 'row')} of {name}" for name, rows in held.tables.items()),
        "Regressions": listed(subject.regressions),
        "Stand-ins": listed(f"{kind} at {name}" for name, kind in held.stand_ins.items()),
        "Variables": listed(held.environment),
        "Runs on": listed(filter(None, [held.image, held.python, *map(" ".join, held.needs.items())])),
        "Redacted": ", ".join(f"{kind} {n:,}" for kind, n in sanitiser.counts.items()) or "nothing was found",
        "Searched with": "Presidio and patterns" if sanitiser.version.endswith("+presidio") else "patterns alone",
        "Binary, so not fully searched": listed(sanitiser.unread),
        "Minimised from": parent
        and f"{parent.digest}, with {'the same' if parent.same_fingerprint else 'another'} fingerprint",
        "Removed": parent and (listed(parent.removed) or "nothing"),
    }
    for title, text in lines.items():
        if text:
            paragraph(f"{title}: {text}.")
