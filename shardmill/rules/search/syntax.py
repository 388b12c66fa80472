"""Parsing the queries of `e_search`, such as `status >= 500 and not path: "/health*"`, into a `core.search` tree."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, TypeAlias

from shardmill.core.scanning import NUMBER
from shardmill.core.search import And, BooleanParser, Comparison, Not, Tree
from shardmill.rules.runtime.patterns import compile_pattern
from shardmill.rules.runtime.values import brief, to_number
from shardmill.rules.search.wildcards import segments_matcher

MAX_QUERY_LENGTH = 200_000


class Equals(NamedTuple):
    field: str
    text: str


class Contains(NamedTuple):
    field: str | None
    """None stands for any field."""
    text: str


class Matches(NamedTuple):
    """Tests a field with wildcards or a regular expression."""

    field: str | None
    """None stands for any field."""
    match: Callable[[str], re.Match[str] | None]


TextTest: TypeAlias = Equals | Contains | Matches
Query: TypeAlias = Tree[TextTest]

_BARE = r"(?>(?:[^\s\x00-,/:-@\[-^`{-\x7f]|[*?]|\\.)+)"
_NAME_SIGNS = "[+@$#%/]"
"""Signs that mean nothing in a query. A name may hold them without a backslash, although a value needs quotes."""
_OPERATOR = r"\s*+(==|~=|>=|<=|!=|[:=<>])"


def _keyword(word: str, symbol: str) -> re.Pattern[str]:
    """Match a word only if it stands alone and no operator follows, which would make it the name of a field."""
    return re.compile(rf"{symbol}|{word}(?!{_BARE}|{_NAME_SIGNS}|{_OPERATOR})", re.IGNORECASE | re.DOTALL)


_NAME = re.compile(rf"((?:{_BARE}|(?<![^\s(!&|])[@$#])(?>(?:{_BARE}|{_NAME_SIGNS})*)){_OPERATOR}", re.DOTALL)
"""A name such as `@timestamp` must stand apart, or the rest of a value that lacks its quotes would be read as one."""
_WORD = re.compile(_BARE, re.DOTALL)
_QUOTED = re.compile(r'"((?>(?:[^"\\]++|\\.)*))"', re.DOTALL)
_NUMBER = re.compile(rf"{NUMBER}(?!{_BARE})")
_PIECE = re.compile(r"\\.|[*?]|[^\\*?]+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_QUOTE_ESCAPE = re.compile(r'\\(["\\])')


def parse_query(text: str) -> Query:
    """Parse a query, or raise ValueError with the place of the mistake."""
    if len(text) > MAX_QUERY_LENGTH:
        raise ValueError(f"the query is longer than the limit of {MAX_QUERY_LENGTH:,} characters")
    return _Parser(text).parse()


class _Parser(BooleanParser[TextTest]):
    OR, AND, NOT = _keyword("or", r"\|\|"), _keyword("and", "&&"), _keyword("not", "!")
    IMPLICIT_OPERATOR = "or"
    MAX_DEPTH = 32

    _default_field: str | None = None
    """The field that a value without a name is searched in: `f` inside `f: (a or b)`, and otherwise any field."""

    def fail(self, cause: str, position: int | None = None) -> NoReturn:
        position = self.position if position is None else position
        where = f"character {position + 1}" if position < len(self.text) else "the end"
        raise ValueError(f"{cause}, at {where} of the query {brief(self.text)}")

    def _expect(self, symbol: str) -> None:
        if not self.take_character(symbol):
            self.fail(f"'{symbol}' is missing")

    def term(self, depth: int) -> Query:
        if clause := self.take(_NAME):
            if {"*", "?"} & set(_ESCAPE.sub("", clause[1])):
                self.fail("a field's name cannot have wildcards", clause.start())
            return self._clause(_ESCAPE.sub(r"\1", clause[1]), clause[2], depth)
        return self._text_test(self._default_field, whole=False)

    def _clause(self, name: str, operator: str, depth: int) -> Query:
        if operator == ":" and self.next == "(":
            outer, self._default_field = self._default_field, name
            query = self.group(depth)
            self._default_field = outer
            return query
        if operator == ":" and self.take_character("["):
            low = "-inf" if self.take_character("*") else self._number()
            self._expect(",")
            high = "inf" if self.take_character("*") else self._number()
            self._expect("]")
            return And((Comparison(name, ">=", low), Comparison(name, "<=", high)))
        if operator == "~=":
            return self._regex_test(name)
        if operator == "!=":
            return Not(self._clause(name, "=", depth))
        if operator in (">", ">=", "<", "<=") or (operator == "=" and self.peek(_NUMBER)):
            return Comparison(name, operator, self._number())
        return self._text_test(name, whole=operator != ":")

    def _number(self) -> str:
        found = self.take(_NUMBER) or self.fail("a number is needed")
        try:
            to_number(found[0])
        except ValueError as error:
            self.fail(str(error), found.start())
        return found[0]

    def _regex_test(self, name: str) -> Query:
        start = self.position
        quoted = self.take(_QUOTED) or self.fail("a regular expression in double quotes is needed")
        try:
            search = compile_pattern(_QUOTE_ESCAPE.sub(r"\1", quoted[1])).search
        except ValueError as error:
            self.fail(str(error), start)
        return Matches(name, search)

    def _text_test(self, name: str | None, whole: bool) -> Query:
        if quoted := self.take(_QUOTED):
            # In quotes, a backslash before an ordinary character stays a backslash, so that Windows paths work.
            pieces = [
                part
                for piece in _PIECE.findall(quoted[1])
                for part in (["\\\\", piece[1]] if piece[0] == "\\" and piece[1] not in '"\\*?' else [piece])
            ]
        else:
            pieces = _PIECE.findall((self.take(_WORD) or self.fail(self._why_no_value()))[0])
        if "?" in pieces or "*" in (pieces if whole else _without_outer_stars(pieces)):
            return Matches(name, _wildcard_matcher(pieces, whole))
        text = "".join(piece[1] if piece[0] == "\\" else piece for piece in pieces if piece != "*")
        return Equals(name, text) if whole and name is not None else Contains(name, text)

    def _why_no_value(self) -> str:
        found = self.next
        if found in ("", ")"):
            return "a value is missing"
        if found == '"':
            return "the quote is never closed"
        return f"{found!r} is out of place; put the value in double quotes, or escape it with a backslash in a name"


def _without_outer_stars(pieces: Sequence[str]) -> Sequence[str]:
    others = [place for place, piece in enumerate(pieces) if piece != "*"]
    return pieces[others[0] : others[-1]] if others else []


def _wildcard_matcher(pieces: Sequence[str], whole: bool) -> Callable[[str], re.Match[str] | None]:
    segments: list[list[str]] = [[]]
    for piece in pieces if whole else ["*", *pieces, "*"]:
        if piece == "*":
            segments.append([])
        else:
            segments[-1].append("." if piece == "?" else re.escape(piece[1] if piece[0] == "\\" else piece))
    return segments_matcher(["".join(segment) for segment in segments])
