"""Scores a certificate's trials again, on the terms that it states, to see whether they give its verdict."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from casereplay.curation.plants import Plants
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
from casereplay.workflows.casefiles import CaseFiles
from casereplay.workflows.grading import Gradebook
from casereplay.workflows.terms import standard_of
from casereplay.workflows.workspace import Study

_FIGURES = {"cases", "passed", "failed_cases", "unresolved_cases", "lower_bound", "at_least", "max_failures", "verdict"}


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
            rulebook = replace(today, tools=tools, grades=Gradebook(store, run, standard.terms.rules))
            unchecked = _changed(terms, standard.terms) if tools is today.tools else unchecked
        files = CaseFiles(store, run, caseset, tested.scored_tools_digest or "", plants.by_case)
        footing = files.footing()
        # A spot check that finds nothing wrong makes no new version, so the store may hold more than there were then.
        if tested.spot_checks.ruled < footing.spot_checks.ruled:
            footing = footing._replace(spot_checks=tested.spot_checks)
        card = Scorecard(files(files.ids), run, terms, rulebook, files.planned_trials, footing)
    if card.trials_digest != tested.trials_digest:
        return Recount(False, "", ("The store's trials are not those that it certifies. Was the run resumed since?",))
    gates, said = card.standing.gates, certificate.gates
    skipped = [name for name in gates if name in unchecked and name in said]
    wrong = [
        name
        for name in gates | said
        if name not in skipped
        and (
            name not in gates
            or name not in said
            or gates[name].model_dump(include=_FIGURES) != said[name].model_dump(include=_FIGURES)
        )
    ]
    verdicts = [(said if name in skipped else gates)[name].verdict for name in gates]
    verdict = worst([Verdict.INSUFFICIENT if card.standing.reasons else Verdict.PASS, *verdicts])
    problems = [f"The stored trials give other figures for the {name} gate." for name in wrong]
    problems += [f"The stored trials give the verdict {verdict}, not {certificate.verdict}."] * (
        verdict is not certificate.verdict
    )
    but = f", taking {listed(skipped)} as stated, since the study is not here as it was" if skipped else ""
    return Recount(True, "" if problems else f"The stored trials give the same verdict{but}.", tuple(problems))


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
