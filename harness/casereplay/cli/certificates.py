"""`report`, `compare`, `keygen`, `sign` and `verify`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

import casereplay
from casereplay.cli.options import AsJson, RunName, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown, styled, table
from casereplay.model.words import listed

CertificateFile = Annotated[Path, typer.Argument(metavar="FILE", help="A certificate in JSON, from `report`.")]


def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")],
    run: RunName = None,
    format: Annotated[
        Literal["html", "json", "junit", "md"] | None,
        typer.Option(help="By default, as FILE ends: .json, .xml or .md; else html."),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Show every failing case and row, however large the page gets.")
    ] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's certificate, as a page, JSON, JUnit XML or Markdown."""
    with progress_bar() as progress:
        certificate = casereplay.report(
            casereplay.Study(study or ".", store), run, out=out, format=format, in_full=full, progress=progress
        )
    if as_json:
        return emit({"run": certificate.run, "verdict": certificate.verdict, "report": str(out.resolve())})
    say(f"Wrote the certificate of run {certificate.run} to {shown(out)}. Its verdict is {certificate.verdict}.")
    return say("Next: open it, or pass it on. It may quote customers' records, so share it as you would the exports.")


def compare(
    first: Annotated[str, typer.Argument(metavar="RUN", help="The run before: its id, or an agent's name.")],
    second: Annotated[str, typer.Argument(metavar="RUN", help="The run after.")],
    out: Annotated[Path | None, typer.Option("--out", "--html", metavar="FILE", help="Write it as a page too.")] = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show what a second run fixed and what it broke."""
    with progress_bar() as progress:
        found = casereplay.compare(casereplay.Study(study or ".", store), first, second, out=out, progress=progress)
    if as_json:
        return emit(found.model_dump(mode="json"))
    for title, side in (("Before", found.first), ("After ", found.second)):
        paragraph(f"{side.run}. {side.summary}", f"{title}  ")
    for line in ("", *found.changes, *(["", "The brief:", *found.brief_diff[2:]] if found.brief_diff else ()), ""):
        say(line)
    rows = (
        [name, str(len(g.fixed)), str(len(g.broken)), f"{g.p_value:.2g}", g.before, g.after]
        for name, g in found.gates.items()
    )
    table(["gate", "fixed", "broken", "p", "before", "verdict"], rows, "  ")
    say()
    for name, gate in found.gates.items():
        moved = "".join(
            f" {title}: {listed(cases, most=5)}."
            for title, cases in (("Fixed", gate.fixed), ("Broken", gate.broken))
            if cases
        )
        if moved or gate.unsettled:
            paragraph(f"{name}: {gate.why}{moved}", "- ")
    page = command("compare", first, second, "--out", "FILE", study=study, store=store)
    return say(f"Next: open {shown(out)}." if out else f"Next: {page} writes a page with what failed in each case.")


def keygen(
    name: Annotated[Path, typer.Argument(metavar="NAME", help="The files' name, without .key and .pub.")] = Path(
        "casereplay"
    ),
    as_json: AsJson = False,
) -> None:
    """Make a key pair for signing certificates."""
    pair = casereplay.keygen(name)
    if as_json:
        return emit(pair.model_dump(mode="json"))
    say(f"Wrote {shown(pair.key)}, which signs: keep it secret, and out of version control.")
    say(f"Wrote {shown(pair.public_key)}, which verifies: give it to anyone. Its fingerprint is {pair.fingerprint}.")
    return say(f"Next: {command('sign', 'FILE', '--key', shown(pair.key))}.")


def sign(
    file: CertificateFile,
    key: Annotated[Path, typer.Option("--key", metavar="KEY", help="A private key, from `keygen`.")],
    by: Annotated[str, typer.Option(metavar="NAME", help="The signer's name or role.")] = "",
    as_json: AsJson = False,
) -> None:
    """Sign a JSON certificate, in place."""
    signer = casereplay.sign(file, key, by=by)
    if as_json:
        return emit(signer.model_dump(mode="json"))
    say(f"Signed {shown(file)} with the key {signer.fingerprint}.")
    paragraph(f"It says of run {signer.run}: {signer.summary}")
    return say(
        f"Next: {command('verify', shown(file), '--public-key', shown(key.with_suffix('.pub')), '--html', 'OUT')}."
    )


def verify(
    file: CertificateFile,
    public_key: Annotated[
        list[Path] | None,
        typer.Option("--public-key", metavar="KEY", help="A key that must have signed it. It may be repeated."),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Draw the page from the verified content.")] = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Check a JSON certificate's digest and signatures.

    It needs no store. Where one is at hand, it also recomputes the verdict from the trials.
    """
    place = casereplay.Study(study or ".", store) if study or store else None
    with suppress(casereplay.InputError):
        place = place or casereplay.Study()
    found = casereplay.verify(file, public_key or (), html=html, study=place)
    if as_json:
        emit(found.model_dump(mode="json"))
    else:
        trusted = any(signer.trusted for signer in found.signers)
        word = (
            "INVALID" if not found.valid else "VERIFIED" if trusted else "UNKNOWN KEY" if found.signed else "UNSIGNED"
        )
        typer.echo(styled(word, "fail" if not found.valid else "pass" if trusted else "insufficient") + "  ", nl=False)
        say(shown(file))
        for line in (*found.problems, *found.findings, *([f"It says: {found.summary}"] if found.valid else ())):
            paragraph(line, "- ")
        if html:
            say(f"Wrote {shown(html)}." if found.valid else "No page was written.")
    raise typer.Exit(0 if found.valid else 1)
