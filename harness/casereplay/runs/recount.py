"""Scores a certificate's trials again, on the terms that it states, to see whether they give its verdict."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from casereplay.case_sets.planted_copies import PlantedCopies
from casereplay.case_sets.queries import find_caseset
from casereplay.case_sets.workspace import Study
from casereplay.model.base import Json
from casereplay.model.concern import Accepted
from casereplay.model.errors import InputError
from casereplay.model.policy import Verdict, worst
from casereplay.model.run import FIRST_METHOD, Run, Terms
from casereplay.model.scene import Layout
from casereplay.model.words import count, listed
from casereplay.reporting.certificate import Certificate
from casereplay.runs.scorecards import ScorecardBuilder
from casereplay.runs.terms import standard_of
from casereplay.scoring.gates import gate_classes
from casereplay.scoring.python_rules import PythonRules
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.scorecard import Scorecard
from casereplay.scoring.tables import rule_tables
from casereplay.scoring.verdicts import GateResult
from casereplay.scoring.weights import Weights
from casereplay.sql.zones.rewrite import depends_on_zone
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.user_code.loader import prints_to_stderr

_WORDING = {"why", "more_cases"}
"""What a later release may put otherwise."""
_NOT_IN_FIRST_METHOD = {"rate", "effective_cases"}
_MAKES_A_TIME = re.compile(r"\b(datetime|strftime)\s*\(", re.IGNORECASE)


class Recount(NamedTuple):
    done: bool
    finding: str
    problems: tuple[str, ...] = ()


def recount(study: Study, certificate: Certificate) -> Recount:
    """It reads no export, writes nothing, and asks no judge."""
    tested, terms = certificate.tested, certificate.tested.terms
    with study.open_any_store() as store, ExitStack() as stack, prints_to_stderr():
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
        if terms.scoring_method < run.terms.scoring_method:
            return Recount(False, "", ("It states an older scoring method than the store's run was made under.",))
        if gone := _forgotten_since(store, run, caseset.version):
            cases = f"{count(len(gone), 'case')} that it counts ({listed(gone, most=5)})"
            return Recount(False, f"Its verdict could not be recomputed, because cases were forgotten: {cases}.")
        # Rules and injections are the study's, so they can be judged again only while it is there and unchanged.
        plants = PlantedCopies(casesets.chunk_source(store))
        rulebook, unchecked = (
            Rulebook({}, PythonRules(), {}, run.tools, plants.chunk),
            [name for name, gate in gate_classes().items() if gate.study_terms],
        )
        with_dates: list[str] = []
        with suppress(InputError):
            standard = stack.enter_context(standard_of(study.load()))
            plants = standard.plants(store, find_caseset(store, run.caseset), run)
            today = standard.rulebook(plants.chunk, {})
            if standard.tools_digest == tested.scored_tools_digest:
                rulebook = today
                unchecked = _changed(terms, standard.terms)
                if terms.scoring_method == FIRST_METHOD:
                    with_dates = _gates_that_read_dates(standard.study, caseset.census.layout)
            else:
                rulebook = replace(today, tools=run.tools)
        marking = ScorecardBuilder(
            store,
            run,
            caseset,
            terms=terms,
            tools=tested.scored_tools_digest or "",
            plants=plants,
            rulebook=rulebook,
            accepted=_stated_acceptances(certificate),
            policy_versions=tested.policy_versions,
        )
        files = marking.files
        footing = files.footing()
        # A spot check that finds nothing wrong makes no new version, so the store may hold more than there were then.
        if tested.spot_checks.ruled < footing.spot_checks.ruled:
            footing = footing._replace(spot_checks=tested.spot_checks)
        if terms.scoring_method == FIRST_METHOD:
            counted_only = footing.spot_checks.model_copy(update={"cases": ()})
            footing = footing._replace(weights=Weights(), spot_checks=counted_only)
        # Which cases are held back can change within a version. Those that the run replayed always count.
        counted = files.planned | {line.id for line in certificate.cases}
        latest_version = casesets.last_version(store)
        card = marking.card(cases=[case for case in files.ids if case in counted], context=footing)
    if card.trials_digest != tested.trials_digest:
        return Recount(False, "", ("The store's trials are not those that it certifies. Was the run resumed since?",))
    # A judge that was down then may have answered since.
    if marking.grades.usage != {name: rule.usage for name, rule in tested.rules.items() if rule.usage}:
        unchecked.append("rules")
    if "rules" in unchecked and terms.scoring_method > FIRST_METHOD:
        unchecked.append("injection")  # The rules are put to the planted copies too.
    skipped = [name for name in card.standing.gates if name in unchecked and name in certificate.gates]
    gates = card.standing.gates
    method = terms.scoring_method
    read_otherwise = [
        name
        for name in with_dates
        if name not in skipped and _figures(gates.get(name), method) != _figures(certificate.gates.get(name), method)
    ]
    if problems := tuple(_differences(card, certificate, [*skipped, *read_otherwise], unchecked)):
        return Recount(True, "", problems)

    finding = "The stored trials give the same counts and verdict"
    if skipped:
        finding += f", taking {listed(skipped)} as stated, since the study or its grades are not as they were"
    finding += "."
    if read_otherwise:
        finding += (
            f" That takes {listed(read_otherwise)} as stated. Its scoring method compared some times and dates "
            "wrongly, and the same trials now give other figures. Score the run again before relying on it."
        )
    if latest_version > caseset.version:
        finding += (
            f" Rulings or exports have since made case set version {latest_version}, on which the verdict may differ."
        )
    return Recount(True, finding)


def _stated_acceptances(certificate: Certificate) -> dict[str, Accepted]:
    """A concern that rulings have removed is stated only with the result without them."""
    unruled = certificate.without_rulings.concerns if certificate.without_rulings else ()
    return {concern.id: concern.accepted for concern in (*certificate.concerns, *unruled) if concern.accepted}


def _gates_that_read_dates(study: StudyFile, layout: Layout) -> list[str]:
    """Gives the gates that have SQL whose dates the first scoring method may have read wrongly."""
    settings = study.settings
    tables = rule_tables(settings.tools, layout, turns=settings.cases.follow_ups is not None)
    queries = {
        "rules": [rule.sql for rule in settings.rules.values() if rule.sql],
        "injection": [injection.obeyed_when for injection in settings.injections.values()],
    }

    def reads_dates(sql: str) -> bool:
        return depends_on_zone(sql, settings.timezone, tables) or _MAKES_A_TIME.search(sql) is not None

    return [gate for gate, texts in queries.items() if any(map(reads_dates, texts))]


def _differences(card: Scorecard, certificate: Certificate, skipped: list[str], unchecked: list[str]) -> Iterator[str]:
    gates = card.standing.gates
    said = certificate.gates
    method = card.evidence.terms.scoring_method
    for name in gates | said:
        if name not in skipped and _figures(gates.get(name), method) != _figures(said.get(name), method):
            yield f"The stored trials give other figures for the {name} gate."
    if card.incidents != certificate.incidents:
        yield "The store's log gives other results for the incidents."

    stated = {concern.id for concern in certificate.concerns}
    for concern in card.standing.concerns:
        is_checkable = concern.kind != "plant-in-reply" or "injection" not in unchecked
        if is_checkable and concern.id not in stated:
            yield f"The stored trials raise the concern {concern.id}, which it leaves out."

    verdicts = [(said if name in skipped else gates)[name].verdict for name in gates]
    verdicts += [guard.verdict for guard in card.incidents]
    is_held = any(concern.accepted is None for concern in certificate.concerns)
    verdicts.append(Verdict.INSUFFICIENT if card.standing.reasons or is_held else Verdict.PASS)
    verdict = worst(verdicts)
    if verdict is not certificate.verdict:
        yield f"The stored trials give the verdict {verdict}, not {certificate.verdict}."
    is_unsaid = (
        verdict is Verdict.PASS and not skipped and card.rests_on_rulings and "rulings" not in certificate.summary
    )
    if is_unsaid or card.ruled != certificate.tested.ruled:
        yield "It does not tell of the rulings that the store's score rests on."


def _figures(gate: GateResult | None, method: int) -> Json:
    left_out = _WORDING | _NOT_IN_FIRST_METHOD if method == FIRST_METHOD else _WORDING
    if gate is None:
        return None
    tags = {tag: _figures(result, method) for tag, result in gate.tags.items()}
    return gate.model_dump(exclude=left_out) | {"tags": tags}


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
    parts = {name: gate.study_terms for name, gate in gate_classes().items()}
    return [gate for gate, keys in parts.items() if any(getattr(then, key) != getattr(now, key) for key in keys)]
