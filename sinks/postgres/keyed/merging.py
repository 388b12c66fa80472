"""The statements that apply staged events to a keyed table. Any order of events gives the same rows.

For each key, the table `shardmill_keys_…` has

- `whole`: the position of the latest delete, or of the latest event that gave the whole row. Older events are ignored.
- `partial`: for each column that a later, partial event has set, that event's position.
- `position`: the latest of all these.
- `parked`: the row as texts, while it cannot be in the table: a unique value is still held by a row whose change has
  not come yet, or the older event that gives a required column has not. `parked_by` is the batch that wrote it last.
- `scope`: what the positions are comparable within. An entry of another scope counts as none.

A row without an entry has the position `Progress.base`, so the first copy writes no entries.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shardmill.core.record_positions import PLACE_CHARACTERS, SHARD_CHARACTERS
from sinks.postgres.keyed.events import Shape
from sinks.postgres.keyed.table import KeyedTable, literal, quoted

_INSERTED = "__inserted__"
"""Stands in `partial` for an insert that lacked columns. Its row had gone from the source, so a delete will follow."""


@dataclass(frozen=True)
class Merge:
    table: KeyedTable
    stage: str
    scope: str
    batch: str
    base: str
    first: str | None
    """The source table to which the rows without an entry belong."""
    has_shards: bool
    """Whether the positions of ordinary events are those of `shardmill.core.record_positions`."""

    def apply(self, number: int, shape: Shape, after: str, ordinals: Sequence[int] | None, *, parks: bool) -> str:
        """Apply the events of one shape that are later than `after`. With `parks`, their rows leave the table."""
        table = self.table
        key, in_table, in_keys = (table.key_in(alias) for alias in "ste")
        wanted = f"shape = {number} AND position > {literal(after)}"
        wanted += f" AND ordinal BETWEEN {ordinals[0]} AND {ordinals[-1]}" if ordinals else ""
        texts = _texts([(name, f"t.{quoted(name)}") for name in table.columns]) if parks else "NULL::jsonb"
        lacks_columns = shape.kind.startswith("partial") and not table.required.issubset(shape.columns)
        is_parked = f"parked IS NOT NULL OR {parks} OR (NOT is_present AND {lacks_columns})"
        return f"""
            WITH latest AS (
                SELECT DISTINCT ON ({key}) * FROM {self.stage} s WHERE {wanted}
                ORDER BY {key}, position DESC, ordinal DESC
            ), found AS (
                SELECT s.*, e.position AS newest, e.partial, e.parked, t.texts, t.is_there IS NOT NULL AS is_present,
                    coalesce(e.whole, CASE WHEN t.is_there THEN {literal(self.base)} ELSE '' END) AS whole
                FROM latest s LEFT JOIN {table.keys} e ON ({in_keys}) = ({key}) AND e.scope = {literal(self.scope)}
                LEFT JOIN LATERAL (
                    SELECT true AS is_there, {texts} AS texts FROM {table.name} t WHERE ({in_table}) = ({key}) LIMIT 1
                ) t ON true
            ), s AS MATERIALIZED (
                SELECT *, {is_parked} AS is_parked, {self._is_newer(shape, "coalesce(newest, '')")} AS is_newest
                FROM found WHERE {self._is_newer(shape, "whole")}
            ), {self._deletes() if shape.kind == "delete" else self._upserts(shape)}
            {self._record(shape)}
        """

    def insert_parked(self, columns: Collection[str], places: Sequence[str], *, raises: bool = False) -> str:
        """Move the parked rows at these `ctid`s into the table. Unless it `raises`, those that conflict stay parked."""
        table, names = self.table, [name for name in columns if name in self.table.columns]
        values = ", ".join(f"(parked ->> {literal(name)})::{table.columns[name].type}" for name in names)
        return f"""
            WITH added AS (
                INSERT INTO {table.name} AS t ({", ".join(map(quoted, names))}) OVERRIDING SYSTEM VALUE
                SELECT {values} FROM {table.keys} WHERE ctid = ANY ({literal(list(places))}::tid[])
                ORDER BY position DESC
                {"" if raises or table.has_deferrable_index else "ON CONFLICT DO NOTHING"}
                RETURNING {table.key_in("t")}
            )
            UPDATE {table.keys} e SET parked = NULL, parked_by = NULL FROM added t
            WHERE ({table.key_in("e")}) = ({table.key_in("t")})
        """

    def list_parked(self) -> str:
        """Gives the columns of the parked rows that lack none that is required, and the `ctid`s of those rows."""
        return f"""
            SELECT ARRAY(SELECT jsonb_object_keys(parked)), array_agg(ctid::text) FROM {self.table.keys}
            WHERE parked IS NOT NULL AND scope = {literal(self.scope)} AND {self._is_complete()} GROUP BY 1
        """

    def list_own_parked(self, uncopied: Sequence[str], snapshot: str, reread: Sequence[str]) -> str:
        """For each row that the batch has left parked, gives the ordinal of its last event, whether the row is
        complete, its columns and its `ctid`. Rows that a delete or a snapshot will settle are left out.

        A range whose snapshot was lost is read under a later one, so its rows are ahead of the changes that have been
        planned. Those rows, at the positions `reread`, are left out too, as are all from before the latest `snapshot`.
        """
        key, sources = self.table.key_in("e"), literal([*uncopied, ""] if uncopied else [])
        is_settled_later = f"coalesce(partial ? '{_INSERTED}', false) OR source = ANY ({sources}::text[])"
        return f"""
            WITH e AS MATERIALIZED (
                SELECT *, ctid::text AS place FROM {self.table.keys}
                WHERE parked IS NOT NULL AND parked_by = {literal(self.batch)} AND scope = {literal(self.scope)}
                    AND ({self._is_complete()} OR NOT ({is_settled_later}))
                    AND position >= {literal(snapshot)} AND position <> ALL ({literal(list(reread))}::text[])
            )
            SELECT max(s.ordinal), {self._is_complete()}, ARRAY(SELECT jsonb_object_keys(parked)), place
            FROM e JOIN {self.stage} s ON ({key}) = ({self.table.key_in("s")}) GROUP BY place, parked
        """

    def _is_complete(self) -> str:
        return f"parked ?& {literal(sorted(self.table.required))}::text[]"

    def _is_newer(self, shape: Shape, other: str) -> str:
        """An equal position is the same record again, which may have gone through other rules since."""
        if shape.source is not None or not self.has_shards:
            return f"position >= {other}"
        shard = f"left(right({{}}, {SHARD_CHARACTERS + PLACE_CHARACTERS}), {SHARD_CHARACTERS})".format
        place = f"right({{}}, {PLACE_CHARACTERS})".format
        in_shard = f"WHEN {shard('position')} = {shard(other)} THEN {place('position')} >= {place(other)}"
        return f"CASE {in_shard} ELSE position >= {other} END"

    def _deletes(self, condition: str = "is_newest") -> str:
        table = self.table
        matches = f"({table.key_in('t')}) = ({table.key_in('s')})"
        return f"deleted AS (DELETE FROM {table.name} t USING s WHERE s.is_present AND s.{condition} AND {matches})"

    def _upserts(self, shape: Shape) -> str:
        table, values = self.table, {}
        for name in shape.columns:
            is_older = f"s.partial ->> {literal(name)} > s.position"
            values[name] = f"CASE WHEN {is_older} THEN t.{quoted(name)} ELSE s.{table.staged(name)} END"
        if shape.source is None:  # An ordinary event replaces the row, but a serial number or creation time stays.
            absent = (name for name in table.encoder.mapping.columns if name not in values)
            values |= {name: "DEFAULT" for name in absent if table.columns[name].has_constant_default}
        settings = [f"{quoted(n)} = {value}" for n, value in values.items() if not table.columns[n].is_always_identity]
        update = f"""updated AS (
            UPDATE {table.name} t SET {", ".join(settings)} FROM s
            WHERE s.is_present AND NOT s.is_parked AND ({table.key_in("t")}) = ({table.key_in("s")})
        ),"""
        return f"""{self._deletes("is_parked")}, {update if settings else ""} inserted AS (
            INSERT INTO {table.name} ({", ".join(map(quoted, shape.columns))}) OVERRIDING SYSTEM VALUE
            SELECT {", ".join(map(table.staged, shape.columns))} FROM s WHERE NOT is_present AND NOT is_parked
        )"""

    def _record(self, shape: Shape) -> str:
        table = self.table
        newer = 'FROM jsonb_each_text(partial) WHERE value COLLATE "C" > position'
        whole, partial = "position", "CASE WHEN NOT is_newest THEN partial END"
        if shape.kind.startswith("partial"):
            names = [*shape.columns, *[_INSERTED] * (shape.kind == "partial insert")]
            own = f"jsonb_object({literal(names)}::text[], array_fill(position, ARRAY[{len(names)}]))"
            later = f"SELECT coalesce(jsonb_object_agg(key, value), '{{}}') {newer}"
            kept = f"CASE WHEN is_newest THEN '{{}}' ELSE ({later}) END"
            whole, partial = "whole", f"coalesce(partial, '{{}}') || {own} || {kept}"
        given = _texts([(name, table.staged(name)) for name in shape.columns])
        parked = (
            f"CASE WHEN is_parked THEN coalesce(parked, texts, '{{}}') || ({given} - ARRAY(SELECT key {newer})) END"
        )
        if shape.kind == "delete":
            parked = "CASE WHEN NOT is_newest THEN parked END"
        columns = {
            "scope": literal(self.scope),
            "source": literal(shape.source or ""),
            "batch": literal(self.batch),
            "written_at": "now()",
            "position": "CASE WHEN is_newest THEN position ELSE newest END",
            "whole": whole,
            "partial": partial,
            "parked": parked,
            "parked_by": f"CASE WHEN is_parked THEN {literal(self.batch)} END",
        }
        key = ", ".join(f"k{place}" for place in range(len(table.key)))
        updates = {name: f"excluded.{name}" for name in columns} | {
            "batch": "greatest(CASE WHEN e.scope = excluded.scope THEN e.batch END, excluded.batch)",
            "written_at": "CASE WHEN e.position = excluded.position THEN e.written_at ELSE now() END",
        }
        may_be_base = shape.kind == "whole" and shape.source == self.first
        return f"""
            INSERT INTO {table.keys} AS e ({key}, {", ".join(columns)})
            SELECT {table.key_in("s")}, {", ".join(columns.values())} FROM s
            WHERE position <> {literal(self.base)} OR newest IS NOT NULL OR is_parked OR {not may_be_base}
            ON CONFLICT ({key}) DO UPDATE SET {", ".join(f"{name} = {value}" for name, value in updates.items())}
        """


def _texts(columns: Sequence[tuple[str, str]]) -> str:
    """A JSON object of texts. `to_jsonb` would lose the bounds of arrays, and mix JSON's null up with SQL's."""
    values = ", ".join(f"{value}::text" for _, value in columns)
    return f"jsonb_object({literal([name for name, _ in columns])}::text[], ARRAY[{values}])"
