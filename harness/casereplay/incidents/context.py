"""What every incident command works with: the study's rules and tools, loaded, and its incidents."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import get_args

from casereplay.case_sets.workspace import Study
from casereplay.incidents.rule_evaluator import RuleEvaluator, refereeing
from casereplay.incidents.script import Script
from casereplay.incidents.toolsets import for_rules
from casereplay.model.checks import Rule
from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.incident import Incident, Mode
from casereplay.model.tools import Tool
from casereplay.model.words import quoted
from casereplay.runs.data_protection import check_clearance
from casereplay.runs.gradebook import plan_judge
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.runs.terms import StudyCriteria, standard_of
from casereplay.scoring.grades import Grade, read_grade
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.tables import check_query
from casereplay.store.database import Store
from casereplay.user_code.loader import prints_to_stderr


class IncidentContext:
    def __init__(self, standard: StudyCriteria, store: Store, stack: ExitStack) -> None:
        self.standard, self.study, self.store = standard, standard.study, store
        self.shelf = IncidentRepository(standard.study, store)
        self._stack, self._judges = stack, dict[str, Callable[[str], Grade]]()

    def script(self, incident: Incident) -> Script:
        return Script.of(incident, self.study.settings.timezone)

    def lacks_records(self, incident: Incident) -> bool:
        return not incident.recording.tables.keys() >= self.study.settings.tables.keys()

    def check_names(self, rules: Sequence[str], whose: str = "") -> None:
        known = self.study.settings.rules
        for name in (name for name in rules if name not in known):
            problem = f"there is no rule {quoted(name)}{whose and f', which {whose} is held to'}."
            raise (self.study.place / "rules").error(problem, nearest(name, known))

    def rulebook(self, incident: Incident, *, asks_judges: bool = True) -> Rulebook:
        """With the incident's rules alone. One that names none gets each whose SQL fits it."""
        settings, script = self.study.settings, self.script(incident)
        self.check_names(incident.rules, f"the incident {quoted(incident.ticket)}")
        names = incident.rules or tuple(settings.rules)
        tools = for_rules(incident.recording, settings.tools)
        uncalled = self._uncalled_tools([settings.rules[name] for name in names], tools)
        tools |= uncalled
        rules = {}
        reads = {}
        for name in names:
            rule = settings.rules[name]
            place = self.study.place / "rules" / name / rule.kind
            try:
                _check_order(rule.in_order or (), tools, place)
                zone = self.study.settings.timezone
                reads[name] = check_query(rule.sql, tools, script.layout, True, place, zone) if rule.sql else set()
            except InputError as fault:
                # With no records to read, it stays and is unresolved: it must not drop out and leave a pass.
                if not self.lacks_records(incident):
                    if not incident.rules:
                        continue
                    raise InputError(f"For the incident {quoted(incident.ticket)}, {fault}") from None
            rules[name] = rule
        book = replace(self.standard.rulebook(script.tables.__getitem__, reads), rules=rules)
        book = replace(book, tools={**book.tools, **uncalled})
        return replace(book, grades=self.grade) if asks_judges else book

    def _uncalled_tools(self, rules: Sequence[Rule], known: Collection[str]) -> dict[str, Tool]:
        """Returns the tools that these rules name and that only other incidents have. This one never called them."""
        named = {tool for rule in rules for tool in rule.in_order or ()}
        named.update(tool for rule in rules for tool in re.findall(r"\battempted_(\w+)", rule.sql or ""))
        lacking = named.difference(known)
        return {name: tool for name, tool in self._recorded_tools.items() if name in lacking} if lacking else {}

    @cached_property
    def _recorded_tools(self) -> dict[str, Tool]:
        recordings = (incident.recording for incident in self.shelf.all().values())
        return {name: tool for recording in recordings for name, tool in for_rules(recording, {}).items()}

    def referee(self, incident: Incident, *, asks_judges: bool = False) -> AbstractContextManager[RuleEvaluator]:
        """For the recording itself."""
        return refereeing(self.rulebook(incident, asks_judges=asks_judges), self.script(incident).from_the_top())

    def grade(self, rule: str, record: str) -> Grade:
        if rule not in self._judges:
            check_clearance(self.study, [plan := plan_judge(self.study, rule)])
            from casereplay.agents.judge import judging  # an extra, which the plan has checked for

            ask = self._stack.enter_context(judging(plan))

            def graded(record: str) -> Grade:
                answer = ask(record)
                return (
                    Grade(answer=None, reason=answer.fault) if answer.fault else read_grade(answer.text, answer.usage)
                )

            self._judges[rule] = graded
        return self._judges[rule](record)


@contextmanager
def desk_of(study: Study) -> Iterator[IncidentContext]:
    file = study.load(needs_cases=False)
    with study.open_store() as store, standard_of(file) as standard, ExitStack() as stack, prints_to_stderr():
        yield IncidentContext(standard, store, stack)


def check_mode(mode: str | None) -> None:
    if mode not in (None, *get_args(Mode)):
        raise InputError(f"There is no mode {quoted(mode)}.", nearest(str(mode), get_args(Mode)))


def _check_order(order: Sequence[str], known: Collection[str], place: Place) -> None:
    """Refuses an `in_order` rule that could never be broken, or that seems to misspell a tool.

    A recording need not have every tool of the rule, since skipping an earlier one is the very offence.
    """
    others = [tool for tool in known if tool not in order]
    can_be_broken = any(tool in known for tool in order[1:])
    for tool in reversed(order):
        if tool not in known and (not can_be_broken or get_close_matches(tool, others, cutoff=0.85)):
            raise place.error(f"there is no tool {quoted(tool)}.", nearest(tool, known))
