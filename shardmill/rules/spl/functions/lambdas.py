"""Functions on arrays and maps that take a lambda."""

import functools
from collections.abc import Callable
from typing import Any

from shardmill.rules.spl.functions.containers import EXAMPLE_MAP, Array, Map, bounded, make_map, zip_arrays
from shardmill.rules.spl.library import Family

scalar = Family("Arrays and maps")
_MATCH = "array(T), lambda(T, boolean) -> boolean"


@scalar("array(T), lambda(T, boolean) -> array(T)", "filter(array[1, 5], x -> x > 2)", "[5]", names="filter")
def keep(items: Array, test: Callable[[Any], object]) -> Array:
    """Keep the elements for which a condition is true."""
    return tuple(filter(test, items))


@scalar("array(T), lambda(T, U) -> array(U)", "transform(array[1, 5], x -> x * 2)", "[2,10]")
def transform(items: Array, convert: Callable[[Any], Any]) -> Array:
    """Convert each element."""
    return bounded(map(convert, items))


@scalar("array(T), S, lambda(S, T, S), lambda(S, R) -> R", "reduce(array[1, 5], 0, (s, x) -> s + x, s -> s)", "6")
def reduce(items: Array, state: Any, combine: Callable[[Any, Any], Any], finish: Callable[[Any], Any]) -> Any:
    """Fold the elements into a state, and convert the last state."""
    return finish(functools.reduce(combine, items, state))


@scalar("map(K, V), lambda(K, V, boolean) -> map(K, V)", f"map_filter({EXAMPLE_MAP}, (k, v) -> v > 1)", '{"b":2}')
def map_filter(pairs: Map, test: Callable[[Any, Any], object]) -> Map:
    """Keep the entries for which a condition is true."""
    return {key: value for key, value in pairs.items() if test(key, value)}


@scalar(_MATCH, "any_match(array[1, 5], x -> x > 2)", "true")
def any_match(items: Array, test: Callable[[Any], object]) -> bool | None:
    """Tell whether a condition is true for some element. If it is not, but is null for one, the answer is null."""
    answer: bool | None = False
    for result in map(test, items):
        if result:
            return True
        answer = None if result is None else answer
    return answer


def _negated(truth: object) -> bool | None:
    return None if truth is None else not truth


@scalar(_MATCH, "none_match(array[1, 5], x -> x > 2)", "false")
def none_match(items: Array, test: Callable[[Any], object]) -> bool | None:
    """Return the opposite of `any_match`."""
    return _negated(any_match(items, test))


@scalar(_MATCH, "all_match(array[1, 5], x -> x > 2)", "false")
def all_match(items: Array, test: Callable[[Any], object]) -> bool | None:
    """Tell whether a condition is true for every element. If it is never false but once null, the answer is null."""
    return none_match(items, lambda item: _negated(test(item)))


@scalar(
    "array(T), array(U), lambda(T, U, R) -> array(R)", "zip_with(array[1, 2], array[5], (x, y) -> x + y)", "[6,null]"
)
def zip_with(items: Array, others: Array, combine: Callable[[Any, Any], Any]) -> Array:
    """Combine the elements at each position. A shorter array is filled with nulls."""
    return bounded(combine(*pair) for pair in zip_arrays(items, others))


@scalar(
    "map(K, V), lambda(K, V, J) -> map(J, V)", f"transform_keys({EXAMPLE_MAP}, (k, v) -> upper(k))", '{"A":1,"B":2}'
)
def transform_keys(pairs: Map, convert: Callable[[Any, Any], Any]) -> Map:
    """Convert each key. A null or repeated result is an error."""
    return make_map(bounded(convert(*pair) for pair in pairs.items()), tuple(pairs.values()))


@scalar("map(K, V), lambda(K, V, R) -> map(K, R)", f"transform_values({EXAMPLE_MAP}, (k, v) -> -v)", '{"a":-1,"b":-2}')
def transform_values(pairs: Map, convert: Callable[[Any, Any], Any]) -> Map:
    """Convert each value."""
    return dict(bounded((key, convert(key, value)) for key, value in pairs.items()))


@scalar(
    "map(K, V), map(K, W), lambda(K, V, W, R) -> map(K, R)",
    f"map_zip_with({EXAMPLE_MAP}, map(array['a'], array[5]), (k, v, w) -> v + w)",
    '{"a":6,"b":null}',
)
def map_zip_with(pairs: Map, others: Map, combine: Callable[[Any, Any, Any], Any]) -> Map:
    """Combine the values of each key of either map. The value that a map lacks is null."""
    return dict(bounded((key, combine(key, pairs.get(key), others.get(key))) for key in pairs | others))
