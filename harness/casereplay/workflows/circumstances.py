"""Finds the concerns that depend on more than a run's trials: on its agent today, and on the store's history."""

from collections.abc import Callable, Iterator, Sequence

from casereplay.model.base import Digest
from casereplay.model.concern import Concern
from casereplay.model.errors import InputError
from casereplay.model.policy import Verdict
from casereplay.model.run import Census, Run
from casereplay.model.words import quoted
from casereplay.scoring.concerns import concerns_in_circumstances, with_acceptances
from casereplay.scoring.concerns.base import Circumstances, FailedRun, Seen, Unknown
from casereplay.scoring.scorecard import Scorecard
from casereplay.store.database import Store
from casereplay.store.log import LogEntry
from casereplay.study.load import StudyFile
from casereplay.workflows.casting import current_agent_digest
from casereplay.workflows.history import other_full_runs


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
    circumstances = Circumstances(
        census=census,
        agent_digest=_agent_digest_today(study, run),
        failed_run=_failed_run(store, run, entries, score),
    )
    concerns = [*concerns_in_circumstances(card.evidence, circumstances), *_lost_slices(card, entries)]
    return with_acceptances(concerns, card.footing.accepted)


def _agent_digest_today(study: StudyFile, run: Run) -> Digest | Unknown:
    try:
        return current_agent_digest(study, run)
    except InputError as error:
        return Unknown(str(error).splitlines()[0])


def _failed_run(
    store: Store, run: Run, entries: Sequence[LogEntry], score: Callable[[Run], Scorecard]
) -> FailedRun | None:
    """Gives the latest other full run of the same agent that failed and still does.

    A run that was never scored is looked at too, or stopping a run that is going badly would hide it.
    """
    scorings = [entry.details for entry in entries if entry.kind == "score"]
    scored = {details["run"] for details in scorings}
    failed = {details["run"] for details in scorings if details["verdict"] == Verdict.FAIL}
    for other in reversed(other_full_runs(store, run)):
        if other.agent_digest != run.agent_digest or other.id in scored - failed:
            continue
        standing = score(other).standing
        if standing.verdict is Verdict.FAIL:
            gates = tuple(name for name, gate in standing.gates.items() if gate.verdict is Verdict.FAIL)
            return FailedRun(other, gates)
    return None


def _lost_slices(card: Scorecard, entries: Sequence[LogEntry]) -> Iterator[Concern]:
    """Raises again each concern about a slice of this run whose tag or attribute has since been dropped or changed."""
    run = card.evidence.run
    scorings = [entry.details for entry in entries if entry.kind == "score" and entry.details["run"] == run.id]
    raised_now = {concern.id for concern in card.standing.concerns}
    today = card.evidence.terms.slices

    lost: dict[str, str] = {}
    for details in scorings:
        for concern, (definition, digest) in details.get("slices", {}).items():
            if concern not in raised_now and today.get(definition) != digest:
                lost[concern] = definition

    for concern, definition in lost.items():
        kind, _, subject = concern.partition(":")
        what, _, name = definition.partition(" ")
        seen = Seen(
            subject=subject,
            why=f"This was raised when the run was scored before, and the {what} {quoted(name)} has changed since.",
            mend=f"Put the {what} back, or run the agent again.",
            computed=False,
        )
        yield seen.as_concern(kind)


def slice_definitions(card: Scorecard) -> dict[str, tuple[str, Digest]]:
    """For the log: each concern about a tag or an attribute, with the definition that it was found under."""
    definitions = card.evidence.terms.slices
    found = {}
    for concern in card.standing.concerns:
        if concern.kind in ("weak-slice", "unequal-errors"):
            name, _, value = concern.id.partition(":")[2].partition("=")
            definition = f"tag {value}" if name == "tag" else f"attribute {name}"
            if definition in definitions:
                found[concern.id] = (definition, definitions[definition])
    return found
