"""The types of SQL values, which are all known when a script is compiled.

At run time null is None, a JSON value is its compact text, an array or a row a tuple, a map a dict, and a
timestamp a datetime with a zone.
"""

from typing import NamedTuple

from shardmill.rules.ir.plan import Expr
from shardmill.rules.runtime import limits


class Type(NamedTuple):
    name: str
    parts: tuple["Type", ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parts))})" if self.parts else self.name


class Value(NamedTuple):
    expr: Expr
    type: Type


NULL, VARCHAR, VARBINARY, BOOLEAN = Type("null"), Type("varchar"), Type("varbinary"), Type("boolean")
INTEGER, BIGINT, DOUBLE = Type("integer"), Type("bigint"), Type("double")
DATE, TIMESTAMP, JSON = Type("date"), Type("timestamp"), Type("json")
BITS = {Type("tinyint"): 8, Type("smallint"): 16, INTEGER: 32, BIGINT: 64}
FLOATS = (Type("real"), DOUBLE)
NUMBERS = (*BITS, *FLOATS)
"""From narrow to wide."""
SCALARS = {each.name: each for each in (*NUMBERS, VARCHAR, VARBINARY, BOOLEAN, DATE, TIMESTAMP, JSON)}
SCALARS["int"] = INTEGER


def common(a: Type, b: Type) -> Type | None:
    """Return the narrowest type that holds the values of both, if there is one."""
    if a == b or NULL in (a, b):
        return b if a == NULL else a
    if a in NUMBERS and b in NUMBERS:
        return max(a, b, key=NUMBERS.index)
    if {a, b} == {DATE, TIMESTAMP}:
        return TIMESTAMP
    if a.name != b.name or len(a.parts) != len(b.parts):
        return None
    parts = tuple(filter(None, map(common, a.parts, b.parts)))
    return Type(a.name, parts) if len(parts) == len(a.parts) else None


def contains_type(whole: Type, *names: str) -> bool:
    return whole.name in names or any(contains_type(part, *names) for part in whole.parts)


def check_size(whole: Type) -> Type:
    """Refuse a type that is nested too deeply. Each stage can add a level, even if no expression is deep."""
    if str(whole).count("(") > limits.MAX_SCRIPT_DEPTH:
        raise ValueError(f"the type is nested deeper than the limit of {limits.MAX_SCRIPT_DEPTH}")
    return whole
