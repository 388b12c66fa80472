"""Converting between SPL's types and the coarser kinds of the SQL engine."""

from functools import cache

from sqlglot import exp

from shardmill.logstore.layout import DOUBLE, LONG, TEXT
from shardmill.query.presto.signatures import AGGREGATES, ALIASES, SIGNATURES
from shardmill.query.sql import kinds
from shardmill.rules import registry
from shardmill.rules.spl.sql_types import BIGINT, NULL, TIMESTAMP, VARBINARY, VARCHAR, Type

_SCALARS = {TEXT: VARCHAR, LONG: BIGINT, kinds.BINARY: VARBINARY}
_SCALARS |= {kind: Type(kind) for kind in (DOUBLE, kinds.BOOLEAN, kinds.DATE, kinds.JSON)}


def kind_of_type(type: Type) -> str:
    if type.name == "array":
        return kinds.array_of(kind_of_type(type.parts[0]))
    if type.name == "map":
        return kinds.map_of(*map(kind_of_type, type.parts))
    if type.name == "row":
        return kinds.row_of(*map(kind_of_type, type.parts))
    return "" if type.parts or type == NULL else kinds.kind_of_type(exp.DataType.build(type.name, "presto"))


def type_of_kind(kind: str) -> Type | None:
    if kinds.is_array(kind) or kinds.is_map(kind):
        members = [kinds.key_of(kind), kinds.item_of(kind)][kinds.is_array(kind) :]
        parts = tuple(filter(None, map(type_of_kind, members)))
        return Type("map" if members[1:] else "array", parts) if len(parts) == len(members) else None
    return _SCALARS.get(kind) or (TIMESTAMP if kinds.is_time(kind) else None)


@cache
def query_functions() -> dict[str, Type]:
    """Return the scalar functions that only queries have, such as `ip_to_city`, if their result has a fixed type."""
    others = {*registry.functions(registry.Language.SPL), *AGGREGATES}
    signatures = {**SIGNATURES, **{alias: SIGNATURES[name] for alias, name in ALIASES.items() if name in SIGNATURES}}
    return {name: type for name, it in signatures.items() if name not in others and (type := type_of_kind(it.result))}
