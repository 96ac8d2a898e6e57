"""How the results of replaying the study's incidents count towards a run's verdict."""

from collections.abc import Iterator, Mapping

from casereplay.model.base import Digest
from casereplay.model.incident import IncidentResult
from casereplay.model.policy import Verdict
from casereplay.model.run import Run


def incident_results(
    run: Run, digests_today: Mapping[str, Digest], replayed: Mapping[str, IncidentResult]
) -> Iterator[IncidentResult]:
    """Yields a result for each incident that the study had when the run began, or has today. A try-out has none.

    A failure counts even if its incident has since changed. A pass counts only for the incident as it was replayed.
    """
    if run.only is not None:
        return
    digests = {**run.terms.incidents, **digests_today}
    for ticket, digest in sorted(digests.items()):
        result = replayed.get(ticket)
        if result and (result.verdict is Verdict.FAIL or result.digest == digest):
            yield result
            continue
        why = _why_not_replayed(run.terms.incidents.get(ticket), digest)
        yield IncidentResult(
            ticket=ticket, digest=digest, draws=0, failed=0, unresolved=0, verdict=Verdict.INSUFFICIENT, why=why
        )


def describe_incident_result(result: IncidentResult) -> str:
    """Says why an incident that did not pass keeps the run from passing."""
    if result.verdict is Verdict.FAIL:
        return f"The incident {result.ticket} failed again. {result.why}"
    return f"The incident {result.ticket} is unresolved. {result.why}"


def _why_not_replayed(digest_at_start: Digest | None, digest_today: Digest) -> str:
    # Do not reword these sentences: `verify` compares them with those in signed certificates.
    if digest_at_start is None:
        return "It is new since the run. Run the agent again."
    if digest_at_start != digest_today:
        return "It has changed since the run. Run the agent again."
    return "The run was cut short first."
