"""`incident reproduce`: does the failure show again, and how often?"""

from collections.abc import Sequence
from typing import Literal

from casereplay.case_sets.workspace import Study
from casereplay.incidents.commands.show import smaller
from casereplay.incidents.context import IncidentContext, check_mode, desk_of
from casereplay.incidents.differences import differences, unshown
from casereplay.incidents.rates import draws_to_catch, interval
from casereplay.incidents.replayer import commonest, drawing, measured
from casereplay.incidents.rule_evaluator import Draw, counted
from casereplay.model.base import Digest
from casereplay.model.incident import DrawCounts, Incident, Mode
from casereplay.model.run import Progress, silent
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.scoring.evidence import Finding


class Rate(DrawCounts):
    rate: float
    interval: tuple[float, float]
    """Two-sided, at 95%. Unresolved draws widen it."""
    failures: tuple[str, ...]
    """The commonest ways in which rules were broken, with the offending values."""
    unjudged: tuple[str, ...]
    """The commonest reasons for which draws are unresolved."""

    @staticmethod
    def of(draws: Sequence[Draw]) -> "Rate":
        counts = counted(draws)
        return Rate(
            **dict(counts),
            rate=round(counts.failed / max(counts.draws, 1), 6),
            interval=interval(counts),
            failures=commonest(draws, Finding.FAILED),
            unjudged=commonest(draws, Finding.UNRESOLVED),
        )


class Reproduction(Rate):
    incident: str
    agent: str | None
    mode: Mode
    finding: Literal["always", "sometimes", "never", "unresolved"]
    draws_needed: int | None
    """For a 99% chance of catching it again, even at the lowest rate that these draws allow."""
    prompt_hash: Digest | None
    effects: tuple[str, ...]
    """In action mode, what the calls did to the records."""
    differences: tuple[str, ...]
    """Where no draw failed, how the replay differs from the recording."""
    unshown: tuple[str, ...]


def reproduce(
    study: Study,
    ticket: str,
    agent: str | None = None,
    *,
    draws: int = 10,
    mode: Mode | None = None,
    minimal: bool = False,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> Reproduction:
    """Replays an incident, by default in its own mode. Draws that show the failure are kept as its rate."""
    check_counts(draws=draws, concurrency=concurrency)
    check_mode(mode)
    with desk_of(study) as desk:
        whole = desk.shelf.get(ticket)
        incident, mode = smaller(whole) if minimal else whole, mode or whole.mode
        plan = plan_named(desk.study, agent) if agent else None
        with drawing(desk, whole, mode, plan, min(concurrency, draws), progress) as draw:
            made = draw(draws, incident)
        rate, measure = Rate.of(made), draw.measure(agent or "" if draw.plan else "", made)
        if not minimal:
            summary = f"Incident {ticket} failed {rate.failed:,} of {draws:,} draws in {mode} mode"
            desk.shelf.change(whole, lambda now: measured(now, mode, measure), summary)
        unlike = differences(incident, plan.profile, desk.study.settings.tools) if plan and draw.plan else ()
        shown = "always" if rate.failed == draws else "sometimes"
        return Reproduction(
            **dict(rate),
            incident=ticket,
            agent=agent if draw.plan else None,
            mode=mode,
            finding=shown if rate.failed else "unresolved" if rate.unresolved else "never",
            draws_needed=draws_to_catch(rate),
            prompt_hash=whole.prompt_hash,
            effects=tuple(draw.effects),
            differences=() if rate.failed else tuple(unlike),
            unshown=left_unshown(desk, incident, mode),
        )


def left_unshown(desk: IncidentContext, incident: Incident, mode: Mode) -> tuple[str, ...]:
    scene, _ = desk.script(incident).scene(answered=False)
    return tuple(unshown(incident, mode, has_follow_ups=bool(scene.follow_ups)))
