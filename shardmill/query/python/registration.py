"""Registering the Python functions that a query calls with its database."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, get_type_hints

import duckdb
from duckdb.func import FunctionNullHandling
from duckdb.sqltypes import DuckDBPyType

from shardmill.query.python import addresses, locations
from shardmill.rules import registry
from shardmill.rules.spl import signatures
from shardmill.rules.spl.library import PREPARED

_OWN = {name: getattr(module, name) for module in (addresses,) for name in module.__all__}


def register(database: duckdb.DuckDBPyConnection, name: str, ip_databases: Sequence[Path]) -> None:
    """Register `python_NAME`. A name that no function has is left alone, since it may be part of a string."""
    if own := locations.function(name, ip_databases) or _OWN.get(name):
        function, result = own, DuckDBPyType(get_type_hints(own)["return"])
    elif overloads := registry.overloads(name, registry.Language.SPL):
        function, result = _of_spl(overloads[0])
    else:
        return
    database.create_function(
        f"python_{name}",
        _null_for_null(function),
        return_type=result,
        null_handling=FunctionNullHandling.SPECIAL,  # Otherwise the function may not return NULL.
    )


def _null_for_null(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *operands: None if None in operands else function(*operands)


def _of_spl(declared: registry.Function) -> tuple[Callable[..., object], DuckDBPyType]:
    """Return SPL's implementation and its result type. It takes operands such as a format in their compiled form."""
    assert declared.sql
    signature, implementation = signatures.parse(declared.sql.signatures[0]), declared.implementation
    compilers = {
        place: lru_cache(PREPARED[each.name])
        for place, each in enumerate(signature.parameters)
        if each.name in PREPARED
    }

    def compiling(*operands: Any) -> object:
        return implementation(*(compilers[at](each) if at in compilers else each for at, each in enumerate(operands)))

    return compiling if compilers else implementation, DuckDBPyType(str(signature.result))
