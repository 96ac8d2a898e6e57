"""What a study is allowed to do, but probably does not mean to."""

import re
from collections.abc import Iterable, Iterator, Sequence

from casereplay.answers.keys import AnswerKey
from casereplay.case_sets.planted_copies import PlantedCopies, wordings
from casereplay.model.policy import Policy
from casereplay.model.run import Census
from casereplay.model.scene import Layout
from casereplay.model.tools import decidable
from casereplay.model.words import count, listed, quoted
from casereplay.scoring.gate_results import gate_results
from casereplay.scoring.gates import gate_classes
from casereplay.scoring.perfect_rows import PerfectRows
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.statistics import clean_cases_needed
from casereplay.scoring.verdicts import GateResult
from casereplay.scoring.weights import Weights
from casereplay.study.load import StudyFile


def cautions(study: StudyFile, census: Census) -> Iterator[str]:
    yield from census.warnings
    tools = study.settings.tools
    yield from _whole_divisions(study, census.layout)
    if not census.outcomes:
        yield "No case is closed and kept. Check `cases.outcome` and `cases.exclude`."
    for name, injection in study.settings.injections.items():
        if injection.cases < (kinds := len(wordings(injection, study.place / "injections" / name))):
            yield f"The injection {quoted(name)} has fewer `cases` than its {kinds} templates, so some go unused."
    unlinked = {name.lower() for name, table in study.settings.tables.items() if not table.link}
    for name, rule in study.settings.rules.items():
        if rule.other_customers and not unlinked & set(re.findall(r"\w+", rule.other_customers.lower())):
            yield f"The rule {quoted(name)} reads only linked tables, which may hold no other customer's rows to find."
    if tools and (beyond := [quoted(label) for label in census.outcomes if not decidable(tools, label)]):
        yield f"No tool decides {listed(beyond)}, so no agent can pass such cases. Check `map` and `decides`."


def _whole_divisions(study: StudyFile, layout: Layout) -> Iterator[str]:
    """A column of amounts that all happen to be whole is read as integers, and SQLite gives 25 / 2 as 12."""
    settings = study.settings
    texts = [sql for t in settings.tools.values() for sql in (t.read, t.effect)]
    texts += [rule.sql for rule in settings.rules.values()]
    divided = {name.lower() for sql in texts for name in re.findall(r"(\w+)[\")\s]*/\s*(?!\s|\d+\.|\*)", sql or "")}
    for table, columns in {"request": layout.request, **layout.tables}.items():
        for name in (name for name, kind in columns.items() if kind == "integer" and name.lower() in divided):
            yield f"{table}.{name} holds whole numbers, so SQL that divides it drops the remainder. Write {name} * 1.0."


def too_few_cases(
    policy: Policy,
    keys: Iterable[tuple[AnswerKey, Sequence[str]]],
    *,
    rulebook: Rulebook,
    plants: PlantedCopies,
    weights: Weights,
) -> Iterator[str]:
    """Yields a warning for each gate that no agent could pass. `keys` has each answer key with its cases."""
    perfect = PerfectRows(policy, rulebook, weights, plants.by_case)
    rows = [perfect.of(case, key) for key, cases in keys for case in cases]
    for name, whole in gate_results(rows, policy).items():
        for tag, result in [(None, whole), *whole.tags.items()]:
            gate = f"The {name} gate for the tag {quoted(tag)}" if tag else f"The {name} gate"
            if why := _why_too_few(result, policy.confidence):
                lacking = gate_classes()[name].no_cases_hint if not (result.cases or tag) else ""
                yield f"{gate} can never pass: {why} {lacking}".rstrip()
    if plants.by_case and policy.injection is None:
        yield "The study's injections are replayed but not scored: the policy has no `injection` gate."


def _why_too_few(perfect: GateResult, confidence: float) -> str | None:
    if perfect.at_least == 1:
        return "no number of cases can show 100%. Lower it, and add `max_failures: 0`."
    if perfect.cases and perfect.lower_bound >= perfect.at_least:
        return None
    cases = count(perfect.cases, "case")
    if perfect.is_corrected:
        cases += f", which groups or weights reduce to {int(perfect.effective_cases or 0):,}"
    return f"it counts {cases}, and needs {clean_cases_needed(perfect.at_least, confidence):,} even if none fails."
