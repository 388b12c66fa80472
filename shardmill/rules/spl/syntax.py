"""The grammar of SQL expressions. Operators, like functions, become calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardmill.errors import suggestion
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl import sql_types
from shardmill.rules.spl.sql_types import Type
from shardmill.rules.spl.tokens import ScriptError, Token, Tokens

_COMPARISONS = ("=", "!=", "<>", "<", "<=", ">", ">=")
_OR, _AND, _NOT, _TEST, _CONCAT, _SUM, _PRODUCT, _SIGN, _SUBSCRIPT = range(9)
_LEVELS = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys((*_COMPARISONS, "is", "not", "in", "between", "like"), _TEST),
    "||": _CONCAT,
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
    "[": _SUBSCRIPT,
}
_RESERVED = ("and", "or", "when", "then", "else", "as", "is", "like", "between", "select")
_WORDS = {"null": (None, sql_types.NULL), "true": (True, sql_types.BOOLEAN), "false": (False, sql_types.BOOLEAN)}
COUNT_DISTINCT = "count distinct"
OWN_SYNTAX = ("and", "or", "not", "in", "between", "like", "array", "row", "if", "try", "nullif", "coalesce")
"""The names of calls that are words, but are not functions of the registry."""
TOO_DEEP = f"the expression is nested deeper than the limit of {limits.MAX_SCRIPT_DEPTH}"


@dataclass
class Term:
    token: Token


class Field(Term):
    """A field, or the parameter of a lambda."""


@dataclass
class Literal(Term):
    value: object
    type: Type


@dataclass
class Call(Term):
    name: str
    arguments: list[Term]


@dataclass
class Cast(Term):
    operand: Term
    type: Type


@dataclass
class Case(Term):
    subject: Term | None
    branches: Sequence[tuple[Term, Term]]
    otherwise: Term | None


@dataclass
class Lambda(Term):
    parameters: list[str]
    body: Term


def _number(token: Token, sign: str = "") -> Literal:
    if not token.text.isdigit():
        return Literal(token, float(sign + token.text), sql_types.DOUBLE)
    for kind in (sql_types.INTEGER, sql_types.BIGINT):
        bound = 2 ** (sql_types.BITS[kind] - 1)
        if len(token.text) < 100 and -bound <= (value := int(sign + token.text)) < bound:
            return Literal(token, value, kind)
    raise ScriptError(token, f"{brief(token.text)} is out of range for bigint")


def read_expression(tokens: Tokens) -> Term:
    return _Reader(tokens).expression()


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._depth = 0

    def expression(self, level: int = _OR) -> Term:
        """Read operators that bind at least as tightly as `level`."""
        self._depth += 1
        if self._depth > limits.MAX_SCRIPT_DEPTH:
            raise ScriptError(self._tokens.peek(), TOO_DEEP)
        term = self._prefixed()
        while _LEVELS.get(self._tokens.peek().key, -1) >= level:
            term = self._operation(term, self._tokens.take())
        self._depth -= 1
        return term

    def _operation(self, left: Term, token: Token) -> Term:
        tokens, key = self._tokens, token.key
        if key == "[":
            return Call(token, "[]", [left, self._expression_until("]")])
        if key == "is":
            negated = tokens.accept("not")
            tokens.expect("null")
            return Call(token, "is not null" if negated else "is null", [left])
        if key == "not":
            if tokens.peek().key not in ("in", "between", "like"):
                raise tokens.unexpected("'in', 'between' or 'like'")
            return Call(token, "not", [self._operation(left, tokens.take())])
        if key == "in":
            tokens.expect("(")
            return Call(token, key, [left, *self._arguments(")")])
        operands = [left, self.expression(_LEVELS[key] + 1)]
        if key == "between":
            tokens.expect("and")
        if key == "between" or (key == "like" and tokens.accept("escape")):
            operands.append(self.expression(_CONCAT))
        while key in ("and", "or", "||") and tokens.accept(key):
            operands.append(self.expression(_LEVELS[key] + 1))
        return Call(token, key, operands)

    def _expression_until(self, closer: str) -> Term:
        term = self.expression()
        self._tokens.expect(closer)
        return term

    def _arguments(self, closer: str) -> list[Term]:
        terms = [] if self._tokens.peek().key == closer else self._tokens.listed(self._argument)
        self._tokens.expect(closer)
        return terms

    def _argument(self) -> Term:
        tokens = self._tokens
        first, start = tokens.peek(), tokens.position
        bracketed = tokens.accept("(")
        names = []
        while tokens.peek().kind in ("word", "quoted"):
            names.append(tokens.take().text)
            if not (bracketed and tokens.accept(",")):
                break
        if names and (not bracketed or tokens.accept(")")) and tokens.accept("->"):
            return Lambda(first, names, self.expression())
        tokens.position = start
        return self.expression()

    def _prefixed(self) -> Term:
        tokens = self._tokens
        token = tokens.peek()
        if token.key in _RESERVED or (token.kind in ("symbol", "end") and token.key not in ("(", "-", "+")):
            raise tokens.unexpected("a value")
        match tokens.take().kind, token.key, tokens.peek():
            case "string", _, _:
                return Literal(token, token.text, sql_types.VARCHAR)
            case "number", _, _:
                return _number(token)
            case _, "(", _:
                members = tokens.listed(self.expression)
                tokens.expect(")")
                return Call(token, "row", members) if members[1:] else members[0]
            case _, "-", Token(kind="number"):
                return _number(tokens.take(), "-")
            case _, "-" | "+", _:
                return Call(token, token.key, [self.expression(_SIGN)])
            case _, "not", _:
                return Call(token, "not", [self.expression(_NOT)])
            case _, "case", _:
                return self._case(token)
            case _, "null" | "true" | "false", _:
                return Literal(token, *_WORDS[token.key])
            case _, "array", Token("symbol", "["):
                tokens.take()
                return Call(token, "array", self._arguments("]"))
            case _, "date" | "timestamp", Token(kind="string"):
                return Cast(token, self._prefixed(), sql_types.SCALARS[token.key])
            case _, "json", Token(kind="string"):
                return Call(token, "json_parse", [self._prefixed()])
            case "word", _, Token("symbol", "("):
                tokens.take()
                return self._call(token)
            case _, "current_date" | "current_timestamp", _:
                return Call(token, token.key, [])
        return Field(token)

    def _call(self, token: Token) -> Term:
        tokens = self._tokens
        if token.key in ("cast", "try_cast"):
            cast = Cast(token, self._expression_until("as"), self._type(0))
            tokens.expect(")")
            return cast
        if token.key == "position":
            part = self.expression(_CONCAT)
            tokens.expect("in")
            return Call(token, token.key, [part, self._expression_until(")")])
        if token.key == "count":
            tokens.accept("*")
            if tokens.peek(1).key != ")" and tokens.accept("distinct"):
                return Call(token, COUNT_DISTINCT, self._arguments(")"))
        arguments = self._arguments(")")
        if token.key == "normalize" and arguments[1:] and arguments[1].token.key in ("nfc", "nfd", "nfkc", "nfkd"):
            arguments[1] = Literal(arguments[1].token, arguments[1].token.text, sql_types.VARCHAR)
        return Call(token, token.key, arguments)

    def _case(self, token: Token) -> Term:
        tokens = self._tokens
        subject = None if tokens.peek().key == "when" else self.expression()
        tokens.expect("when")
        branches = [(self._expression_until("then"), self.expression())]
        while tokens.accept("when"):
            branches.append((self._expression_until("then"), self.expression()))
        otherwise = self.expression() if tokens.accept("else") else None
        tokens.expect("end")
        return Case(token, subject, branches, otherwise)

    def _type(self, depth: int) -> Type:
        tokens = self._tokens
        token = tokens.expect_kind("a type", "word")
        if token.key in sql_types.SCALARS:
            return sql_types.SCALARS[token.key]
        if token.key not in ("array", "map"):
            known = [*sql_types.SCALARS, "array", "map"]
            hint = suggestion(token.text, known) or f"; the types are {', '.join(known)}"
            raise ScriptError(token, f"unknown type {brief(token.text)}{hint}")
        if depth > limits.MAX_SCRIPT_DEPTH:
            raise ScriptError(token, TOO_DEEP)
        tokens.expect("(")
        parts = tuple(tokens.listed(lambda: self._type(depth + 1)))
        tokens.expect(")")
        if len(parts) != (1 if token.key == "array" else 2) or (token.key == "map" and parts[0].parts):
            raise ScriptError(token, "write array(T), or map(K, V) with a scalar K")
        return Type(token.key, parts)
