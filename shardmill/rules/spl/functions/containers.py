"""Functions on arrays and maps. Positions start at 1."""

import hashlib
import itertools
import math
from collections.abc import Iterable
from typing import Any

from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl.casts import estimated_length, range_checker, scalar_text
from shardmill.rules.spl.library import Family
from shardmill.rules.spl.sql_types import BIGINT

scalar = Family("Arrays and maps")
Array = tuple[Any, ...]
Map = dict[Any, Any]
_TWO_ARRAYS = "array(T), array(T) -> array(T)"
EXAMPLE_MAP = "map(array['a', 'b'], array[1, 2])"


def bounded(items: Iterable[Any]) -> Array:
    kept, size = [], 0
    for item in items:
        kept.append(item)
        size += estimated_length(item)
        limits.check_length(size)
        limits.check_items(len(kept))
    return tuple(kept)


def _hashable(item: object) -> object:
    """Return something hashable that is equal for equal values."""
    if isinstance(item, dict):
        return frozenset((key, _hashable(value)) for key, value in item.items())
    return tuple(map(_hashable, item)) if isinstance(item, tuple) else item


scalar.add(
    "cardinality",
    "array(T) -> bigint; map(K, V) -> bigint",
    len,
    "Count the members.",
    ("cardinality(array[5, 6])", "2"),
)


@scalar("array(T), bigint -> T", "element_at(array[5, 6], -1)", "6")
def element_at(items: Array, position: int) -> Any:
    """Return an element, counted from the end if negative, or null out of range."""
    if position == 0:
        raise ValueError("positions start at 1")
    return items[position - (position > 0)] if abs(position) <= len(items) else None


@scalar("array(T), bigint -> T", "array[5, 6][1]", "5", names="[]")
def subscript(items: Array, position: int) -> Any:
    """Return an element. A position out of range is an error."""
    if not 1 <= position <= len(items):
        raise ValueError(f"there is no position {position} in an array of {len(items)}")
    return items[position - 1]


scalar.add(
    "element_at",
    "map(K, V), K -> V",
    dict.get,
    "Return a key's value, or null.",
    (f"element_at({EXAMPLE_MAP}, 'z')", None),
)
scalar.add("[]", "map(K, V), K -> V", dict.__getitem__, "An absent key is an error.", (f"{EXAMPLE_MAP}['b']", "2"))


@scalar("array(K), varchar, [varchar] -> varchar", "array_join(array[1, null, 3], '-')", "1-3")
def array_join(items: Array, separator: str, for_null: str | None = None) -> str:
    """Join the elements' texts. Nulls are skipped, unless a text is given for them."""
    texts = [text for item in items if (text := for_null if item is None else scalar_text(item)) is not None]
    limits.check_length(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


@scalar("array(T) -> array(T)", "array_distinct(array[2, 1, 2])", "[2,1]")
def array_distinct(items: Array) -> Array:
    """Keep the first occurrence of each element."""
    return tuple({_hashable(item): item for item in items}.values())


@scalar("array(O) -> array(O)", "array_sort(array[2, null, 1])", "[1,2,null]")
def array_sort(items: Array) -> Array:
    """Sort in ascending order, with nulls last."""
    return (*sorted(item for item in items if item is not None), *[None] * items.count(None))


@scalar("array(O) -> O", "array_max(array[2, 7])", "7")
def array_max(items: Array) -> Any:
    """Return the greatest element, or null if the array is empty or holds a null."""
    return None if None in items else max(items, default=None)


@scalar("array(O) -> O", "array_min(array[2, 7])", "2")
def array_min(items: Array) -> Any:
    """Return the least element, or null if the array is empty or holds a null."""
    return None if None in items else min(items, default=None)


@scalar("array(bigint) -> bigint", "array_sum(array[2, null, 7])", "9")
def array_sum(items: Array) -> Any:
    """Add up the elements that are not null."""
    return range_checker(BIGINT)(sum(filter(None, items)))


@scalar("array(double) -> double", "array_sum(array[2, 0.5])", "2.5", names="array_sum")
def sum_of_doubles(items: Array) -> float:
    """Add up the elements that are not null."""
    return float(sum(filter(None, items)))


@scalar("array(double) -> double", "array_average(array[2, null, 7])", "4.5")
def array_average(items: Array) -> float | None:
    """Return the mean of the elements that are not null, or null if there are none."""
    count = len(items) - items.count(None)
    return sum_of_doubles(items) / count if count else None


@scalar("array(double), double -> array(double)", "array_normalize(array[3, 4], 2)", "[0.6,0.8]")
def array_normalize(items: Array, p: float) -> Array | None:
    """Divide each element by the array's p-norm, unless that or p is 0. An array that holds a null gives null."""
    if p < 0:
        raise ValueError("p must not be negative")
    if None in items:
        return None
    norm = p and sum(abs(item) ** p for item in items) ** (1 / p)
    return tuple(item / norm for item in items) if norm else items


@scalar("array(T), T, [bigint] -> bigint", "array_position(array[5, 6], 6)", "2")
def array_position(items: Array, item: object, occurrence: int = 1) -> int:
    """Return the position of an element's first or a given occurrence, counted from the end if negative, or else 0."""
    if occurrence == 0:
        raise ValueError("occurrences are counted from 1")
    return element_at(tuple(place for place, each in enumerate(items, 1) if each == item), occurrence) or 0


@scalar("array(T), T -> boolean", "contains(array[5, 6], 6)", "true")
def contains(items: Array, item: object) -> bool | None:
    """Tell whether an array holds an element. If it does not but holds a null, the answer is null."""
    return True if item in items else None if None in items else False


@scalar("array(T), T -> array(T)", "array_remove(array[5, 6, 5], 5)", "[6]")
def array_remove(items: Array, item: object) -> Array:
    """Remove every occurrence of an element."""
    return tuple(each for each in items if each != item)


@scalar(_TWO_ARRAYS, "array_except(array[1, 2, 1], array[2])", "[1]")
def array_except(items: Array, others: Array) -> Array:
    """Return the distinct elements that only the first array has."""
    unwanted = set(map(_hashable, others))
    return tuple(item for item in array_distinct(items) if _hashable(item) not in unwanted)


@scalar(_TWO_ARRAYS, "array_intersect(array[1, 2], array[2, 3])", "[2]")
def array_intersect(items: Array, others: Array) -> Array:
    """Return the distinct elements that both arrays have."""
    return array_except(items, array_except(items, others))


@scalar("array(T), array(T) -> boolean", "arrays_overlap(array[1, 2], array[2, 3])", "true")
def arrays_overlap(items: Array, others: Array) -> bool | None:
    """Tell whether two arrays share an element. If they do not but a null could be one, the answer is null."""
    if any(item is not None for item in array_intersect(items, others)):
        return True
    return None if items and others and None in items + others else False


@scalar(_TWO_ARRAYS, "array_union(array[1, 2], array[2, 3])", "[1,2,3]")
def array_union(items: Array, others: Array) -> Array:
    """Return the distinct elements of both arrays."""
    return bounded(array_distinct(items + others))


@scalar("array(array(T)) -> array(T)", "flatten(array[array[1], array[2, 3]])", "[1,2,3]")
def flatten(arrays: Array) -> Array:
    """Join the arrays in an array."""
    return bounded(item for items in arrays for item in items or ())


@scalar("array(T), array(T)... -> array(T)", "array[1] || array[2]", "[1,2]", names="concat ||")
def concat(*arrays: Array) -> Array:
    """Join arrays."""
    return flatten(arrays)


@scalar("array(T), bigint, bigint -> array(T)", "slice(array[5, 6, 7], 2, 2)", "[6,7]", names="slice")
def part(items: Array, start: int, length: int) -> Array:
    """Return a given number of elements from a position, which counts from the end if negative."""
    if start == 0 or length < 0:
        raise ValueError("positions start at 1, and the length must not be negative")
    return items[start - (start > 0) :][:length] if abs(start) <= len(items) else ()


@scalar("bigint, bigint, [bigint] -> array(bigint)", "sequence(1, 7, 3)", "[1,4,7]")
def sequence(first: int, last: int, step: int | None = None) -> Array:
    """Count from one integer to another, both included, by a step that is 1 or -1 if not given."""
    step = (1 if first <= last else -1) if step is None else step
    if step == 0 or (last - first) * step < 0:
        raise ValueError(f"a step of {step} does not lead from {first} to {last}")
    limits.check_items((last - first) // step + 1)
    return tuple(range(first, last + (1 if step > 0 else -1), step))


@scalar("S, bigint -> array(S)", "repeat('a', 2)", '["a","a"]')
def repeat(item: object, count: int) -> Array:
    """Make an array that holds a value a number of times."""
    if count < 0:
        raise ValueError("the count must not be negative")
    limits.check_items(count)
    limits.check_length(count * estimated_length(item))
    return (item,) * count


@scalar("array(T), bigint -> array(array(T))", "combinations(array[1, 2, 3], 2)", "[[1,2],[1,3],[2,3]]")
def combinations(items: Array, size: int) -> Array:
    """Return every choice of a number of elements, which is from 0 to 5."""
    if not 0 <= size <= 5:
        raise ValueError(f"the size must be from 0 to 5, not {size}")
    limits.check_items(math.comb(len(items), size))
    # Presto orders the choices by their last element first.
    return bounded(choice[::-1] for choice in itertools.combinations(items[::-1], size))[::-1]


def _shuffle(record_id: str, items: Array) -> Array:
    places = sorted(range(len(items)), key=lambda place: hashlib.blake2b(f"{record_id}:{place}".encode()).digest())
    return tuple(items[place] for place in places)


scalar.add(
    "shuffle",
    "array(T) -> array(T)",
    _shuffle,
    "Put the elements in a random order. A record gets the same order if its batch runs again.",
    ("array_sort(shuffle(array[2, 1]))", "[1,2]"),
    supplied="record_id",
)


@scalar(
    "array(T), array(U) -> array(row(T, U)); array(T), array(U), array(V) -> array(row(T, U, V))",
    "zip(array[1, 2], array['a'])",
    '[[1,"a"],[2,null]]',
    names="zip",
)
def zip_arrays(*arrays: Array) -> Array:
    """Make a row of the elements at each position. A shorter array is filled with nulls."""
    return bounded(itertools.zip_longest(*arrays))


@scalar("-> map(K, V); array(K), array(V) -> map(K, V)", EXAMPLE_MAP, '{"a":1,"b":2}', names="map")
def make_map(keys: Array = (), values: Array = ()) -> Map:
    """Pair keys with as many values. A null or repeated key is an error."""
    if len(keys) != len(values) or None in keys or len(set(keys)) < len(keys):
        raise ValueError(f"the keys {brief(keys[:10])} must be distinct, not null, and as many as the values")
    return dict(zip(keys, values, strict=True))


scalar.add("map_keys", "map(K, V) -> array(K)", tuple, "Return the keys.", (f"map_keys({EXAMPLE_MAP})", '["a","b"]'))


@scalar("map(K, V) -> array(V)", f"map_values({EXAMPLE_MAP})", "[1,2]")
def map_values(pairs: Map) -> Array:
    """Return the values."""
    return tuple(pairs.values())


@scalar("map(K, V) -> array(row(K, V))", f"map_entries({EXAMPLE_MAP})", '[["a",1],["b",2]]')
def map_entries(pairs: Map) -> Array:
    """Return a row of each key and its value."""
    return tuple(pairs.items())


@scalar("map(K, V)... -> map(K, V)", f"map_concat({EXAMPLE_MAP}, map(array['a'], array[9]))", '{"a":9,"b":2}')
def map_concat(*maps: Map) -> Map:
    """Join maps. For a repeated key the last one wins."""
    return dict(bounded(pair for pairs in maps for pair in pairs.items()))
