"""`incident redact`: replaces personal values, and keeps that only if the failure survives."""

import re
import secrets
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Literal

from casereplay.case_sets.workspace import Study
from casereplay.incidents.commands.reproduce import Rate
from casereplay.incidents.context import IncidentContext, desk_of
from casereplay.incidents.personal_fields import personal_values, redacted
from casereplay.incidents.rates import LEVEL, MOST_DRAWS, draws_to_prove, fisher
from casereplay.incidents.replayer import drawing, measured
from casereplay.incidents.rule_evaluator import Draw, broken, counted
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError, nearest
from casereplay.model.incident import DrawCounts, Incident, Mode
from casereplay.model.run import Progress, silent
from casereplay.model.words import count, listed, quoted
from casereplay.privacy.detector import Method, best_method
from casereplay.privacy.headings import words_of
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.scoring.evidence import Finding
from casereplay.study.phone_regions import phone_regions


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
    warnings: tuple[str, ...]
    detector: Method = "patterns"
    """What searched the free text. Presidio is used where the extra `privacy` is installed."""


def found_in(
    study: Study, ticket: str, *, fields: Sequence[str] = (), texts: Sequence[str] = (), keep: Sequence[str] = ()
) -> dict[str, list[str]]:
    """The values that `redact` would replace, by field."""
    with desk_of(study) as desk:
        return _found(desk, desk.shelf.get(ticket), fields, texts, keep)


def redact(
    study: Study,
    ticket: str,
    agent: str | None = None,
    *,
    fields: Sequence[str] = (),
    texts: Sequence[str] = (),
    keep: Sequence[str] = (),
    draws: int | None = None,
    no_replay: bool = False,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> Redaction:
    """`fields` and `texts` are personal too, beside what it finds. The fields in `keep` are not.

    Where the failure survives, the real values are erased from the store. `no_replay` is for an incident whose agent
    is gone: the recording itself is then the one draw.
    """
    check_counts(draws=draws, concurrency=concurrency)
    key = secrets.token_bytes(32)  # never kept, so no stand-in can be turned back
    with desk_of(study) as desk, ExitStack() as stack:
        incident = desk.shelf.get(ticket)
        found, mode = _found(desk, incident, fields, texts, keep), incident.mode
        everything = {value for values in found.values() for value in values}
        plan = plan_named(desk.study, agent) if agent and not no_replay else None
        draw = None if no_replay else stack.enter_context(drawing(desk, incident, mode, plan, concurrency, progress))

        def drawn(number: int, values: Collection[str]) -> list[Draw]:
            variant = _without(incident, values, key) if values else incident
            if draw is None:
                with desk.referee(variant) as referee:
                    return [Draw(Finding.FAILED if broken(referee.on_recording()) else Finding.PASSED)]
            made = draw(number, variant)
            if draw.pool and draw.pool.stopped:
                raise InputError(f"The draws were stopped. {draw.pool.stopped}", "Nothing has changed; try again.")
            return made

        first = drawn(draws or draws_to_prove(incident.measures.get(mode), MOST_DRAWS), ())
        if draw and not draws and (more := draws_to_prove(counted(first), MOST_DRAWS) - len(first)) > 0:
            first += drawn(more, ())
        before = Rate.of(first)
        after = Rate.of(second := drawn(len(first), everything)) if before.failed else None
        is_gone = after is not None and _has_gone(before, after)
        suspects = found if is_gone and len(found) > 1 else {}
        needed = [name for name, values in suspects.items() if _has_gone(before, counted(drawn(len(first), values)))]
        needed = needed or [*found] * is_gone

        def noted(now: Incident) -> Incident:
            now = measured(now, mode, draw.measure(agent or "", first if is_gone else second)) if draw else now
            if not is_gone:
                how = f", and {listed(keep)} kept" * bool(keep) + ", with no replay" * no_replay
                note = f"{count(len(everything), 'value')} replaced{how}."
                return _without(now, everything, key).model_copy(update={"privacy": "redacted", "privacy_note": note})
            note = f"The failure goes when {listed(needed)} {'is' if len(needed) == 1 else 'are'} replaced."
            marked = {"privacy": "needs personal data", "privacy_note": note}
            return now if now.privacy == "redacted" else now.model_copy(update=marked)

        if after:
            summary = f"Incident {ticket} does not survive redaction" if is_gone else f"Redacted incident {ticket}"
            desk.shelf.change(incident, noted, summary, erasing_earlier=not is_gone)
        filed = desk.shelf.files.get(ticket) if after and not is_gone and everything else None
        stale = (
            [f"{desk.shelf.name_of(filed[0])} still holds the old values. Export the incident again."] if filed else []
        )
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
        warnings=tuple(stale),
        detector=best_method(),
    )


def _found(
    desk: IncidentContext, incident: Incident, fields: Sequence[str], texts: Sequence[str], keep: Sequence[str]
) -> dict[str, list[str]]:
    """A name or a text that matches nothing is refused, or a slip of the finger would pass for a redaction."""
    recording, regions = incident.recording, phone_regions(desk.study)
    found = personal_values(recording, regions=regions, fields=fields, texts=texts, method=best_method())
    for text in (text for text in texts if redacted(recording, [text], bytes(32)) == recording):
        raise InputError(f"The incident has no text {quoted(text)}.", "Copy it from `incident show --full`.")
    spelt = {"".join(words_of(name)) for name in found}
    for name in (name for name in fields if "".join(words_of(name)) not in spelt):
        keys = re.findall(r'"([^"\\]{1,60})":', recording.canonical())
        raise InputError(f"The incident has no value under {quoted(name)}.", nearest(name, keys))
    for name in (name for name in keep if name not in found):
        raise InputError(f"No personal value was found under {quoted(name)}.", nearest(name, found))
    spared = {value for name in keep for value in found[name]}
    return {name: sorted(values - spared) for name, values in sorted(found.items()) if values - spared}


def _has_gone(before: DrawCounts, after: DrawCounts) -> bool:
    return not after.failed or fisher(before, after) <= LEVEL


def _without(incident: Incident, values: Collection[str], key: bytes) -> Incident:
    """The minimised recording gets the same stand-ins, and guards again once a fix is proven on it as it is now."""
    small = incident.minimal
    small = small and small.model_copy(
        update={"recording": redacted(small.recording, values, key), "guards": False, "history": ()}
    )
    return incident.model_copy(update={"recording": redacted(incident.recording, values, key), "minimal": small})
