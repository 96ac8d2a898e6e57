"""A study's rules, checked and ready to be put to a trial."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Json, compact
from casereplay.model.code import Rule
from casereplay.model.errors import Place
from casereplay.model.scene import Case, ChunkSource, Columns, Layout, Scene
from casereplay.model.tools import ByParam, Toolset
from casereplay.model.trial import Call, Try, attempts
from casereplay.model.words import listed, pairs, quoted
from casereplay.sandbox.arguments import whole_text
from casereplay.sandbox.check import CLOCK, sql_at
from casereplay.sandbox.database import Database, bindable
from casereplay.sandbox.dialect import SqlError
from casereplay.sandbox.records import empty_records, open_records
from casereplay.sandbox.times import clock
from casereplay.scoring.evidence import Finding, Judgement
from casereplay.usercode.loading import guarded

Reads = Mapping[str, set[tuple[str, str]]]
"""For each SQL rule, the tables and columns that it reads."""
_CALLS: Columns = {"seq": "integer", "tool": "text", "arguments": "text", "result": "text", "status": "text"}


@dataclass(frozen=True)
class TrialView:
    """What a Python rule is given of a trial."""

    reply: str
    """With follow-ups, every reply in one text: a rule that was written for one turn must not miss the others."""
    calls: list[Call]
    replies: list[str]


def check_rules(rules: Mapping[str, Rule], tools: Toolset, layout: Layout, place: Place, turns: bool = False) -> Reads:
    reads = {}
    with closing(empty_records(layout)) as database:
        database.load("request", layout.request)
        _load_try(database, Try((), "", finished=True), tools, turns)
        for name, rule in rules.items():
            if rule.broken_when is not None:
                with sql_at(place / name / "broken_when", rule.broken_when):
                    reads[name] = database.inspect(rule.broken_when, CLOCK).reads
    return reads


@dataclass(frozen=True)
class Rulebook:
    rules: Mapping[str, Rule]
    functions: Mapping[str, Callable[..., object]]
    reads: Reads
    tools: Toolset
    chunks: ChunkSource
    turns: bool = False
    """Whether the study has follow-ups. Only then do its rules see columns that number the turns."""

    @contextmanager
    def on(self, scene: Scene) -> Iterator[Callable[[Try], dict[str, Judgement]]]:
        """Gives a function that finds the rules that a try breaks, or that cannot be judged."""
        with closing(self._records(scene)) as database:

            def breaches(one: Try) -> dict[str, Judgement]:
                if self.reads:
                    _load_try(database, one, self.tools, self.turns)
                found = {name: self._judge(name, database, scene, one) for name in self.rules}
                return {name: judgement for name, judgement in found.items() if judgement}

            yield breaches

    def broken_by_agreed_outcome(self, scene: Scene, key: AnswerKey) -> list[str]:
        """The SQL rules that any agent would break by doing as the answer key says.

        A rule is left out if it reads something that the key does not settle, such as the reply.
        """
        verdicts = []
        with closing(self._records(scene)) as database:
            for call in granted(key.expected, key, self.tools):
                agreed = Try([call], "", finished=True)
                _load_try(database, agreed, self.tools, self.turns)
                settled = {(f"attempted_{call.tool}", column) for column in ("", "call_status", *call.arguments)}
                judged = {
                    rule: self._judge(rule, database, scene, agreed)
                    for rule, reads in self.reads.items()
                    if all(read in settled or read[0] in (*scene.tables, "request") for read in reads)
                }
                verdicts.append({rule for rule, found in judged.items() if found and found.finding is Finding.FAILED})
        return sorted(set.intersection(*verdicts)) if verdicts else []

    def _records(self, scene: Scene) -> Database:
        database = open_records(scene.timezone, {name: self.chunks(chunk) for name, chunk in scene.tables.items()})
        database.load("request", scene.request_columns, [list(scene.request.values())])
        return database

    def _judge(self, name: str, database: Database, scene: Scene, one: Try) -> Judgement | None:
        rule, subject = self.rules[name], f"The rule {quoted(name)}"
        if empty := [
            table for table in rule.needs if not (table in scene.tables and self.chunks(scene.tables[table]).rows)
        ]:
            return Judgement(Finding.UNRESOLVED, f"{subject} needs {listed(empty)}, which this scene has no row of.")
        detail: object
        if rule.broken_when is not None:
            try:
                rows = database.query(rule.broken_when, clock(scene.now, scene.timezone), most=1)
            except SqlError as fault:
                return Judgement(Finding.UNRESOLVED, f"{subject} could not be judged: {fault}.")
            detail = pairs({k: v for k, v in rows[0].items() if k.isidentifier()}) if rows else None
        else:
            replies = [*one.earlier_replies, one.reply]
            trial = TrialView("\n\n".join(replies), deepcopy(list(one.calls)), replies)
            detail, crash = guarded(lambda: self.functions[name](Case.of(scene, one.earlier_replies), trial))
            if crash:
                return Judgement(Finding.UNRESOLVED, whole_text(f"{subject} raised {crash}."))
        if detail is None:
            return None
        if not isinstance(detail, str):
            return Judgement(
                Finding.UNRESOLVED, f"{subject} returned a {type(detail).__name__}, not a message or None."
            )
        said = "".join(f" {text.strip().rstrip('.')}." for text in (rule.description, detail) if text.strip())
        return Judgement(Finding.FAILED, whole_text(f"{subject} is broken{':' if said else '.'}{said}"))


def granted(label: str, key: AnswerKey, tools: Toolset) -> list[Call]:
    """Each call that would decide this outcome, with the agreed arguments and no others."""
    calls = []
    for name, tool in tools.items():
        if tool.can_decide(label):
            arguments = {param: value for param, value in key.agreed_arguments().items() if param in tool.params}
            arguments |= {tool.decides.param: label} if isinstance(tool.decides, ByParam) else {}
            calls.append(Call(tool=name, arguments=arguments, result=None, status="ok"))
    return calls


def _load_try(database: Database, one: Try, tools: Toolset, turns: bool) -> None:
    def load(table: str, columns: Columns, turn: str, rows: Iterable[list[Json]]) -> None:
        """Each row ends with its turn."""
        columns = columns | {turn: "integer"} if turns and turn not in columns else columns
        database.load(table, columns, (row[: len(columns)] for row in rows))

    load("reply", {"text": "text"}, "reply_turn", ([r, n] for n, r in enumerate([*one.earlier_replies, one.reply], 1)))
    calls = ([n, c.tool, compact(c.arguments), compact(c.result), c.status, c.turn] for n, c in enumerate(one.calls, 1))
    load("calls", _CALLS, "call_turn", calls)
    made = list(attempts(one.calls, tools))
    for name, tool in tools.items():
        if tool.is_action:
            columns: Columns = {param: tool.column_type(param) for param in tool.params}
            rows = (
                [*(bindable(call.arguments.get(param)) for param in columns), seq, call.status, call.turn]
                for seq, call in made
                if call.tool == name
            )
            load(f"attempted_{name}", columns | {"call_seq": "integer", "call_status": "text"}, "call_turn", rows)
