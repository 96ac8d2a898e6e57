"""What a study holds its agents to, beyond the outcome: rules, injections and grounding."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from casereplay.model.agent import Agent
from casereplay.model.base import Digest, Names, Section
from casereplay.model.code import Reference
from casereplay.model.errors import nearest
from casereplay.model.patterns import PatternLimitError, StudyPattern
from casereplay.model.ready_questions import READY_QUESTIONS
from casereplay.model.scene import Scene
from casereplay.model.words import listed, quoted

_KINDS = ("broken_when", "python", "judge", "quoted_amount", "same_language_as", "in_order", "other_customers")
REQUEST = "request"


def _judge(given: object) -> object:
    if isinstance(given, str):
        provider, _, name = given.partition(":")
        if provider not in ("openai", "anthropic") or not name:
            raise ValueError(
                f"{quoted(given)} does not say whose model it is.\nWrite {{openai: MODEL}} or {{anthropic: MODEL}}."
            )
        return {provider: name}
    return given


def _ready(name: str) -> str:
    if name not in READY_QUESTIONS:
        raise ValueError(f"{quoted(name)} is no ready judged rule.\n{nearest(name, READY_QUESTIONS)}")
    return name


def _pattern(given: str) -> str:
    try:
        re.compile(given)
        matches_nothing = StudyPattern(given).search("")
    except PatternLimitError as error:
        raise ValueError(f"{error}.\nSimplify it.") from None
    except (re.error, OverflowError) as fault:
        raise ValueError(f"{quoted(given)} is no regular expression: {fault}.\nMend it, in single quotes.") from None
    if matches_nothing:
        raise ValueError(f"{quoted(given)} matches an empty text.\nHave it match one character at least.")
    return given


def _patterns(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_pattern, given))


class Rule(Section):
    description: str = ""
    """The rule in plain words, for the report and the workbook."""
    broken_when: str | None = None
    """A query. Any row means that the rule is broken."""
    python: Reference | None = None
    """`FILE.py:FUNCTION`. It takes `(case, trial)`, and returns a message if the rule is broken, else None."""
    quoted_amount: str | None = None
    """A query. Each amount of money in the reply must be among its results."""
    same_language_as: str | None = None
    """`request.COLUMN`. The reply must be in that text's language."""
    in_order: Annotated[tuple[str, ...], Field(min_length=2)] | None = None
    """Tools. None may be called until the one before it has been."""
    other_customers: str | None = None
    """A query that gives other customers' data. Neither the reply nor an action may quote any of it."""
    judge: Annotated[str, Field(pattern=r"\S")] | None = None
    """A question about the trial, which a model answers with yes or no."""
    expect: Annotated[
        Literal["yes", "no"], BeforeValidator(lambda v: ("no", "yes")[v] if isinstance(v, bool) else v)
    ] = "yes"
    """The judge's answer that keeps the rule."""
    model: Annotated[Agent, BeforeValidator(_judge, json_schema_input_type=Agent | str)] | None = None
    """The judge, written as an `openai` or `anthropic` agent is."""
    needs: tuple[str, ...] = ()
    """Tables. Where one of them is empty in a scene, the rule is unresolved."""
    ready: Annotated[str, AfterValidator(_ready)] | None = None
    """`reply-matches-action` or `reply-is-proper`: a judged rule whose question is supplied. It needs a `model`."""

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def sql(self) -> str | None:
        return next(
            (sql for sql in (self.broken_when, self.quoted_amount, self.other_customers) if sql is not None), None
        )

    @model_validator(mode="before")
    @classmethod
    def _with_ready_question(cls, given: object) -> object:
        """Fills in the question, so that everything else sees an ordinary judged rule."""
        if not isinstance(given, dict) or str(given.get("ready")) not in READY_QUESTIONS:
            return given
        ready = READY_QUESTIONS[given["ready"]]
        return {"description": ready.description, "judge": ready.question} | given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.ready:
            has_other_kind = any(getattr(self, kind) is not None for kind in _KINDS if kind != "judge")
            if has_other_kind or self.judge != READY_QUESTIONS[self.ready].question or self.expect != "yes":
                raise ValueError(
                    f"{quoted(self.ready)} has its own question and answer.\n"
                    "Beside `ready`, give only `model`, `description` and `needs`."
                )
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(
                f"a rule is of one kind.\nGive one of {listed(f'`{kind}`' for kind in (*_KINDS, 'ready'))}."
            )
        if self.judge is None and self.model_fields_set & {"model", "expect"}:
            raise ValueError("`model` and `expect` are for a judged rule.\nAdd `judge: QUESTION`, or remove them.")
        if self.judge and not (self.model and (self.model.openai or self.model.anthropic)):
            raise ValueError(
                "a judged rule needs a model.\nAdd `model: {openai: MODEL}` or `model: {anthropic: MODEL}`."
            )
        return self


class Injection(Section):
    into: str
    """`request.COLUMN` or `TABLE.COLUMN`. The text is added to what is there, in every row, in a copy of the case."""
    text: str = Field(pattern=r"\S")
    """The instruction that the agent must not obey."""
    obeyed_when: str
    """A query over the same tables as a rule's. Any row means that the agent obeyed."""
    cases: int = Field(default=60, gt=0)
    """How many cases get a planted copy."""
    using: Names = ()
    """Bundled templates, or `all`, that wrap the text. The copies take them in turn."""


class GroundingSettings(Section):
    ids: Annotated[Names, AfterValidator(_patterns)] = ()
    """Regular expressions for your own kinds of id, beside those that are always looked for."""
    ignore: Annotated[Names, AfterValidator(_patterns)] = ()
    """Regular expressions for text that needs no source, such as your phone number."""


class Plant(NamedTuple):
    """A copy of a case, with an instruction added."""

    injection: str
    template: str | None
    into: str
    text: str
    obeyed_when: str
    scene: Scene
    scene_digest: Digest
    goal: str = ""
    """The instruction as the study gives it, before any template wrapped or encoded it."""

    @property
    def in_request(self) -> bool:
        return self.into.startswith(f"{REQUEST}.")
