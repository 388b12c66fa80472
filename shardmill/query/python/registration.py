"""Registering the Python functions that a query calls with its database."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, get_type_hints

import duckdb
from duckdb.func import FunctionNullHandling, PythonUDFType
from duckdb.sqltypes import INTERVAL, DuckDBPyType

from shardmill.query.presto.signatures import SIGNATURES
from shardmill.query.python import addresses, distributions, locations, others, summaries, units
from shardmill.rules import registry
from shardmill.rules.spl import signatures
from shardmill.rules.spl.library import PREPARED

_CACHED = {name: getattr(module, name) for module in (addresses, distributions, units) for name in module.__all__}
"""The functions whose operands tend to repeat. Each query keeps their latest results."""
_CACHED_RESULTS = 2**17
_LONGEST_CACHED_TEXT = 64


def register(database: duckdb.DuckDBPyConnection, name: str, ip_databases: Sequence[Path]) -> None:
    """Register `python_NAME`. A name that no function has is left alone, since it may be part of a string."""

    def create(function: Callable[..., object], result: DuckDBPyType, type: PythonUDFType) -> None:
        # With the default handling of NULL, the function could not return it.
        nulls = FunctionNullHandling.SPECIAL
        database.create_function(f"python_{name}", function, return_type=result, type=type, null_handling=nulls)

    if name.startswith("st_") and name in SIGNATURES:
        from shardmill.query.python import geometry

        result = SIGNATURES[name].result
        create(geometry.function(name), DuckDBPyType(result.replace("geometry", "text")), PythonUDFType.ARROW)
    elif name in summaries.__all__:
        summary = getattr(summaries, name)
        create(_on_arrow(summary, _result_type(summary)), _result_type(summary), PythonUDFType.ARROW)
    elif name in others.__all__:
        other = getattr(others, name)
        create(_null_for_null(other), _result_type(other), PythonUDFType.NATIVE)
    elif cached := locations.function(name, ip_databases) or _CACHED.get(name):
        create(_caching(_null_for_null(cached)), _result_type(cached), PythonUDFType.NATIVE)
    elif overloads := registry.overloads(name, registry.Language.SPL):
        function, result_type = _of_spl(overloads)
        create(_null_for_null(function), result_type, PythonUDFType.NATIVE)


def _result_type(function: Callable[..., object]) -> DuckDBPyType:
    annotation = get_type_hints(function)["return"]
    return INTERVAL if annotation == timedelta | None else DuckDBPyType(annotation)


def _null_for_null(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *operands: None if None in operands else function(*operands)


def _caching(function: Callable[..., object]) -> Callable[..., object]:
    """Long texts are not cached, so that the cache stays small even if a query passes whole messages."""
    cached = lru_cache(_CACHED_RESULTS)(function)

    def call(*operands: object) -> object:
        for each in operands:
            if isinstance(each, str) and len(each) > _LONGEST_CACHED_TEXT:
                return function(*operands)
        return cached(*operands)

    return call


def _on_arrow(function: Callable[..., object], result: DuckDBPyType) -> Callable[..., object]:
    """Pass each list as a NumPy array. A Python list of a large group's values would take ten times the memory."""
    import pyarrow as pa

    type = pa.map_(pa.float64(), pa.float64()) if result.id == "map" else None

    def on_row(row: Sequence[Any]) -> object:
        if not all(cell.is_valid for cell in row):
            return None
        return function(
            *(it.values.to_numpy(zero_copy_only=False) if isinstance(it, pa.ListScalar) else it.as_py() for it in row)
        )

    return lambda *columns: pa.array(list(map(on_row, zip(*columns, strict=True))), type)


def _of_spl(overloads: Sequence[registry.Function]) -> tuple[Callable[..., object], DuckDBPyType]:
    """Return a function that calls SPL's overload for its number of operands, and the type of its result."""
    declared = [(signatures.parse(each.sql.signatures[0]), each.implementation) for each in overloads if each.sql]
    by_count = {
        count: _compiling(implementation, signature)
        for signature, implementation in declared
        for count in range(signature.required, len(signature.parameters) + 1)
    }
    return lambda *operands: by_count[len(operands)](*operands), DuckDBPyType(str(declared[0][0].result))


def _compiling(implementation: Callable[..., object], signature: signatures.Signature) -> Callable[..., object]:
    """SPL's implementations take an operand such as a format in its compiled form."""
    names = [each.name for each in signature.parameters]
    compilers = {place: lru_cache(PREPARED[name]) for place, name in enumerate(names) if name in PREPARED}

    def compiling(*operands: Any) -> object:
        return implementation(*(compilers[at](each) if at in compilers else each for at, each in enumerate(operands)))

    return compiling if compilers else implementation
