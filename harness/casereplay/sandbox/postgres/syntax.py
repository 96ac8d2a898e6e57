"""Parses SQLite's dialect with sqlglot, with none of the rewriting that would lose what SQLite does."""

import string
from collections.abc import Iterator
from typing import TypeAlias

from sqlglot import TokenType, exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.parser import Parser

from casereplay.model.words import quoted
from casereplay.sql.dialect import SqlError

Node: TypeAlias = exp.Expr
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def refusal(construct: str, mend: str = "") -> SqlError:
    way_out = f"{mend}, or use `--sandbox embedded`." if mend else "Do without it, or use `--sandbox embedded`."
    return SqlError(f"{construct} cannot be carried to PostgreSQL", way_out)


def shown(node: Node) -> str:
    return quoted(node.sql("sqlite", unsupported_level=ErrorLevel.IGNORE), most=60)


def folded(name: str) -> str:
    """SQLite ignores the case of ASCII letters alone."""
    return name.translate(_FOLD)


def only(node: Node, *known: str) -> None:
    """Refuses a clause that the caller would otherwise pass over."""
    for key, part in node.args.items():
        if part and key not in known:
            raise refusal(f"the `{key.strip('_')}` part of {shown(node)}")


def bare(node: Node) -> Node:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def outside_subqueries(node: Node) -> Iterator[Node]:
    return node.walk(prune=lambda part: isinstance(part, exp.Query))


def called(node: Node) -> str | None:
    return folded(node.name) if isinstance(node, exp.Anonymous) else None


def _cast(parser: Parser) -> Node:
    # sqlglot takes `string` for `text` and `date` for a date. To SQLite both are numbers.
    operand, words = parser._parse_disjunction(), []
    parser._match(TokenType.ALIAS)
    while parser._curr and parser._curr.token_type not in (TokenType.L_PAREN, TokenType.R_PAREN):
        words.append(parser._curr.text)
        parser._advance()
    if parser._match(TokenType.L_PAREN, advance=False):
        parser._parse_wrapped_csv(parser._parse_number)
    return exp.Cast(this=operand, to=exp.Var(this=folded(" ".join(words))))


def _plus(parser: Parser) -> Node | None:
    # sqlglot drops a leading plus, which in SQLite takes away a column's affinity.
    operand = parser._parse_unary()
    return operand if operand and bare(operand).is_number else exp.Anonymous(this="+", expressions=[operand])


def _parameter(parser: Parser) -> Node:
    parser._advance()  # any word will do, even a keyword
    return exp.Placeholder(this=parser._prev.text)


class _Parser(Parser):
    FUNCTIONS = {}
    FUNCTION_PARSERS = {"CAST": _cast}
    NO_PAREN_FUNCTIONS = {}
    NO_PAREN_FUNCTION_PARSERS = {"CASE": Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    UNARY_PARSERS = {**Parser.UNARY_PARSERS, TokenType.PLUS: _plus}
    PLACEHOLDER_PARSERS = {TokenType.COLON: _parameter}
    JOINS_HAVE_EQUAL_PRECEDENCE = True
    ADD_JOIN_ON_TRUE = True

    def _parse_paren(self) -> Node | None:
        if node := super()._parse_paren():
            node.meta["written"] = True
        return node


def tree(statement: str) -> Node:
    dialect = SQLite()
    try:
        [parsed] = _Parser(dialect=dialect).parse(dialect.tokenize(statement), statement)
    except (SqlglotError, ValueError):
        parsed = None
    if parsed is None:
        raise refusal("this syntax", "Put names that are keywords in double quotes")
    # sqlglot adds brackets of its own, as in `a = (b is null)`, which would hide that SQLite reads it otherwise.
    for brackets in list(parsed.find_all(exp.Paren)):
        if not brackets.meta.get("written"):
            brackets.replace(brackets.this)
    return parsed
