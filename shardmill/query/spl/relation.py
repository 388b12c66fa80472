"""A SELECT in DuckDB's SQL that grows by one column or clause at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from shardmill.logstore.layout import TEXT
from shardmill.query.sql.kinds import typed
from shardmill.rules.spl.sql_types import VARCHAR, Type

_MAX_LAYERS = 200
_MAX_INLINED_CHARACTERS = 10_000
_COLUMN = re.compile(r"\bc[0-9]+\b")


class Column(NamedTuple):
    name: str
    type: Type = VARCHAR
    kind: str = TEXT
    field: str = ""
    """The stored field whose text it holds unchanged, if any."""

    def node(self) -> exp.Expr:
        return typed(exp.Var(this=self.name), self.kind)


class Relation:
    """Each layer keeps all the columns below it. DuckDB computes only those that are used."""

    def __init__(self, select: Callable[[Sequence[str]], str], names: Iterator[str] | None = None) -> None:
        """`select` returns the innermost SELECT, given its items."""
        self._select, self._names = select, names or (f"c{number}" for number in count())
        self._items: dict[str, str] = {}
        self._layers: list[tuple[list[str], str]] = []
        self._computed: dict[str, str] = {}
        self._inlined_lengths: dict[str, int] = {}

    def read(self, sql: str) -> str:
        """Add an item to the innermost SELECT, and return its column's name."""
        if sql not in self._items:
            self._items[sql] = next(self._names)
        return self._items[sql]

    def compute(self, sql: str) -> str:
        """Add a column that is computed from the others, and return its name."""
        if sql not in self._computed:
            [self._computed[sql]] = self.compute_together([sql])
        return self._computed[sql]

    def compute_together(self, items: Sequence[str]) -> list[str]:
        names = [next(self._names) for _ in items]
        lengths = self._inlined_lengths
        for sql, name in zip(items, names, strict=True):
            lengths[name] = len(sql) + sum(lengths.get(each, 0) for each in _COLUMN.findall(sql))
        # DuckDB moves a condition down through the layers by replacing each column with its SQL. That can double its
        # length at every layer, outside the limits on time and memory. No condition is moved past an OFFSET.
        is_long = any(lengths[name] > _MAX_INLINED_CHARACTERS for name in names)
        if is_long:
            lengths.clear()
        self._add_layer([f"{sql} AS {name}" for sql, name in zip(items, names, strict=True)], "OFFSET 0" * is_long)
        return names

    def restrict(self, clauses: str) -> None:
        self._add_layer([], clauses)

    def grouped(self, keys: Sequence[str]) -> "Relation":
        """Return the relation of the groups. Its innermost items are aggregates of this one's columns."""
        clause = f" GROUP BY {', '.join(keys)}" if keys else ""
        return Relation(lambda items: f"SELECT {', '.join(items)} FROM ({self.sql()}){clause}", self._names)

    def sql(self) -> str:
        sql = self._select([f"{item} AS {name}" for item, name in self._items.items()])
        for items, clauses in self._layers:
            sql = f"SELECT {', '.join(['*', *items])} FROM ({sql}) {clauses}"
        return sql

    def _add_layer(self, items: list[str], clauses: str) -> None:
        if len(self._layers) == _MAX_LAYERS:
            raise ValueError(f"a pipeline has at most {_MAX_LAYERS} conditions and computed or extracted fields")
        self._layers.append((items, clauses))


def order_by(terms: Sequence[str]) -> str:
    return f"ORDER BY {', '.join(terms)}" if terms else ""
