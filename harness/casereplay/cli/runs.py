"""`run`, `trials` and `score`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

import casereplay
from casereplay.cli.options import AsJson, RunName, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, shown, warn
from casereplay.model.words import count, pairs, plain

Cases = Annotated[list[str] | None, typer.Option("--case", metavar="ID", help="Only this case. It may be repeated.")]


def run(
    context: typer.Context,
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="A name under `agents` in the study.")],
    repeats: Annotated[
        int | None, typer.Option(metavar="N", help="Trials a case. Fewer than the policy's never pass.")
    ] = None,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Trials at once.")] = 4,
    sandbox: Annotated[
        Literal["embedded", "container"] | None, typer.Option(help="Where the records are, if not as the study says.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the trials on the workers of this Dask scheduler.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N cases.")] = None,
    case: Cases = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="AMOUNT", help="Start no trial once the run has cost this much.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish a run that was cut short.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Only the cases that failed in an earlier run.")] = False,
    final: Annotated[bool, typer.Option("--final", help="Only the cases that are held back.")] = False,
    earlier: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="The run for --resume or --failed, if not the agent's latest."),
    ] = None,
    allow_no_calls: Annotated[
        bool, typer.Option("--allow-no-calls", help="Go on though the agent's first trials call no tool.")
    ] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Replay the cases against an agent, and score it.

    It builds first, and writes a report and a workbook. With --limit, --case or --failed it is a try-out, which
    never passes.
    """
    if resume and (case or failed or any(option is not None for option in (repeats, sandbox, limit))):
        raise casereplay.InputError(
            "A resumed run keeps its own cases, repeats and sandbox.",
            "Leave out --case, --failed, --limit, --repeats and --sandbox.",
        )
    if earlier and not (resume or failed):
        raise casereplay.InputError("--run names the run for --resume or --failed.", "Add one, or leave it out.")
    from casereplay.system.processes import head_start  # not for --help

    context.with_resource(head_start(0 if cluster else min(concurrency, 4)))
    place = casereplay.Study(study or ".", store)
    start = (
        partial(casereplay.resume, place, agent, earlier)
        if resume
        else partial(
            casereplay.run,
            place,
            agent,
            repeats=repeats,
            limit=limit,
            cases=case or (),
            sandbox=sandbox,
            final=final,
            failed=failed and (earlier or True),
        )
    )
    # A resumed run keeps none of these, so the command that is suggested repeats them.
    same = [*(["--cluster", cluster] if cluster else []), *["--concurrency", str(concurrency)] * (concurrency != 4)]
    if allow_no_calls:
        same.append("--allow-no-calls")
    try:
        with progress_bar() as progress:
            result = start(
                concurrency=concurrency,
                cluster=cluster,
                max_cost=max_cost,
                allow_no_calls=allow_no_calls,
                progress=progress,
                warn=lambda caution: warn([caution]),
            )
    except KeyboardInterrupt:
        cap = ["--max-cost", str(max_cost)] if max_cost else []
        again = command("run", agent, "--resume", *same, *cap, study=study, store=store)
        say(f"Stopped. Any trials that had finished are stored, and {again} runs the rest.", err=True)
        raise typer.Exit(130) from None
    _conclude(result, study, store, as_json, same)


def score(run: RunName = None, study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Score a stored run on today's answer keys, rules and gates."""
    with progress_bar() as progress:
        result = casereplay.score(casereplay.Study(study or ".", store), run, progress=progress)
    _conclude(result, study, store, as_json)


def _conclude(
    result: "casereplay.Result", study: Path | None, store: str | None, as_json: bool, same: Sequence[str] = ()
) -> NoReturn:
    from casereplay.cli import results

    warn([*result.warnings, *([f"The run was stopped. {result.stopped}"] if result.stopped else [])])
    if as_json:
        emit(results.as_json(result))
        raise typer.Exit(results.EXIT_CODES[result.verdict])
    results.tell_verdict(result)
    results.tell_why(result)
    say(f"\nRun:      {result.run}, on case set version {result.caseset.version}")
    if result.spending.usage:
        paragraph(str(result.spending), "Model:    ")
    say(f"Report:   {shown(result.report)}\nWorkbook: {shown(result.review)}")
    if result.stopped:
        limit = ["--max-cost", "AMOUNT"] if "--max-cost" in result.stopped else []
        again = command("run", result.agent, "--resume", *same, *limit, study=study, store=store)
        say(f"Next: {again} runs what is left.")
    elif result.verdict == "pass" and result.tested.held_back and not result.tested.final:
        say(f"Next: once the agent is settled, {command('run', result.agent, '--final', study=study, store=store)}.")
    elif result.verdict == "pass":
        say("Next: read the report, and what it says that a replay cannot show, before anyone signs.")
    elif any(one.verdict != "pass" for one in result.incidents) and not any(
        gate.verdict == "fail" for gate in result.gates.values()
    ):
        say(f"Next: {command('incident', 'check', result.agent, study=study, store=store)} shows the offending values.")
    elif not result.reasons and all(gate.verdict == "pass" for gate in result.gates.values()):
        again = command("score", result.run, study=study, store=store)
        say(f"Next: fix or accept each concern. Then {again}, or run the agent again if it has changed.")
    elif any(gate.failed for gate in result.gates.values()):
        back = command("review", "import", "FILE", study=study, store=store)
        say(f"Next: read the report. Then fix the agent, or have the workbook filled in for {back}.")
    else:
        full = command("run", result.agent, *["--final"] * result.tested.final, study=study, store=store)
        say(f"Next: once nothing above stands in the way, {full} replays every case.")
    raise typer.Exit(results.EXIT_CODES[result.verdict])


def trials(
    run: RunName = None,
    case: Cases = None,
    output: Annotated[bool, typer.Option("--output", help="Also show what the agent printed.")] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show each trial of a run, with its calls."""
    total = 0
    has_output = False
    for trial in casereplay.trials(casereplay.Study(study or ".", store), run, cases=case or ()):
        total += 1
        has_output |= bool(trial.output)
        if as_json:
            emit(trial.model_dump(mode="json"))
            continue
        planted = f" with {trial.planted} planted" if trial.planted else ""
        say(f"{trial.case}{planted}, repeat {trial.repeat}: {trial.status}, decision {trial.decision}")
        for turn, reply in enumerate(trial.replies, start=1):
            for call in (call for call in trial.calls if call.turn == turn):
                result = count(len(call.result), "row") if isinstance(call.result, list) else plain(call.result)
                say(f"  {call.tool}({pairs(call.arguments)}) -> {result}".replace("\n", "\\n"))
            if reply:
                say("  reply: " + reply.replace("\n", "\n    "))
        if trial.error:
            say("  error: " + trial.error.replace("\n", "\n    "))
        if output and trial.output:
            say("  output: " + trial.output.rstrip("\n").replace("\n", "\n    "))
    if not as_json:
        say(f"\n{count(total, 'trial')}. With --json, each call's whole result is shown.")
        if has_output and not output:
            say("With --output, what the agent printed is shown.")
        say(f"Next: {command('score', *filter(None, [run]), study=study, store=store)} gives the verdict.")
