"""What holds for many keys at once: a source table's first snapshot and latest truncate, and a rollup's windows."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence

from psycopg.sql import SQL

from shardmill.clients.postgres import Connection
from shardmill.core.revisions import Revised
from sinks.postgres.keyed.table import KeyedTable, literal
from sinks.postgres.markers import KEPT_SECONDS
from sinks.postgres.table import find_or_create
from sinks.protocol import Ledger

_SOURCES = """
    keys text, scope text, source text, format smallint NOT NULL DEFAULT 1, is_first boolean NOT NULL,
    base text NOT NULL DEFAULT '', truncated text NOT NULL DEFAULT '', batch text COLLATE "C" NOT NULL DEFAULT '',
    snapshot text NOT NULL DEFAULT '', PRIMARY KEY (keys, scope, source)
"""
_WINDOWS = """
    keys text, scope text, ends bigint, starts bigint, version bigint, format smallint NOT NULL DEFAULT 1,
    PRIMARY KEY (keys, scope, ends, starts, version)
"""
_WINDOW_DIGITS = 20
_TRIM_SECONDS = 60
_TRIMMED_AT_ONCE = 200_000

_next_trim: defaultdict[tuple[str, str], float] = defaultdict(float)
"""By scope and table."""


def window_position(window: int, version: int) -> str:
    """A key that several windows share, as in a table of latest values, goes to the latest of them."""
    return f"{window:0{_WINDOW_DIGITS}d}{version:020d}"


class _Bookkeeping:
    def __init__(self, connection: Connection, table: KeyedTable, scope: str, name: str, definition: str) -> None:
        *_, self._name = find_or_create(connection, [SQL(f"{table.schema}.{name}")], SQL(definition))
        self._execute, self._table, self._scope = connection.execute, table, literal(scope)
        keys = literal(table.keys.rpartition(".")[2])
        self._values, self._is_own = f"{keys}, {self._scope}", f"keys = {keys} AND scope = {self._scope}"
        self._matches = f"({table.key_in('t')}) = ({table.key_in('e')})"


class Progress(_Bookkeeping):
    """Rows without an entry in the table of keys belong to the first source table that was seen."""

    def __init__(self, connection: Connection, table: KeyedTable, scope: str) -> None:
        super().__init__(connection, table, scope, "shardmill_sources", _SOURCES)
        self.first: str | None = None
        self.base = ""
        """The position of the rows without an entry: that of the snapshot which came while the table was empty."""
        self.truncated: dict[str, str] = {}

    def read(self) -> None:
        query = f"SELECT source, is_first, base, truncated FROM {self._name} WHERE {self._is_own}"
        rows = self._execute(query).fetchall()
        self.first, self.base = next(((source, base) for source, is_first, base, _ in rows if is_first), (None, ""))
        self.truncated = {source: truncated for source, _, _, truncated in rows}

    def note_sources(self, sources: Collection[str], snapshot: str = "") -> None:
        """Call it with the table's lock, as all that follow."""
        self.read()
        for source in (each for each in sources if each not in self.truncated):
            base = f"CASE WHEN EXISTS (SELECT FROM {self._table.name}) THEN '' ELSE {literal(snapshot)} END"
            values = f"{self._values}, {literal(source)}, {self.first is None}, {base}"
            self._execute(f"INSERT INTO {self._name} (keys, scope, source, is_first, base) VALUES ({values})")
            self.read()

    def note_batch(self, batch: str, snapshot: str) -> str:
        """Return the position of the latest snapshot of which the table has rows."""
        found = self._execute(f"""
            UPDATE {self._name}
            SET batch = greatest(batch, {literal(batch)}), snapshot = greatest(snapshot, base, {literal(snapshot)})
            WHERE {self._is_own} RETURNING snapshot
        """)
        return max((each for (each,) in found), default="")

    def lacks_batches(self, ledger: Ledger, target: str) -> bool:
        """Whether some batch before the latest one in the table has yet to be written. Until it is, the table may be in
        a state that the source never had. An open batch that has parked rows has been written.
        """
        ((latest, written),) = self._execute(f"""
            SELECT (SELECT coalesce(max(batch), '') FROM {self._name} WHERE {self._is_own}), ARRAY(
                SELECT DISTINCT parked_by FROM {self._table.keys} WHERE scope = {self._scope} AND parked IS NOT NULL)
        """)
        return any(
            id < latest and id not in written and target not in done for id, done in ledger.open_batches().items()
        )

    def is_untouched(self, source: str, snapshot: str) -> bool:
        """Whether no event has come but the rows of this snapshot, so that they need not be compared with any."""
        self.read()
        if (source, snapshot) != (self.first, self.base) or any(self.truncated.values()):
            return False
        return not self._execute(f"SELECT FROM {self._table.keys} WHERE scope = {self._scope} LIMIT 1").rowcount

    def truncate(self, source: str, position: str) -> None:
        if position <= self.truncated[source]:
            return
        table, is_older = self._table, f"e.source = {literal(source)} AND e.position < {literal(position)}"
        entry = f"SELECT FROM {table.keys} e WHERE e.scope = {self._scope} AND {self._matches}"
        takes_others = source == self.first and self.base < position
        condition = f"NOT EXISTS ({entry} AND NOT ({is_older}))" if takes_others else f"EXISTS ({entry} AND {is_older})"
        self._execute(f"""
            DELETE FROM {table.name} t WHERE {condition};
            DELETE FROM {table.keys} e WHERE e.scope = {self._scope} AND {is_older};
            UPDATE {self._name} SET truncated = {literal(position)} WHERE {self._is_own} AND source = {literal(source)}
        """)
        self.truncated[source] = position

    def trim_if_due(self, ledger: Ledger) -> None:
        """Forget the positions that no older change can still meet. The source plans its changes in order, so that
        leaves open batches, dead letters, and the last commits, which a Redis that crashes may forget.
        """
        if time.monotonic() < _next_trim[key := (self._scope, self._table.keys)]:
            return
        _next_trim[key] = time.monotonic() + _TRIM_SECONDS
        scopes = self._execute(f"SELECT DISTINCT scope FROM {self._name}").fetchall()
        condition = f"scope = ANY ({literal([scope for (scope,) in scopes if ledger.is_retired(scope)])}::text[])"
        if (batches := ledger.open_batches()) and not ledger.has_failed_events():
            condition += f""" OR scope = {self._scope} AND source = {literal(self.first)} AND parked IS NULL
                AND whole > {literal(self.base)} AND batch < {literal(min(batches))}"""
        self._execute(f"""
            DELETE FROM {self._table.keys} WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {self._table.keys}
                WHERE written_at < now() - interval '{KEPT_SECONDS} seconds' AND ({condition})
                LIMIT {_TRIMMED_AT_ONCE} FOR UPDATE SKIP LOCKED))
        """)


class Windows(_Bookkeeping):
    """The version that each window of a rollup has, also one without rows. Call its methods with the table's lock."""

    def __init__(self, connection: Connection, table: KeyedTable, scope: str) -> None:
        super().__init__(connection, table, scope, "shardmill_windows", _WINDOWS)
        index = f"shardmill_windows_{table.keys[-8:]}"
        if not self._execute("SELECT to_regclass(%s)", (f"{table.schema}.{index}",)).fetchall()[0][0]:
            with connection.transaction():
                self._execute("SELECT pg_advisory_xact_lock(hashtext('shardmill'))")
                self._execute(f"CREATE INDEX IF NOT EXISTS {index} ON {table.keys} (position)")

    def drop_outdated(self, stage: str) -> None:
        """Remove the staged rows whose windows have a later version."""
        window, version = f"left(position, {_WINDOW_DIGITS})::bigint", f"substr(position, {_WINDOW_DIGITS + 1})::bigint"
        ((first, last, oldest),) = self._execute(f"SELECT min({window}), max({window}), min({version}) FROM {stage}")
        if first is not None:
            self._execute(f"""
                DELETE FROM {stage} USING {self._name} w
                WHERE {self._is_own} AND ends > {first} AND starts <= {last} AND w.version > {oldest}
                    AND {window} >= starts AND {window} < ends AND {version} < w.version
            """)

    def replace(self, revised: Sequence[Revised]) -> None:
        """Remove the rows that earlier versions of these windows have left."""
        for start, end, version in revised:
            self._execute(f"""
                WITH gone AS (
                    DELETE FROM {self._table.keys} WHERE scope = {self._scope}
                        AND position >= '{window_position(start, 0)}' AND position < '{window_position(end, 0)}'
                        AND substr(position, {_WINDOW_DIGITS + 1})::bigint < {version}
                    RETURNING *
                ) DELETE FROM {self._table.name} t USING gone e WHERE {self._matches};
                DELETE FROM {self._name}
                WHERE {self._is_own} AND ends > {start} AND ends <= {end} AND starts >= {start} AND version < {version};
                INSERT INTO {self._name} VALUES ({self._values}, {end}, {start}, {version}) ON CONFLICT DO NOTHING
            """)
