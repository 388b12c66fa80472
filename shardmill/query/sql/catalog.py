"""The fields behind the names that a query uses, and what their values look like."""

from collections.abc import Collection, Iterator
from functools import reduce

import duckdb

from shardmill.errors import InvalidInput, suggestion
from shardmill.logstore.layout import DOUBLE, LONG, TEXT, TIME, common_kind
from shardmill.query.rows import Field, Scan, literal, pointer

MAX_COLUMNS = 1000
SAMPLE_ROWS = 10_000
IS_GIVEN = "x NOT IN ('', '-')"
"""SQL for whether the text `x` is a value, and not a log's mark for none."""
IS_FRACTION = "NOT regexp_full_match(x, '-?[0-9]{1,18}') AND text_number(x) IS NOT NULL"
"""SQL for whether the text `x` is a number that needs a double."""


class Catalog:
    def __init__(
        self, database: duckdb.DuckDBPyConnection, scan: Scan, time_filter: str, names: Collection[str] | None
    ) -> None:
        """`time_filter` is an SQL condition. `names` are the fields that the query uses, or None for all."""
        self.scan, self._database, self._time_filter = scan, database, time_filter
        self.fields = {TIME: Field(f"({scan.time})::VARCHAR", LONG), **scan.fields}
        self.unknown: dict[str, str] = {}
        """A warning for each field that the query uses and no event has."""
        self._test_results: dict[str, bool] = {}
        if scan.rest and (names is None or set(names) - {TIME}):
            self._discover(scan.rest, names)
        self._spellings = {name.lower(): name for name in reversed(self.fields)}

    def spelling(self, name: str) -> str:
        """Return the field that a name in SQL means: the exact match, or else one that differs only in case."""
        return name if name in self.fields else self._spellings.get(name.lower(), name)

    def has(self, name: str) -> bool:
        """Tell whether a name in SQL means a field that some event has, or a leaf of one."""
        return self.spelling(name) in self.fields or any(parent in self.fields for parent, _ in _parents(name))

    def field(self, name: str) -> Field | None:
        """`a.b` is the field of that name or, in events without one, the leaf `b` of the JSON in `a`."""
        own = self.fields.get(name)
        leaves = [
            f"try(json_extract_string({self.fields[parent].text}, {pointer(*path)}))"
            for parent, path in _parents(name)
            if parent in self.fields
        ]
        if leaves:
            return Field(f"coalesce({', '.join([own.text, *leaves] if own else leaves)})", TEXT)
        if not own and self.scan.files:
            self.unknown[name] = f"no event in this time range has the field '{name}'{suggestion(name, self.fields)}"
        return own

    def value(self, name: str) -> str:
        """SQL for the field in its own type."""
        if name == TIME:
            return self.scan.time
        text, kind = self.field(name) or Field("NULL::VARCHAR", TEXT)
        return text if kind == TEXT else f"try_cast({text} AS {'BIGINT' if kind == LONG else 'DOUBLE'})"

    def is_mostly_numbers(self, name: str) -> bool:
        sample = f"SELECT x FROM {self._values(name)} WHERE {IS_GIVEN} LIMIT {SAMPLE_ROWS}"
        return self._test(f"SELECT 2 * count(text_number(x)) >= greatest(1, count(*)) FROM ({sample})")

    def numbers_are_whole(self, name: str) -> bool:
        return self._test(f"SELECT count(*) = 0 FROM (SELECT 1 FROM {self._values(name)} WHERE {IS_FRACTION} LIMIT 1)")

    def _values(self, name: str) -> str:
        return f"(SELECT {self.value(name)} AS x FROM {self.scan.relation} WHERE {self._time_filter})"

    def _test(self, sql: str) -> bool:
        if sql not in self._test_results:
            self._test_results[sql] = self._database.execute(sql).fetchall()[0][0]
        return self._test_results[sql]

    def _discover(self, rest: str, names: Collection[str] | None) -> None:
        wanted = "true"
        if names is not None:
            with_parents = {*names, *(parent for name in names for parent, _ in _parents(name))}
            wanted = f"lower(key) IN ({', '.join(f'lower({literal(name)})' for name in with_parents)})"
        # An integer of over 18 digits stays text, since BIGINT may not hold it and a double would round it.
        kind = f"""CASE WHEN type IN ('UBIGINT', 'BIGINT', 'DOUBLE') THEN
            CASE WHEN NOT is_whole(text) THEN '{DOUBLE}' WHEN length(text) <= 18 THEN '{LONG}' ELSE '{TEXT}' END
            WHEN type <> 'NULL' THEN '{TEXT}' END"""
        found = self._database.execute(f"""
            SELECT key, list(DISTINCT {kind}) FROM (
                SELECT unnest(json_keys({rest})) AS key, generate_subscripts(json_keys({rest}), 1) AS place,
                    unnest(json_type({rest}, '$.*')) AS type, unnest(json_extract_string({rest}, '$.*')) AS text
                FROM {self.scan.relation} WHERE {self._time_filter}
            ) WHERE {wanted} GROUP BY key ORDER BY min(place), key LIMIT {MAX_COLUMNS + 1 if names is None else "ALL"}
        """).fetchall()
        for name, kinds in found:
            if name != TIME:
                self._add(name, f"({rest} ->> {pointer(name)})", list(filter(None, kinds)))
        if names is None and len(self.fields) > MAX_COLUMNS:
            raise InvalidInput(f"* stands for more than {MAX_COLUMNS} fields here; name those that you want")

    def _add(self, name: str, text: str, kinds: list[str]) -> None:
        if column := self.fields.get(name):
            text, kinds = f"coalesce({column.text}, {text})", [*kinds, column.kind]
        self.fields[name] = Field(text, reduce(common_kind, kinds or [TEXT]))


def _parents(name: str) -> Iterator[tuple[str, list[str]]]:
    keys = name.split(".")
    for count in range(1, min(len(keys), 20)):
        yield ".".join(keys[:count]), keys[count:]
