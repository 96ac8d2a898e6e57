"""Finds the concerns that depend on more than a run's trials: on its agent today, and on the store's history."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from casereplay.model.base import Digest, Json, digest_of
from casereplay.model.concern import Concern
from casereplay.model.errors import InputError
from casereplay.model.policy import Verdict
from casereplay.model.run import Census, Run
from casereplay.runs.agent_setup import changed_agent_files, current_agent_digest
from casereplay.runs.history import other_full_runs
from casereplay.scoring.concerns import IN_TRIALS, concerns_in_circumstances, with_acceptances
from casereplay.scoring.concerns.base import Circumstances, FailedRun, Unknown
from casereplay.scoring.scorecard import Scorecard
from casereplay.scoring.slices import sliced_rows
from casereplay.store import runs
from casereplay.store.database import Store
from casereplay.store.log import LogEntry
from casereplay.study.load import StudyFile

_ABOUT_SLICES = ("weak-slice", "unequal-errors", "costly-errors")


def further_concerns(
    card: Scorecard,
    *,
    study: StudyFile,
    census: Census,
    store: Store,
    entries: Sequence[LogEntry],
    score: Callable[[Run], Scorecard],
) -> list[Concern]:
    """Gives the concerns that the scorecard could not know of. `score` scores another run on today's terms."""
    run = card.evidence.run
    digest_today = _agent_digest_today(study, run)
    has_changed = not isinstance(digest_today, Unknown) and digest_today != run.agent_digest
    circumstances = Circumstances(
        census=census,
        agent_digest=digest_today,
        changed_files=tuple(changed_agent_files(study, run)) if has_changed else (),
        failed_run=_failed_run(_suspect_runs(card, study, store, entries), score),
    )
    lost = [*_lost_concerns(card, entries), *_concerns_of_dropped_slices(card, store, entries)]
    concerns = concerns_in_circumstances(card.evidence, circumstances)
    concerns += {concern.id: concern for concern in lost}.values()
    return with_acceptances(concerns, card.footing.accepted)


def basis_of(card: Scorecard) -> dict[str, Json]:
    """Gives, for the log, what the concerns in a run's trials were looked for under."""
    terms = card.evidence.terms
    return {"forgotten": len(card.footing.forgotten), "slices": digest_of([terms.slices, terms.exposure, terms.group])}


def _agent_digest_today(study: StudyFile, run: Run) -> Digest | Unknown:
    try:
        return current_agent_digest(study, run)
    except InputError as error:
        return Unknown(str(error).splitlines()[0])


def _suspect_runs(card: Scorecard, study: StudyFile, store: Store, entries: Sequence[LogEntry]) -> Iterator[Run]:
    """Yields the same agent's other full runs that may fail today, the latest first.

    A run that was never scored is among them, or stopping a run that is going badly would hide it.
    """
    run = card.evidence.run
    today = card.evidence.terms
    scorings = [entry.details for entry in entries if entry.kind == "score"]
    failed = {details["run"] for details in scorings if details["verdict"] == Verdict.FAIL}
    never_failed = {details["run"] for details in scorings} - failed
    for other in reversed(other_full_runs(store, run)):
        has_todays_terms = other.terms.rules == today.rules and other.terms.policy == today.policy
        if not (other.id in never_failed and has_todays_terms) and _is_same_agent(study, run, other):
            yield other


def _is_same_agent(study: StudyFile, run: Run, other: Run) -> bool:
    if other.agent_digest == run.agent_digest:
        return True
    # A rule's file beside a Python agent changes its digest. Both runs are then still of the agent as it is today.
    if other.agent != run.agent or run.profile.kind != "python" or other.profile.code == run.profile.code:
        return False
    return all(_agent_digest_today(study, one) == one.agent_digest for one in (run, other))


def _failed_run(suspects: Iterable[Run], score: Callable[[Run], Scorecard]) -> FailedRun | None:
    for other in suspects:
        standing = score(other).standing
        if standing.verdict is Verdict.FAIL:
            gates = tuple(name for name, gate in standing.gates.items() if gate.verdict is Verdict.FAIL)
            return FailedRun(other, gates)
    return None


def _lost_concerns(card: Scorecard, entries: Sequence[LogEntry]) -> Iterator[Concern]:
    """Raises again each earlier concern about this run that can no longer be looked for as it was then."""
    run = card.evidence.run
    scorings = [entry.details for entry in entries if entry.kind == "score" and entry.details["run"] == run.id]
    raised_now = {concern.id for concern in card.standing.concerns}
    today = basis_of(card)

    changes: dict[str, str] = {}
    for details in scorings:
        for concern_id in details.get("concerns", ()):
            kind = concern_id.partition(":")[0]
            if concern_id in raised_now or kind not in IN_TRIALS:
                continue
            if details["basis"]["forgotten"] != today["forgotten"]:
                changes[concern_id] = "a case has been forgotten"
            elif details["basis"]["slices"] != today["slices"] and kind in _ABOUT_SLICES:
                changes[concern_id] = "the study's tags, attributes, group or exposure have changed"

    for concern_id, change in changes.items():
        yield Concern(
            id=concern_id,
            kind=concern_id.partition(":")[0],
            why=f"This was raised when the run was scored before, and {change} since.",
            mend="Run the agent again.",
            computed=False,
        )


def _concerns_of_dropped_slices(card: Scorecard, store: Store, entries: Sequence[LogEntry]) -> Iterator[Concern]:
    """Raises again what any run of the same agent showed about a tag or an attribute that the study has dropped."""
    run = card.evidence.run
    same_agent = {other.id for other in runs.runs(store) if other.agent_digest == run.agent_digest}
    for entry in entries:
        if entry.kind != "score" or entry.details["run"] not in same_agent:
            continue
        for concern_id, definition in entry.details.get("definitions", {}).items():
            if definition not in card.evidence.terms.slices:
                yield Concern(
                    id=concern_id,
                    kind=concern_id.partition(":")[0],
                    why=f"The agent got this in run {entry.details['run']}, and the {definition} has been dropped.",
                    mend=f"Put the {definition} back, and fix the agent.",
                    computed=False,
                )


def definitions_behind(card: Scorecard) -> dict[str, str]:
    """Gives, for the log, the id of each concern about a tag or an attribute, with its name in `Terms.slices`."""
    raised = {concern.id for concern in card.standing.concerns}
    found = {}
    for key in sliced_rows(card.evidence):
        definition = f"tag {key.value}" if key.by == "tag" else f"{key.by} {key.name}"
        for concern_id in (f"{kind}:{key.subject}" for kind in _ABOUT_SLICES):
            if concern_id in raised and definition in card.evidence.terms.slices:
                found[concern_id] = definition
    return found
