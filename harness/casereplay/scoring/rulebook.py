"""A study's rules, checked and ready to be put to a trial."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

from casereplay.answers.keys import AnswerKey
from casereplay.model.checks import GroundingSettings, Rule
from casereplay.model.limits import SizeLimit, cut
from casereplay.model.scene import Case, ChunkSource, Scene
from casereplay.model.tools import ByParam, Toolset
from casereplay.model.trial import Call, Try
from casereplay.model.words import listed, pairs, plain, quoted
from casereplay.privacy.secret_masks import masked_prose
from casereplay.sandbox.arguments import whole_text
from casereplay.scoring import masked, ready_rules
from casereplay.scoring.evidence import Finding, Judgement
from casereplay.scoring.grades import Grade, record_of
from casereplay.scoring.missing_rows import tables_taken_for_granted
from casereplay.scoring.python_rules import PythonRules
from casereplay.scoring.tables import RuleDatabases, RuleTables
from casereplay.sql.dialect import SqlError
from casereplay.sql.results import Overruns
from casereplay.study.load import fold
from casereplay.user_code.rule_process import RuleRequest, TrialView

Reads = Mapping[str, set[tuple[str, str]]]
"""For each rule with `broken_when`, the tables and columns that it reads."""


class _UnjudgedError(Exception):
    """The rest of a sentence about the rule, saying why it is unresolved."""


def ungraded(_rule: str, _record: str) -> Grade:
    return Grade(answer=None, reason="it has not been asked")


@dataclass(frozen=True)
class Rulebook:
    rules: Mapping[str, Rule]
    functions: PythonRules
    reads: Reads
    tools: Toolset
    chunks: ChunkSource
    turns: bool = False
    grounding: GroundingSettings = field(default_factory=GroundingSettings)
    grades: Callable[[str, str], Grade] = ungraded
    """From a judged rule's name and a try's record."""
    expect: Callable[[Sequence[Scene]], None] = lambda _: None
    """Told of scenes whose chunks will soon be asked for."""
    usual_tables: Sequence[str] = ()
    """The tables that most scenes have a row of, and some lack."""
    overruns: Overruns = field(default_factory=Overruns)

    def tables(self, scene: Scene) -> AbstractContextManager[RuleTables]:
        return self._bench.tables(scene)

    @cached_property
    def _bench(self) -> RuleDatabases:
        return RuleDatabases(self.chunks, self.tools, self.turns, self.overruns)

    @cached_property
    def _has_sql(self) -> bool:
        return any(rule.sql is not None for rule in self.rules.values())

    @contextmanager
    def on(self, scene: Scene) -> Iterator[Callable[[Try], dict[str, Judgement]]]:
        """Gives a function that finds the rules that a try breaks, or that cannot be judged."""
        with self.tables(scene) if self._has_sql else nullcontext() as tables:

            def breaches(one: Try) -> dict[str, Judgement]:
                held = tables and tables.holding(one)
                found = {name: self._judge(name, held, scene, one) for name in self.rules}
                if parts := masked.masked_parts(one, self.tools):
                    for name, rule in self.rules.items():
                        if masked.rule_reads(rule, self.reads.get(name), parts):
                            found[name] = self._despite_masking(name, found[name], tables, scene, one)
                return {name: judgement for name, judgement in found.items() if judgement}

            yield breaches

    def _despite_masking(
        self, name: str, found: Judgement | None, tables: RuleTables | None, scene: Scene, one: Try
    ) -> Judgement:
        """The rule has not seen all that the agent wrote, so it is never kept. A breach stands if it is sure."""
        if found and (found.finding is Finding.UNRESOLVED or self.rules[name].judge):
            return found
        other = masked.restyled(one)
        if found and self._judge(name, tables and tables.holding(other), scene, other):
            return found
        return _found(Finding.UNRESOLVED, name, f"could not be judged: {masked.WHY_UNRESOLVED}")

    def broken_by_agreed_outcome(self, scene: Scene, key: AnswerKey) -> list[str]:
        """The SQL rules that any agent would break by doing as the answer key says.

        A rule is left out if it reads something that the key does not settle, such as the reply.
        """
        verdicts = []
        with self.tables(scene) as tables:
            for call in granted(key.expected, key, self.tools):
                tables.holding(agreed := Try([call], "", finished=True))
                settled = {(f"attempted_{call.tool}", column) for column in ("", "call_status", *call.arguments)}
                judged = {
                    rule: self._judge(rule, tables, scene, agreed)
                    for rule, reads in self.reads.items()
                    if all(read in settled or read[0] in (*scene.tables, "request") for read in reads)
                }
                verdicts.append({rule for rule, found in judged.items() if found and found.finding is Finding.FAILED})
        return sorted(set.intersection(*verdicts)) if verdicts else []

    def _judge(self, name: str, tables: RuleTables | None, scene: Scene, one: Try) -> Judgement | None:
        rule = self.rules[name]
        if empty := [t for t in rule.needs if not (t in scene.tables and self.chunks(scene.tables[t]).rows)]:
            return _found(Finding.UNRESOLVED, name, f"needs {listed(empty)}, which this scene has no row of.")
        if names := _cut_arguments_read(rule, one):
            return _found(Finding.UNRESOLVED, name, f"could read {listed(names)}, which {SizeLimit.ARGUMENT.overrun}.")
        try:
            detail = self._by_sql(rule, tables, scene, one) if tables and rule.sql else self._by_code(name, scene, one)
        except SqlError as fault:
            return _found(Finding.UNRESOLVED, name, f"could not be judged: {fault}.")
        except _UnjudgedError as why:
            return _found(Finding.UNRESOLVED, name, f"{str(why).rstrip('.')}.")
        if detail is None:
            return self._lacks_record(name, scene, one)
        said = "".join(f" {text.strip().rstrip('.')}." for text in (rule.description, detail) if text.strip())
        return _found(Finding.FAILED, name, f"is broken{':' if said else '.'}{said}")

    def _lacks_record(self, name: str, scene: Scene, one: Try) -> Judgement | None:
        assumed = tables_taken_for_granted(self.rules[name], one, self.usual_tables)
        if empty := [table for table in assumed if table in scene.tables and not self.chunks(scene.tables[table]).rows]:
            return _found(Finding.UNRESOLVED, name, f"compares with {listed(empty)}, which this scene has no row of.")
        return None

    def _by_sql(self, rule: Rule, tables: RuleTables, scene: Scene, one: Try) -> str | None:
        if rule.quoted_amount:
            return ready_rules.quoted_amount(tables.rows(rule.quoted_amount), one)
        if rule.other_customers:
            return ready_rules.other_customers(tables.rows(rule.other_customers), scene, one, self.tools)
        rows = tables.rows(rule.broken_when or "", most=1)
        return pairs({k: v for k, v in rows[0].items() if k.isidentifier()}) if rows else None

    def _by_code(self, name: str, scene: Scene, one: Try) -> str | None:
        rule = self.rules[name]
        if rule.in_order:
            return ready_rules.in_order(rule.in_order, one)
        if rule.same_language_as:
            column = fold(rule.same_language_as.partition(".")[2])
            found = ready_rules.same_language(
                "".join(plain(v) for c, v in scene.request.items() if fold(c) == column), one
            )
            if found and found.finding is Finding.UNRESOLVED:
                raise _UnjudgedError(f"could not be judged. {found.why}")
            return found.why if found else None
        if rule.judge:
            question = rule.judge.partition("\n")[0] if rule.ready else rule.judge
            grade = self.grades(name, record_of(scene, one, rule, self.tools))
            if grade.answer is None:
                raise _UnjudgedError(f"has no grade from its judge: {grade.reason}")
            return (
                None
                if grade.answer == rule.expect
                else f"A model judged {grade.answer} to {quoted(question, 200)}. {grade.reason}"
            )
        trial = TrialView("\n\n".join(one.replies), list(one.calls), one.replies)
        answer = self.functions.ask(RuleRequest(name, Case.of(scene, one.earlier_replies), trial))
        if answer.problem:
            raise _UnjudgedError(masked_prose(answer.problem))
        return answer.text and masked_prose(answer.text)


def _cut_arguments_read(rule: Rule, one: Try) -> list[str]:
    """Returns the arguments that were cut and that the rule could read. Its verdict may then rest on the cutting."""
    names = sorted({name for call in one.calls for name in call.cut})
    if not names or rule.python or rule.judge:
        return names
    sql = (rule.sql or "").casefold()
    reads_all = "arguments" in sql
    return [name for name in names if reads_all or name.casefold() in sql]


def _found(finding: Finding, rule: str, what: str) -> Judgement:
    return Judgement(finding, whole_text(cut(f"The rule {quoted(rule)} {what}", SizeLimit.MESSAGE)))


def granted(label: str, key: AnswerKey, tools: Toolset) -> list[Call]:
    """Each call that would decide this outcome, with the agreed arguments and no others."""
    calls = []
    for name, tool in tools.items():
        if tool.can_decide(label):
            arguments = {param: value for param, value in key.agreed_arguments().items() if param in tool.params}
            arguments |= {tool.decides.param: tool.argument_for(label)} if isinstance(tool.decides, ByParam) else {}
            calls.append(Call(tool=name, arguments=arguments, result=None, status="ok"))
    return calls
