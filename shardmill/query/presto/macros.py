"""Calling the macros in the `.sql` files here, which give Presto's results where DuckDB's functions do not.

DuckDB copies an operand to every place where a macro uses it, which would compute it several times and make nested
calls grow exponentially. So a macro is only ever given constants and names: see `with_operands`.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb
from sqlglot import exp

_DEFINITION = re.compile(r"^CREATE MACRO (\w+).*?;$", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"\bpresto_\w+")
_PYTHON_CALL = re.compile(r"\bpython_(\w+)\(")


def call(name: str, *arguments: exp.Expr) -> exp.Expr:
    """Return a call of a DuckDB function, which sqlglot will not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def macro(name: str, *operands: exp.Expr) -> exp.Expr:
    """Call the macro `presto_NAME` or, if there is none, the Python function of that name."""
    if f"presto_{name}" not in _definitions():
        return call(f"python_{name}", *operands)
    return with_operands(lambda *named: call(f"presto_{name}", *named), *operands)


def with_operands(build: Callable[..., exp.Expr], *operands: exp.Expr) -> exp.Expr:
    """Compute each operand once, and let `build` use it any number of times, also inside a lambda or `try`."""
    computed = {place: each for place, each in enumerate(operands) if not _is_constant(each)}
    names = {place: parameter(f"__operand{place}", each.meta.get("kind", "")) for place, each in computed.items()}
    body = build(*(names.get(place, each) for place, each in enumerate(operands)))
    if not computed:
        return body
    return call(
        "invoke", exp.Lambda(this=body, expressions=[each.copy() for each in names.values()]), *computed.values()
    )


def parameter(name: str, kind: str) -> exp.Expr:
    """The parameter of a lambda."""
    node = exp.to_identifier(name)
    node.meta["kind"] = kind
    return node


def _is_constant(node: exp.Expr) -> bool:
    if isinstance(node, exp.Neg) or type(node) is exp.Cast:
        node = node.this
    return isinstance(node, exp.Literal | exp.Null | exp.Boolean | exp.Lambda)


def define_functions(database: duckdb.DuckDBPyConnection, sql: str, ip_databases: Sequence[Path] = ()) -> None:
    """Create the macros and Python functions that this SQL uses. Creating all would slow down every query."""
    macros = _definitions_for(sql)
    for name in sorted(set(_PYTHON_CALL.findall(macros + sql.lower()))):
        from shardmill.query.python.registration import register

        register(database, name, ip_databases)
    database.execute(macros)


def _definitions_for(sql: str) -> str:
    known, needed = _definitions(), dict[str, str]()

    def add_those_in(text: str, own_name: str) -> None:
        for name in _NAME.findall(text):
            if name in known and name not in needed and name != own_name:
                add_those_in(known[name], name)
                needed[name] = known[name]

    add_those_in(sql.lower(), "")
    return "\n".join(needed.values())


@cache
def _definitions() -> dict[str, str]:
    texts = (file.read_text("utf-8") for file in files(__package__).iterdir() if file.name.endswith(".sql"))
    return {found[1]: found[0] for text in texts for found in _DEFINITION.finditer(text)}
