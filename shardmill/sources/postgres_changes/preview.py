"""Reads the tables' present rows for `check` and `preview`, and creates nothing on the server."""

import time
from collections.abc import Mapping, Sequence

from shardmill.batch import Piece, Shard
from shardmill.sources.postgres_changes import copying, ranges
from shardmill.sources.postgres_changes.catalog import Table
from shardmill.sources.postgres_changes.names import TableName
from shardmill.sources.postgres_changes.session import transaction
from shardmill.sources.postgres_changes.snapshots import Snapshot
from shardmill.sources.postgres_changes.tables import Tables
from shardmill.sources.protocol import Cut, Damaged, Survey


class PreviewReader:
    def __init__(self, url: str, names: Sequence[TableName], publication: str) -> None:
        self._url, self._names, self._publication = url, names, publication
        self._tables: dict[str, Table] = {}

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        with transaction(self._url) as connection:
            tables = Tables(connection, self._names, self._publication)
            tables.compare(shards, survey := Survey(problems=tables.messages), skips_copy=False)
        self._tables, survey.grown = tables.usable, [shard.id for shard in survey.changed]
        return survey

    def unread(self, shard: Shard, cursor: int) -> int:
        return copying.unread_bytes(shard, cursor)

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        try:
            cut = copying.cut_range(
                self._url, shard, start, self._tables[shard.id], Snapshot("", 0, int(time.time())), wanted
            )
        except ranges.StaleSnapshot:
            raise Damaged("it was altered while it was read") from None
        return cut

    def set_aside(self, shard: Shard) -> None:
        pass

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        return shard, 0

    def fetch(self, shard: Shard, piece: Piece) -> None:
        return None

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return True

    def close(self) -> None:
        pass
