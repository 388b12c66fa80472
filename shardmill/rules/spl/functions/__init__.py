"""SPL's built-in functions, which the registry imports from the modules here, and looking up a function's name."""

from collections.abc import Sequence

from shardmill.errors import suggestion
from shardmill.rules import registry
from shardmill.rules.registry import Function, Language
from shardmill.rules.runtime.values import brief

_AGGREGATES_AND_WINDOWS = (
    *("count", "count_if", "sum", "avg", "min", "max", "min_by", "max_by", "arbitrary", "array_agg", "map_agg"),
    *("approx_distinct", "approx_percentile", "row_number", "rank", "dense_rank", "lag", "lead", "ntile"),
    *("count distinct", "skewness", "kurtosis", "bool_and", "bool_or", "every"),
)


def find(name: str, also_known: Sequence[str]) -> Sequence[Function]:
    """Return the overloads of a name in lower case, or raise ValueError with the reason why SPL cannot call it.

    `also_known` are further names to suggest for a misspelled one.
    """
    if found := registry.overloads(name, Language.SPL):
        return found
    available = registry.functions(Language.SPL)
    # SPL ignores the case of a function's name, and a plugin may have used capitals.
    if found := [function for spelling, function in available.items() if spelling.lower() == name]:
        return found
    if name in _AGGREGATES_AND_WINDOWS:
        raise ValueError(f"'{name}' works on many events, so it belongs to queries, where SPL has it in stats")
    if name.startswith("ip_to_"):
        raise ValueError(f"'{name}' works only in queries; in rules, the DSL's geo_parse reads a database of your own")
    hint = suggestion(name[:60], [*filter(str.isidentifier, available), *also_known])
    if registry.find(name):
        raise ValueError(f"'{name}' is built into the DSL, and SPL does not have it{hint}")
    raise ValueError(f"unknown function {brief(name)}{hint}")
