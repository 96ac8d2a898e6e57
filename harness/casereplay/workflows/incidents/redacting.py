"""`incident redact`: replaces personal values, and keeps that only if the failure survives."""

import secrets
from collections.abc import Collection, Sequence
from typing import Literal

from casereplay.incidents.rates import LEVEL, MOST_DRAWS, draws_to_prove, fisher
from casereplay.incidents.redaction import personal_values, redacted
from casereplay.incidents.referee import counted
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError, nearest
from casereplay.model.incident import Counts, Incident, Mode
from casereplay.model.run import Progress, silent
from casereplay.model.words import count, listed, quoted
from casereplay.protection.patterns import phone_regions
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.workflows.casting import check_counts, plan_named
from casereplay.workflows.incidents.desk import desk_of
from casereplay.workflows.incidents.drawing import drawing, measured
from casereplay.workflows.incidents.reproducing import Rate
from casereplay.workflows.workspace import Study


class Redaction(Frozen):
    incident: str
    mode: Mode
    finding: Literal["survives", "gone", "never failed"]
    redacted: bool
    fields: dict[str, int]
    """How many values each has."""
    needed: tuple[str, ...]
    """Where the failure has gone, the fields that it depends on."""
    before: Rate
    after: Rate | None
    p_value: float | None


def found_in(
    study: Study, ticket: str, *, fields: Sequence[str] = (), texts: Sequence[str] = ()
) -> dict[str, list[str]]:
    """The values that `redact` would replace, by field."""
    with desk_of(study) as desk:
        recording = desk.shelf.get(ticket).recording
        found = personal_values(recording, regions=phone_regions(desk.study), fields=fields, texts=texts)
    return {name: sorted(values) for name, values in sorted(found.items())}


def redact(
    study: Study,
    ticket: str,
    agent: str | None = None,
    *,
    fields: Sequence[str] = (),
    texts: Sequence[str] = (),
    keep: Sequence[str] = (),
    draws: int | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> Redaction:
    """`fields` and `texts` are personal too, beside what it finds. The fields in `keep` are not.

    Where the failure survives, the real values are erased from the store.
    """
    check_counts(draws=draws, concurrency=concurrency)
    found = found_in(study, ticket, fields=fields, texts=texts)
    for name in (name for name in keep if name not in found):
        raise InputError(f"No personal value was found under {quoted(name)}.", nearest(name, found))
    spared = {value for name in keep for value in found[name]}
    found = {name: own for name, values in found.items() if (own := [v for v in values if v not in spared])}
    key = secrets.token_bytes(32)  # never kept, so no stand-in can be turned back
    with desk_of(study) as desk:
        incident, everything = desk.shelf.get(ticket), [value for values in found.values() for value in values]
        plan, mode = plan_named(desk.study, agent) if agent else None, incident.mode
        with drawing(desk, incident, mode, plan, concurrency, progress) as draw:
            first = draw(draws or draws_to_prove(incident.measures.get(mode), MOST_DRAWS))
            if not draws and (more := draws_to_prove(counted(first), MOST_DRAWS) - len(first)) > 0:
                first += draw(more)
            before, clean = Rate.of(first), _without(incident, everything, key)
            second = draw(len(first), clean) if before.failed else []
            after = Rate.of(second) if second else None
            is_gone = after is not None and _has_gone(before, after)
            suspects = found if is_gone and len(found) > 1 else {}
            needed = [
                name
                for name, values in suspects.items()
                if _has_gone(before, counted(draw(len(first), _without(incident, values, key))))
            ] or [*found] * is_gone
            if draw.pool and draw.pool.stopped:
                raise InputError(f"The draws were stopped. {draw.pool.stopped}", "Nothing has changed; try again.")
        if is_gone:
            note = f"The failure goes when {listed(needed)} {'is' if len(needed) == 1 else 'are'} replaced."
            marked = {} if incident.privacy == "redacted" else {"privacy": "needs personal data", "privacy_note": note}
            measure = draw.measure(agent or "", first)
            summary = f"Incident {ticket} does not survive redaction"
            desk.shelf.change(incident, lambda now: measured(now, mode, measure).model_copy(update=marked), summary)
        elif after:
            note = f"{count(len(set(everything)), 'value')} replaced{f', and {listed(keep)} kept' * bool(keep)}."
            change = {
                "privacy": "redacted",
                "privacy_note": note,
                "measures": {mode: draw.measure(agent or "", second)},
            }

            def replaced(now: Incident) -> Incident:
                return _without(now, everything, key).model_copy(update=change)

            desk.shelf.change(incident, replaced, f"Redacted incident {ticket}", erasing_earlier=True)
    return Redaction(
        incident=ticket,
        mode=mode,
        finding="gone" if is_gone else "survives" if after else "never failed",
        redacted=bool(after) and not is_gone,
        fields={name: len(values) for name, values in found.items()},
        needed=tuple(needed),
        before=before,
        after=after,
        p_value=fisher(before, after) if after else None,
    )


def _has_gone(before: Counts, after: Counts) -> bool:
    return not after.failed or fisher(before, after) <= LEVEL


def _without(incident: Incident, values: Collection[str], key: bytes) -> Incident:
    """The minimised recording gets the same stand-ins, and guards again once a fix is proven on it as it is now."""
    small = incident.minimal
    small = small and small.model_copy(
        update={"recording": redacted(small.recording, values, key), "guards": False, "history": ()}
    )
    return incident.model_copy(update={"recording": redacted(incident.recording, values, key), "minimal": small})
