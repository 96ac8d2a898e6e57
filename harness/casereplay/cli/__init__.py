"""The command line. Each command parses, calls a workflow and prints. Workflows are imported on use."""

import gc
import signal
import sys
from typing import Annotated

import typer

import casereplay
from casereplay.cli import audit, bundles, cases, certificates, incidents, plan, retention, review, runs, start
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import complain, show_crash, show_logs_as_text

app = typer.Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
for command in (
    start.demo,
    start.init,
    cases.build,
    cases.refresh,
    cases.cases,
    cases.show,
    audit.audit,
    plan.plan,
    runs.run,
    runs.trials,
    runs.score,
    certificates.report,
    certificates.compare,
    certificates.keygen,
    certificates.sign,
    certificates.verify,
    cases.log,
    retention.check,
    cases.adopt,
    retention.forget,
    retention.purge,
):
    app.command()(command)
app.add_typer(review.app, name="review")
app.add_typer(incidents.app, name="incident")
app.add_typer(bundles.app, name="bundle")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"casereplay {version('casereplay')}")
        raise typer.Exit


@app.callback()
def root(
    context: typer.Context,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Replay closed cases against an AI agent, with only what was known at the time.

    New here? `casereplay demo` shows the whole story.

    Exit codes: 0 done or passed, 1 a gate failed, 2 bad input, 3 not enough evidence to pass.
    """
    # These three may stand before the command as well as after it.
    given = {"study": study, "store": store, "as_json": as_json}
    name = str(context.invoked_subcommand)
    group = getattr(context.command, "commands", {}).get(name)
    context.default_map = {name: given | dict.fromkeys(getattr(group, "commands", ()), given)}


def main() -> None:
    gc.set_threshold(100_000)  # a command makes many small objects and few cycles
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(ending, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.excepthook = show_crash
    show_logs_as_text()
    try:
        app(start.spread_from(sys.argv[1:]), prog_name="casereplay")
    except OSError as fault:
        complain(f"{fault.filename or 'A file'} cannot be used: {fault.strerror}.\nCheck its path and permissions.")
        sys.exit(2)
    except Exception as fault:
        # Looked up only now: naming it in the clause would import pydantic for `--help` too.
        if not isinstance(fault, casereplay.InputError):
            raise
        complain(str(fault))
        sys.exit(2)
    finally:
        gc.freeze()  # spares the interpreter a last, slow search for cycles
