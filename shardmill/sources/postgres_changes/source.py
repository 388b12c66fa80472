"""The settings of the `postgres_changes` source. The driver is imported only where it is used."""

from collections.abc import Generator, Iterator, Sequence
from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal

import msgspec

from shardmill.batch import Layout, Piece, Shard
from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.errors import MissingDependency, ShardmillError, Unavailable
from shardmill.formats.lines import Text
from shardmill.sources.listening.records import ReceivedLines, malformed
from shardmill.sources.message_format import Messages
from shardmill.sources.postgres_changes.changes import ChangesPiece, Decoder, UnsupportedPiece
from shardmill.sources.postgres_changes.json_rows import lsn_format
from shardmill.sources.postgres_changes.marks import SLOT, SlotMark
from shardmill.sources.postgres_changes.names import TableName
from shardmill.sources.protocol import CopiedRows, MessageBlock, Reader, Reading, Source


class PostgresChanges(Source, frozen=True, kw_only=True):
    """Exactly once. Copies the tables, and then follows every change. With `start: end` it only follows."""

    can_backfill: ClassVar[bool] = False
    loses_messages: ClassVar[bool] = False
    captures_changes: ClassVar[bool] = True

    url: str
    """Such as `postgresql://user:password@host/database`. Write it as `${NAME}`. It must not lead to a pooler."""
    tables: Annotated[list[str], msgspec.Meta(min_length=1)]
    """Names as in SQL, such as `public.orders`. The schema is `public` unless one is given."""
    publication: str = ""
    """An existing publication, for a role that does not own the tables. By default the job keeps one of its own."""
    format: Literal["jsonl"] = "jsonl"
    """A change is always one JSON object."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transcoded:
            raise BadSetting(f"PostgreSQL cannot hold {self.encoding}", "encoding")
        self.table_names()

    def table_names(self) -> list[TableName]:
        names = []
        for index, written in enumerate(self.tables):
            try:
                names.append(TableName.parse(written))
            except ValueError as error:
                raise BadSetting(str(error), "tables", index) from None
        return list(dict.fromkeys(names))

    def check(self, reading: Reading) -> None:
        """A job that has run before goes on with the tables that it can read, so their problems do not stop it."""
        url, is_new = self._url(), reading.first_run is None
        from shardmill.clients.postgres import connected_alone
        from shardmill.sources.postgres_changes import requirements, session
        from shardmill.sources.postgres_changes.tables import Tables

        with connected_alone(url) as connection:
            if self.record_encoding != "utf-8" and not session.stores_any_bytes(connection):
                raise BadSetting("is only for a SQL_ASCII database; the server converts any other", "encoding")
            session.configure(connection, local=False)
            makes_publication = is_new and not self.publication
            problems = [
                *requirements.server_problems(connection, needs_slots=is_new, makes_publication=makes_publication)
            ]
            if requirements.is_supported(connection):
                problems += Tables(connection, self.table_names(), self.publication).messages
        if problems:
            raise (ShardmillError if is_new else Unavailable)("\n".join(problems))

    def open(self, reading: Reading) -> Reader:
        url, names = self._url(), self.table_names()
        from shardmill.sources.postgres_changes.preview import PreviewReader
        from shardmill.sources.postgres_changes.reader import ChangesReader

        if reading.is_preview:
            return PreviewReader(url, names, self.publication)
        return ChangesReader(url, names, self.publication, reading, copies=self.start == "beginning")

    def read_messages(self, piece: Piece) -> Iterator[MessageBlock]:
        url = self._url()
        from shardmill.sources.postgres_changes import ranges

        with ranges.opened_piece(url, piece) as table:
            yield from table.blocks(piece.start)

    def read_rows(self, piece: Piece) -> Generator[CopiedRows, None, None]:
        url = self._url()
        from shardmill.sources.postgres_changes import ranges

        with ranges.opened_piece(url, piece) as table:
            yield from table.rows()

    def unpack_messages(self, piece: Piece, data: bytes) -> Iterator[MessageBlock]:
        if piece.layout.sent is not None:  # A dead letter that is replayed.
            yield MessageBlock(data)
        elif isinstance(content := _decode_piece(data), ChangesPiece):
            yield from Decoder(content, piece.start, self._look_up).blocks()
        else:
            values = [malformed(reason, piece.name.encode()) for reason in content.reasons]
            times = [int(piece.arrived * 1000)] * len(values)
            yield MessageBlock(Messages(list(range(piece.start, piece.end)), times, values).payload())

    def record_format(self, layout: Layout) -> Text:
        return ReceivedLines(self, layout, is_json=True)

    def log_of(self, shard: Shard) -> str:
        """An ordered job delivers copies and changes as one log."""
        return SLOT

    def planned_snapshot(self, piece: Piece) -> str:
        from shardmill.sources.postgres_changes.ranges import Range

        if not piece.reference:
            return ""
        return (lsn_format(msgspec.msgpack.decode(piece.reference, type=Range).snapshot.lsn) % 0).decode()

    def column_types(self, table: str) -> dict[str, str]:
        url = self._url()
        from shardmill.sources.postgres_changes import catalog, session

        names = self.table_names()
        if not (names := [name for name in names if str(name) == table or len(names) == 1]):
            return {}
        with session.transaction(url) as connection:
            return catalog.column_types(connection, names[0])

    def holdings(self, shards: Sequence[Shard]) -> list[str]:
        return [
            f"the replication slot {shard.name} in the source{' and its publication' * _has_own_publication(shard)}"
            for shard in shards
            if shard.id == SLOT
        ]

    def retained_bytes(self, shards: Sequence[Shard]) -> int:
        url = self._url()
        from shardmill.sources.postgres_changes import session, slot

        with session.transaction(url) as connection:
            states = [slot.read_state(connection, shard.name) for shard in shards if shard.id == SLOT]
        return sum(state.retained_bytes for state in states if state)

    def release(self, shards: Sequence[Shard]) -> None:
        for shard in (shard for shard in shards if shard.id == SLOT):
            url = self._url()
            from shardmill.clients.postgres import connected_alone
            from shardmill.sources.postgres_changes import publication, slot

            with connected_alone(url) as connection:
                slot.drop(connection, shard.name)
                if _has_own_publication(shard):
                    publication.drop(connection, shard.name)

    def _look_up(self, xid: int, table: int, key: dict[str, bytes], columns: Sequence[str]) -> list[bytes] | None:
        url = self._url()
        from shardmill.sources.postgres_changes import ranges

        return ranges.look_up(url, xid, table, key, columns)

    def _url(self) -> str:
        if not find_spec("psycopg"):
            raise MissingDependency("the source postgres_changes needs a driver: pip install 'shardmill[postgres]'")
        return expand(self.url)


_decode_piece = msgspec.msgpack.Decoder(ChangesPiece | UnsupportedPiece).decode


def _has_own_publication(shard: Shard) -> bool:
    return SlotMark.of(shard).publication == shard.name
