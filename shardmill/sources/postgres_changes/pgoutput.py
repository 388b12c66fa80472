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
FIRST_ROW = KIND + 5
"""The offset of a change's first row, which follows its table's id. It begins with `NEW` unless it is the old one."""
NEW, _TEXT = b"Nt"
_WITHOUT_TEXT = {ord("n"): NULL, ord("u"): UNCHANGED}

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


def read_row(message: bytes, at: int, into: Row) -> int:
    """Add the values of the row whose kind is at `at`, and return where the row ends."""
    count, add = message[at + 1] << 8 | message[at + 2], into.append
    at += 3
    for _ in range(count):
        if message[at] == _TEXT:
            start = at + 5
            at = start + _int32(message, at + 1)[0]
            add(message[start:at])
        else:
            add(_WITHOUT_TEXT[message[at]])
            at += 1
    return at


def rows(message: bytes) -> tuple[Row, Row | None]:
    """For a change that has an old row: return that, and the new row unless it is a delete."""
    old, new = Row(), Row()
    if (at := read_row(message, FIRST_ROW, old)) == len(message):
        return old, None
    read_row(message, at, new)
    return old, new
