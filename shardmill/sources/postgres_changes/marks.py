"""What the ledger keeps of the slot and of each table, in their shards' marks. A tag is the version of the format."""

from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from shardmill.batch import Shard
from shardmill.errors import ShardmillError

SLOT = "slot"
"""The id of the slot's shard, whose name is the slot's and whose cursor counts changes."""
TABLE = "table:"
"""How the id of a table's shard begins. Its cursor counts the rows of all its copies."""


class Position(NamedTuple):
    """A place in the stream, from which it can be resumed."""

    lsn: int = 0
    """All transactions that committed before this position are behind."""
    changes: int = 0
    """So many changes of the transaction that commits exactly there are behind too."""


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    @classmethod
    def of(cls, shard: Shard) -> Self:
        mark = _decode(shard.mark, cls)
        assert isinstance(mark, cls)
        return mark

    def on(self, shard: Shard) -> Shard:
        return replace(shard, mark=msgspec.msgpack.encode(self))


@lru_cache(4096)
def _decode(mark: bytes, kind: type[Mark]) -> Mark:
    try:
        return msgspec.msgpack.decode(mark, type=kind)
    except msgspec.ValidationError:
        raise ShardmillError("the job's position was stored by a newer shardmill; upgrade to go on") from None


class SlotMark(Mark, frozen=True, tag=1):
    publication: str
    position: Position = Position()
    """Where the cursor is. It is 0 until the slot has been made."""


class Definition(msgspec.Struct, frozen=True, array_like=True):
    """What is compared with the catalog, to notice rows that change without a word in the log."""

    id: int
    key: tuple[str, ...]
    """The columns of its replica identity index or primary key."""
    types: dict[int, str]
    """By the column's number."""
    files: dict[int, int]
    """The file node of the table, or of each of its partitions, by their ids."""
    names: dict[int, str]
    """By the column's number."""


class Copy(msgspec.Struct, frozen=True, omit_defaults=True):
    """A copy that has ranges left to plan. Bounds are the texts of a key, or a page's number if there is no key."""

    truncates: bool = False
    """Whether a `truncate` event must come first, since targets may have rows that the table has not."""
    is_skipped: bool = False
    last: tuple[str, ...] | None = None
    """The upper bound of the last range. None until the copy begins."""
    after: tuple[str, ...] = ()
    """The upper bound of the latest range that has been planned."""
    row_bytes: int = 0
    rows_per_page: float = 0
    visible: str = ""
    """For a table without a key: which transactions the copy's first snapshot saw."""
    file: int = 0
    """For such a table: its file node then."""


class TableMark(Mark, frozen=True, tag=1):
    definition: Definition
    copy: Copy | None = None
    since: int | None = None
    """The position from which its changes are delivered. None until its first copy begins."""
    is_published: bool = False
    """True if it has been in the publication since its latest copy began."""
    unsupported: tuple[str, ...] = ()
    """What has happened to it that no event can express. Each becomes a dead letter."""
    former_columns: frozenset[str] = frozenset()
    """The names of columns that have been dropped or renamed. Targets may still have values under them."""
