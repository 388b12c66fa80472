"""Parses the messages of pgoutput, protocol version 1. Each still has the header that replication puts before it."""

import struct
from typing import NamedTuple

from shardmill.sources.postgres_changes.json_rows import NULL, TYPE_IDS, Column

KIND = 25
"""The offset of a message's first byte, which tells its kind."""
BEGIN, COMMIT, RELATION, TYPE, INSERT, UPDATE, DELETE, TRUNCATE = b"BCRYIUDT"
CHANGES = b"IUDT"
"""The kinds that are the same whenever a transaction is decoded. The others depend on where the session began."""
EPOCH = 946_684_800
"""PostgreSQL counts microseconds from this Unix time."""
UNCHANGED = b"\xff\xfeUNCHANGED"
"""Stands for a TOASTed value that an update has not touched, and that is therefore not in the log."""
_NEW, _TEXT, _NULL, _UNCHANGED = b"Ntnu"

_int32 = struct.Struct("!I").unpack_from
_begin = struct.Struct("!xQqI").unpack_from
_commit_end = struct.Struct("!10xQ").unpack_from

Message = bytes | memoryview
Row = list[bytes]


class Begin(NamedTuple):
    lsn: int
    """Where the transaction's commit record begins."""
    committed: int
    xid: int


class Relation(NamedTuple):
    name: str
    columns: tuple[Column, ...]
    identity: tuple[int, ...]
    """The indexes of the columns that the replica identity has."""


def begin(message: Message) -> Begin:
    return Begin(*_begin(message, KIND))


def sent(message: Message) -> int:
    return int.from_bytes(message[KIND - 8 : KIND])


def commit_end(message: Message) -> int:
    return int(_commit_end(message, KIND)[0])


def subject(message: Message) -> int:
    """The id of the relation or type that a message is about."""
    return int(_int32(message, KIND + 1)[0])


def base_type(message: bytes) -> int:
    """For a Type message: the id of the built-in type behind a domain, or 0 if its values are simply text."""
    schema, name, _ = message[KIND + 5 :].split(b"\0")
    return 0 if schema else TYPE_IDS.get(name.decode(errors="replace"), 0)


def relation(message: bytes, base_types: dict[int, int]) -> Relation:
    schema, name, rest = message[KIND + 5 :].split(b"\0", 2)
    columns, identity, at = [], [], 3
    for index in range(int.from_bytes(rest[1:3])):
        end = rest.index(b"\0", at + 1)
        (type,) = _int32(rest, end + 1)
        columns.append(Column(rest[at + 1 : end].decode(errors="replace"), base_types.get(type, type)))
        identity += [index] * (rest[at] & 1)
        at = end + 9
    return Relation(b".".join((schema, name)).decode(errors="replace"), tuple(columns), tuple(identity))


def truncated(message: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"!{_int32(message, KIND + 1)[0]}I", message, KIND + 6)


def rows(message: bytes) -> tuple[Row | None, Row | None]:
    """Return the old and the new row of an insert, update or delete. An update lacks the old row if its key stays."""
    row, at = _row(message, KIND + 6)
    if message[KIND + 5] == _NEW:
        return None, row
    return row, _row(message, at + 1)[0] if at < len(message) else None


def _row(message: bytes, at: int) -> tuple[Row, int]:
    row: Row = []
    count = message[at] << 8 | message[at + 1]
    at += 2
    for _ in range(count):
        if (kind := message[at]) == _TEXT:
            start = at + 5
            at = start + _int32(message, at + 1)[0]
            row.append(message[start:at])
        elif kind in (_NULL, _UNCHANGED):
            row.append(NULL if kind == _NULL else UNCHANGED)
            at += 1
        else:
            raise ValueError(f"pgoutput has sent a value of the unknown kind {chr(kind)!r}")
    return row, at
