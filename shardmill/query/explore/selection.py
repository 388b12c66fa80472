"""Opens the events that a search statement matches, for several SQL statements that must see the same files."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb

from shardmill.errors import Unavailable
from shardmill.query.database import Limits, locked_database
from shardmill.query.matching import condition, names_in
from shardmill.query.rows import Range, Rows
from shardmill.query.search import Search
from shardmill.query.sql.catalog import Catalog


@dataclass(frozen=True)
class Selection:
    database: duckdb.DuckDBPyConnection
    catalog: Catalog
    clauses: str
    """The FROM and WHERE clauses that give the matching events. More conditions may follow with AND."""


@contextmanager
def select_matches(
    search: Search, rows: Rows, span: Range, zone: str, further_fields: Iterable[str] = ()
) -> Iterator[Selection]:
    scan = rows.scan([span])
    ends = [(sign, end) for sign, end in zip((">=", "<"), span, strict=True) if math.isfinite(end)]
    in_range = " AND ".join(f"{scan.time} {sign} {math.ceil(end)}" for sign, end in ends) or "true"
    try:
        with locked_database(scan.files, zone, Limits()) as database:
            catalog = Catalog(database, scan, in_range, {*names_in(search), *further_fields})
            clauses = f"FROM {scan.relation} WHERE {in_range} AND {condition(search, catalog)}"
            yield Selection(database, catalog, clauses)
    except duckdb.Error as error:  # The SQL is generated, so the fault lies in a file.
        raise Unavailable(f"the target cannot be read: {str(error).splitlines()[0]}") from None
