"""Parses the search statement, which is the part of a query before the first `|` outside double quotes."""

import json
import re
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias

from shardmill.core import scanning
from shardmill.core.search import And, BooleanParser, Comparison, Tree
from shardmill.query.errors import BadQuery

MAX_QUERY_CHARACTERS = 30_000


@dataclass(frozen=True)
class Match:
    """Searches for the tokens of some text or, in the style `exact`, for a field's whole value."""

    field: str | None
    """None searches the whole event."""
    value: str
    style: Literal["bare", "quoted", "phrase", "exact"]


Search: TypeAlias = Tree[Match]
EVERYTHING = Match(None, "*", "bare")

NUMBER = re.compile(rf"(?![-+.0-9]*+[eE][-+]?[0-9]{{4}}){scanning.NUMBER}")
"""A number whose exponent has at most three digits."""
_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_STRING = re.compile(f"(#?){_QUOTED}", re.DOTALL)
_NAME = re.compile(r'(?:__tag__:)?[^\s:()"|<>=]+')
_VALUE = re.compile(r'[^\s()"|]+')
_WHOLE_NUMBER = re.compile(rf"{NUMBER.pattern}(?![^\s)\]|,])")
_OPERATOR = re.compile(r">=|<=|[<>=]")
_RANGE = re.compile(r"in\s*([\[(])")


def _keyword(word: str) -> re.Pattern[str]:
    """Match a word only if it stands alone and no operator follows, which would make it the name of a field."""
    return re.compile(rf'{word}(?![^\s()"|])(?!\s*[:<>=])', re.IGNORECASE)


def parse_search(query: str) -> tuple[Search, int | None]:
    """Return the search statement, and the offset at which the SQL part begins if there is one."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise BadQuery(f"a query has at most {MAX_QUERY_CHARACTERS} characters", query, MAX_QUERY_CHARACTERS)
    if invalid := re.search("[\0\ud800-\udfff]", query):
        raise BadQuery("this character is NUL or not UTF-8", query, invalid.start())
    parser = _Parser(query)
    search = EVERYTHING if parser.next in ("", "|") else parser.parse()
    return search, parser.position + 1 if query[parser.position + 1 :].strip() else None


class _Parser(BooleanParser[Match]):
    OR, AND, NOT = _keyword("or"), _keyword("and"), _keyword("not")
    IMPLICIT_OPERATOR = "and"
    TERMINATORS = ("|",)
    MAX_DEPTH = 50

    def fail(self, cause: str, position: int | None = None) -> NoReturn:
        raise BadQuery(cause, self.text, self.position if position is None else position)

    def term(self, depth: int) -> Search:
        word = self._word(_NAME, "a search term")
        if word.style != "phrase":
            if self.take_character(":"):
                value = self._word(_VALUE, f"a value after '{word.value}:'")
                return Match(word.value, value.value, value.style)
            if operator := self.take(_OPERATOR):
                if word.value.endswith("!"):
                    self.fail("there is no '!='; write: not name = 1", operator.start() - 1)
                if operator[0] == "=" and self.next == '"':
                    return Match(word.value, self._exact_text(), "exact")
                if operator[0] == "=" and self.next == "=":
                    self.fail("there is no '=='; write: name = value", operator.start())
                if operator[0] == "=" and self.next and not _WHOLE_NUMBER.match(self.text, self.position):
                    return Match(word.value, self._word(_VALUE, "a value after '='").value, "bare")
                return Comparison(word.value, operator[0], self._number(f"after '{operator[0]}'; for text, use ':'"))
            if opening := self.take(_RANGE):
                return self._range(word.value, opening[1])
        return word

    def _range(self, field: str, opening: str) -> Search:
        example = "in a range such as [200 299]"
        low = self._number(example)
        self.take_character(",")
        high, closing = self._number(example), self.next
        if not self.take_character("]") and not self.take_character(")"):
            self.fail("expected ']' or ')' to end the range")
        above, below = ">=" if opening == "[" else ">", "<=" if closing == "]" else "<"
        return And((Comparison(field, above, low), Comparison(field, below, high)))

    def _word(self, bare: re.Pattern[str], expected: str) -> Match:
        if string := self.take(_STRING):
            return Match(None, re.sub(r'\\(["\\])', r"\1", string[2]), "phrase" if string[1] else "quoted")
        if self.text.startswith(('"', '#"'), self.position):
            self.fail("this double quote is never closed")
        word = self.take(bare) or self.fail(f"expected {expected}")
        return Match(None, word[0], "bare")

    def _exact_text(self) -> str:
        string = self.take(_STRING) or self.fail("this double quote is never closed")
        try:
            text: str = json.loads(string[0], strict=False)
            text.encode()  # An escape may stand for half of a surrogate pair.
        except ValueError:
            self.fail(r"after '=', a backslash begins one of JSON's escapes; write \\ for a backslash", string.start())
        return text

    def _number(self, where: str) -> str:
        return (self.take(_WHOLE_NUMBER) or self.fail(f"expected a number {where}"))[0]
