"""The signatures of SPL's built-in functions, and matching arguments to them.

A signature reads like `varchar, [bigint] -> array(varchar)`: brackets mark an optional parameter, `...` one that
repeats, and `lambda(A, B, R)` a lambda that returns R. A capital letter stands for one type throughout: N for a number,
O for a type that has an order, J and K for a scalar, and any other letter for any type. A null argument gives null,
unless its parameter is S, such as the state of a fold.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from shardmill.rules.spl.library import PREPARED
from shardmill.rules.spl.sql_types import NULL, NUMBERS, VARCHAR, Type, common, contains_type

Bindings = dict[str, Type]
"""The type that each capital letter stands for in one call."""


class Signature(NamedTuple):
    parameters: tuple[Type, ...]
    result: Type
    required: int
    repeats: bool

    def for_count(self, count: int) -> Sequence[Type] | None:
        """Return the parameter type for each of `count` arguments, or None if the signature does not take that many."""
        if count < self.required or (count > len(self.parameters) and not self.repeats):
            return None
        return (self.parameters + self.parameters[-1:] * count)[:count]


def _types(text: str) -> tuple[Type, ...]:
    levels: list[list[Type]] = [[]]
    for word in re.findall(r"\w+|[()]", text):
        if word == "(":
            levels.append([])
        elif word == ")":
            parts = tuple(levels.pop())
            levels[-1][-1] = Type(levels[-1][-1].name, parts)
        else:
            levels[-1].append(Type(word))
    return tuple(levels[0])


@cache
def parse(text: str) -> Signature:
    parameters, result = text.split("->")
    return Signature(_types(parameters), _types(result)[0], len(_types(parameters.split("[")[0])), "..." in text)


def _allows(letter: str, actual: Type) -> bool:
    if letter == "N":
        return actual in NUMBERS
    if letter == "O":
        return not contains_type(actual, "map", "json", "array", "row")
    return letter not in "JK" or not actual.parts


def unify(wanted: Type, actual: Type, bindings: Bindings) -> bool:
    """Tell whether an argument fits a parameter, widening the letters in `bindings` as it needs."""
    if actual == NULL:
        return True
    if wanted.name.isupper():
        both = common(bindings.get(wanted.name, NULL), actual)
        bindings[wanted.name] = both or NULL
        return both is not None and _allows(wanted.name, both)
    if wanted.parts:
        pairs = zip(wanted.parts, actual.parts, strict=True)
        return wanted.name == actual.name and all(unify(*pair, bindings) for pair in pairs)
    return common(wanted := resolve(wanted, bindings), actual) == wanted


def resolve(wanted: Type, bindings: Bindings) -> Type:
    if wanted.name.isupper():
        return bindings.get(wanted.name, NULL)
    if wanted.name in PREPARED:
        return VARCHAR
    return Type(wanted.name, tuple(resolve(part, bindings) for part in wanted.parts))
