"""Splits the SQL part into tokens, and adapts them where sqlglot's grammar is narrower than the vendor's."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlglot.dialects.presto import Presto
from sqlglot.tokenizer_core import Token, TokenType

from shardmill.query.errors import SqlProblem
from shardmill.query.sql.tables import TableNames

_MAX_TYPE_DEPTH = 8
_SESSION_SETTINGS = re.compile(r"(?i)(?:\s*set\s+session\s+\w+\s*=[^;]*;)+")
"""These choose how the vendor's service runs a query, such as `parallel_sql`, and are skipped."""
_TYPOGRAPHIC = dict(zip("\u2018\u2019\u201c\u201d\uff08\uff09\uff0c", "''\"\"(),", strict=True))
"""Curly quotes and full-width punctuation, with the character that SQL has in their place."""
_QUANTIFIERS = (TokenType.ALL, TokenType.ANY, TokenType.SOME)
_SELECT_ALL_FROM = {"SELECT": TokenType.SELECT, "*": TokenType.STAR, "FROM": TokenType.FROM}


def tokenize(sql: str, tables: TableNames) -> list[Token]:
    start = settings.end() if (settings := _SESSION_SETTINGS.match(sql)) else 0
    tokens = Presto().tokenize(re.sub(r"\S", " ", sql[:start]) + sql[start:])
    _check_punctuation(tokens)
    _check_type_depth(tokens)
    return list(_with_selected_values(tables.as_identifiers(tokens, sql)))


def _with_selected_values(tokens: Sequence[Token]) -> Iterator[Token]:
    """Turn `ALL (VALUES 1, 2)` into `ALL (SELECT * FROM VALUES 1, 2)`."""
    for place, token in enumerate(tokens):
        if token.token_type is TokenType.VALUES and place > 1 and tokens[place - 2].token_type in _QUANTIFIERS:
            for text, type in _SELECT_ALL_FROM.items():
                yield Token(type, text, token.line, token.col, token.start, token.end)
        yield token


def _check_punctuation(tokens: Sequence[Token]) -> None:
    """Refuse what a word processor made of quotes. It would be read as part of a field's name, which gives NULL."""
    for token in tokens:
        for place, character in enumerate(token.text if token.token_type is TokenType.VAR else ""):
            if character in _TYPOGRAPHIC:
                raise SqlProblem(f"write {_TYPOGRAPHIC[character]} in place of {character}", token.start + place)


def _check_type_depth(tokens: Sequence[Token]) -> None:
    """Refuse deeply nested types before parsing.

    sqlglot tries `row(` as a type and then as a call at every level, which takes exponential time. Its limit on nodes
    does not stop that, because the failed attempts create none.
    """
    depths = [0]
    for before, token in pairwise(tokens):
        if token.token_type is TokenType.L_PAREN:
            depths.append(depths[-1] + (before.token_type in Presto.parser_class.TYPE_TOKENS))
            if depths[-1] > _MAX_TYPE_DEPTH:
                raise SqlProblem(f"types and calls such as row( nest at most {_MAX_TYPE_DEPTH} deep", before.start)
        elif token.token_type is TokenType.R_PAREN and depths[1:]:
            depths.pop()
