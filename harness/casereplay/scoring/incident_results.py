"""What a run's draws on the study's incidents mean for its verdict."""

from collections.abc import Iterator, Mapping

from casereplay.model.base import Digest
from casereplay.model.incident import IncidentResult
from casereplay.model.policy import Verdict
from casereplay.model.run import Run


def standing_guards(
    run: Run, today: Mapping[str, Digest], drawn: Mapping[str, IncidentResult]
) -> Iterator[IncidentResult]:
    """A failure stands, whatever has become of its incident. A pass holds only for the incident as it was."""
    for ticket, digest in sorted({**run.terms.incidents, **today}.items()) if run.only is None else ():
        guard = drawn.get(ticket)
        if guard and (guard.verdict is Verdict.FAIL or guard.digest == digest):
            yield guard
            continue
        why = "The run was cut short first."
        if run.terms.incidents.get(ticket) != digest:
            why = (
                f"It {'has changed' if ticket in run.terms.incidents else 'is new'} since the run. Run the agent again."
            )
        yield IncidentResult(
            ticket=ticket, digest=digest, draws=0, failed=0, unresolved=0, verdict=Verdict.INSUFFICIENT, why=why
        )


def reason(guard: IncidentResult) -> str:
    state = "failed again" if guard.verdict is Verdict.FAIL else "is unresolved"
    return f"The incident {guard.ticket} {state}. {guard.why}"
