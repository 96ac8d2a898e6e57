"""The `plan` command."""

from typing import TYPE_CHECKING, Annotated

import typer

import casereplay
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, table, warn
from casereplay.model.words import count, money, percent

if TYPE_CHECKING:
    from casereplay.runs.plan import Projection, RunPlan
    from casereplay.scoring.power import GateChance


def plan(
    agent: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="Also project the time and cost from this agent's latest run.")
    ] = None,
    rate: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of cases that the agent gets right in every repeat.")
    ] = 0.97,
    final: Annotated[bool, typer.Option("--final", help="Plan the final run, on the held-back cases.")] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show an agent's chance of passing each gate, before any is run."""
    from casereplay.cli.results import print_concerns

    opened = casereplay.Study(study or ".", store)
    with progress_bar() as progress:
        run_plan = casereplay.plan(opened, agent, rate=rate, final=final, progress=progress)
    warn(run_plan.warnings)
    if as_json:
        emit(run_plan.model_dump(mode="json"))
        return

    say(f"A full run has {count(run_plan.cases, 'case')} and {count(run_plan.trials, 'trial')}.")
    if run_plan.projection:
        paragraph(_describe_projection(run_plan.projection))
    elif agent:
        say(f"{command('run', agent, '--limit', '5', study=study, store=store)} would show what they take and cost.")
    _print_chances(run_plan)
    unaccepted = [concern for concern in run_plan.concerns if concern.accepted is None]
    if run_plan.reasons or unaccepted:
        say("\nWhatever the gates say, the following would keep even a perfect agent from passing.")
    for reason in run_plan.reasons:
        paragraph(reason, "- ")
    print_concerns(unaccepted)


def _describe_projection(projection: "Projection") -> str:
    basis = f"Going by {count(projection.trials_seen, 'trial')} of run {projection.run}"
    sentence = f"{basis}, they would take {projection.seconds:,.0f} s one after another"
    if projection.cost is not None and projection.currency:
        sentence += f", and cost about {money(projection.cost, projection.currency)}"
    return f"{sentence}."


def _print_chances(run_plan: "RunPlan") -> None:
    chances: list[tuple[str, GateChance]] = []
    for name, gate in run_plan.gates.items():
        chances.append((name, gate))
        chances += [(f"  {tag}", tag_chance) for tag, tag_chance in gate.tags.items()]
    say(f"\nFor an agent that passes {percent(run_plan.rate)} of the cases at a gate, in every repeat:")
    header = ["gate", "cases", "needs", "may fail", "chance to pass", "cases for an 80% chance"]
    table(header, (_make_row(name, chance) for name, chance in chances), "  ")
    if any(chance.effective_cases < chance.cases for _, chance in chances):
        paragraph("Groups or weights make the cases count as fewer independent ones, so those chances are approximate.")
    if any(chance.cases_for_80_percent is None for _, chance in chances):
        paragraph("Where no number of cases would give an 80% chance, the agent must be better. Try a higher --rate.")


def _make_row(name: str, chance: "GateChance") -> list[str]:
    cases = f"{chance.cases:,}"
    may_fail = "cannot pass"
    if chance.failures_allowed is not None:
        may_fail = f"{chance.failures_allowed:,}"
    if chance.effective_cases < chance.cases:
        cases += f" (count as {int(chance.effective_cases):,})"
        if chance.failures_allowed:
            may_fail += f" in {int(chance.effective_cases):,}"
    if not chance.at_least:
        needed = "-"  # Where only failures are limited, more cases lower the chance.
    elif chance.cases_for_80_percent is None:
        needed = "none would do"
    else:
        needed = f"{chance.cases_for_80_percent:,}"
    return [name, cases, chance.needs, may_fail, f"{chance.chance_to_pass:.1%}", needed]
