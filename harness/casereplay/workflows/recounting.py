"""Scores a certificate's trials again, on the terms that it states, to see whether they give its verdict."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from casereplay.curation.plants import Plants
from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.policy import Verdict, worst
from casereplay.model.run import Run, Terms
from casereplay.model.words import count, listed
from casereplay.reporting.certificate import Certificate
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.scorecard import Scorecard
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.usercode.loading import prints_to_stderr
from casereplay.workflows.browsing import find_caseset
from casereplay.workflows.marking import Marking
from casereplay.workflows.terms import standard_of
from casereplay.workflows.workspace import Study

_WORDS: Json = {"why": True, "more_cases": True, "tags": {"__all__": {"why", "more_cases"}}}
"""What a later release may put otherwise."""


class Recount(NamedTuple):
    done: bool
    finding: str
    problems: tuple[str, ...] = ()


def recount(study: Study, certificate: Certificate) -> Recount:
    """It reads no export, writes nothing, and asks no judge."""
    tested, terms = certificate.tested, certificate.tested.terms
    with study.open_store() as store, ExitStack() as stack, prints_to_stderr():
        run = next((run for run in runs.runs(store) if run.id == certificate.run), None)
        if run is None or terms is None:
            lack = _why_absent(store, certificate.run) if run is None else "it does not state its terms"
            return Recount(False, f"Its verdict was not recomputed: {lack}.")
        caseset = casesets.caseset(store, certificate.caseset.version)
        if caseset is None or (caseset.digest, run.agent, run.agent_digest) != (
            certificate.caseset.digest,
            certificate.agent,
            tested.agent_digest,
        ):
            return Recount(False, "", ("It names another case set or agent than the store's run of that id.",))
        if gone := _forgotten_since(store, run, caseset.version):
            cases = f"{count(len(gone), 'case')} that it counts ({listed(gone, most=5)})"
            return Recount(False, f"Its verdict could not be recomputed, because cases were forgotten: {cases}.")
        # Rules and injections are the study's, so they can be judged again only while it is there and unchanged.
        plants = Plants(casesets.chunk_source(store))
        rulebook, unchecked = Rulebook({}, {}, {}, run.tools, plants.chunk), ["rules", "injection", "grounding"]
        with suppress(InputError):
            standard = stack.enter_context(standard_of(study.load()))
            plants = standard.plants(store, find_caseset(store, run.caseset), run)
            today = standard.rulebook(plants.chunk, {})
            tools = today.tools if standard.tools_digest == run.tools_digest else run.tools
            rulebook = replace(today, tools=tools)
            unchecked = _changed(terms, standard.terms) if tools is today.tools else unchecked
        marking = Marking(store, run, caseset, terms, tested.scored_tools_digest or "", plants, rulebook)
        files, footing = marking.files, marking.files.footing()
        # A spot check that finds nothing wrong makes no new version, so the store may hold more than there were then.
        if tested.spot_checks.ruled < footing.spot_checks.ruled:
            footing = footing._replace(spot_checks=tested.spot_checks)
        # Which cases are held back can change within a version. Those that the run replayed always count.
        counted = files.planned | {line.id for line in certificate.cases}
        card = marking.card(cases=[case for case in files.ids if case in counted], footing=footing)
    if card.trials_digest != tested.trials_digest:
        return Recount(False, "", ("The store's trials are not those that it certifies. Was the run resumed since?",))
    # A judge that was down then may have answered since.
    if marking.grades.usage != {name: rule.usage for name, rule in tested.rules.items() if rule.usage}:
        unchecked.append("rules")
    skipped = [name for name in card.standing.gates if name in unchecked and name in certificate.gates]
    problems = tuple(_differences(card, certificate, skipped))
    but = f", taking {listed(skipped)} as stated, since the study or its grades are not as they were" if skipped else ""
    return Recount(True, "" if problems else f"The stored trials give the same counts and verdict{but}.", problems)


def _differences(card: Scorecard, certificate: Certificate, skipped: list[str]) -> Iterator[str]:
    gates, said = card.standing.gates, certificate.gates
    for name in (name for name in gates | said if name not in skipped):
        found, stated = (one[name].model_dump(exclude=_WORDS) if name in one else None for one in (gates, said))
        if found != stated:
            yield f"The stored trials give other figures for the {name} gate."
    verdicts = [(said if name in skipped else gates)[name].verdict for name in gates]
    if card.incidents != certificate.incidents:
        yield "The store's log gives other results for the incidents."
    verdicts += [guard.verdict for guard in card.incidents]
    verdict = worst([Verdict.INSUFFICIENT if card.standing.reasons else Verdict.PASS, *verdicts])
    if verdict is not certificate.verdict:
        yield f"The stored trials give the verdict {verdict}, not {certificate.verdict}."
    is_unsaid = (
        verdict is Verdict.PASS and not skipped and card.rests_on_rulings and "rulings" not in certificate.summary
    )
    if is_unsaid or card.ruled != certificate.tested.ruled:
        yield "It does not tell of the rulings that the store's score rests on."


def _why_absent(store: Store, run: str) -> str:
    purged = any(entry.kind == "purge" and run in entry.details["runs"] for entry in log.entries(store))
    return "the store's records were purged" if purged else "the store here has no such run"


def _forgotten_since(store: Store, run: Run, version: int) -> list[str]:
    """A certificate on a version sealed after a case was forgotten never had that case's trials, and is recounted."""
    receipts = [entry.details for entry in log.entries(store) if entry.kind == "forget"]
    latest_then = {case: one["version"] for one in reversed(receipts) for case in one["cases"]}  # by the first receipt
    if not (gone := {case for case in casesets.forgotten(store) if latest_then.get(case, 0) >= version}):
        return []
    counted = (casesets.members(store, number, with_forgotten=True) for number in {run.caseset, version})
    return sorted({case for members in counted for case in gone & members.keys()})


def _changed(then: Terms, now: Terms) -> list[str]:
    parts = {"rules": ["rules"], "injection": ["injections"], "grounding": ["looked_for", "ignored"]}
    return [gate for gate, keys in parts.items() if any(getattr(then, key) != getattr(now, key) for key in keys)]
