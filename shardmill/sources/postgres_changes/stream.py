"""Receives the slot's messages in a thread, and keeps them in chunks until the ledger has them.

It looks only at each message's kind, and at the few that say where the stream is. Workers decode the rest.
"""

import struct
import threading
import time
from collections import deque
from itertools import compress, count, islice
from operator import itemgetter
from typing import NamedTuple

import msgspec
import psycopg
from psycopg import sql

from shardmill.clients.postgres import Connection
from shardmill.errors import ShardmillError, Unavailable
from shardmill.sources.postgres_changes import pgoutput, slot
from shardmill.sources.postgres_changes.changes import Context
from shardmill.sources.postgres_changes.marks import Position
from shardmill.sources.postgres_changes.pgoutput import BEGIN, CHANGES, COMMIT, KIND, RELATION, TYPE, Message
from shardmill.sources.postgres_changes.session import (
    receive,
    replication_connection,
    start_copy,
    stores_any_bytes,
    transaction,
)

BUFFER_BYTES = 20 << 20
_CHUNK_BYTES = 256 << 10
_CHUNK_SECONDS = 0.02
_STATUS_SECONDS = 0.5
_ABANDONED_SECONDS = 10
"""The stream ends if the producer has not called `confirm` for this long, since it may have lost its lane or its Redis.
The slot is then free for another producer, and a server that shuts down does not wait for a confirmation.
"""
_RELEASE_SECONDS = 5
_KEEPALIVE = ord("k")
_keepalive = struct.Struct("!xQ8x?").unpack
_status = struct.Struct("!cQQQq?").pack


class Chunk(NamedTuple):
    start: int
    end: int
    """The cursor before and after it."""
    context: Context
    messages: bytes
    position: Position
    """Where the stream is after it."""
    committed: float
    """When its first change was committed, by this host's clock."""


class Chunker:
    """Follows the stream's position, and makes chunks of the changes from `position` until before `until`."""

    def __init__(self, cursor: int, position: Position, until: int | None) -> None:
        self.cursor, self.position, self._until = cursor, position, until
        self._resumed = position
        self._context = Context()
        self._definitions: dict[tuple[bool, int], bytes] = {}

    @property
    def has_ended(self) -> bool:
        return self._until is not None and self.position.lsn >= self._until

    def note_end_of_log(self, lsn: int) -> None:
        """The server has sent all that committed before this position."""
        if not self._context.begin:
            self._move(Position(lsn))

    def take(self, messages: list[Message]) -> Chunk | None:
        kinds = bytes(map(itemgetter(KIND), messages))
        if repeated := self._repeated(messages, kinds):
            self._follow(messages[:repeated], kinds[:repeated])
        end = self._wanted(messages, kinds)
        is_last, messages, kinds = end < len(messages), messages[repeated:end], kinds[repeated:end]
        context, start = self._context, self.cursor
        self._follow(messages, kinds)
        self.cursor += _changes_in(kinds)
        if is_last and self._until:
            self._move(Position(self._until))
        if self.cursor == start:
            return None
        # Both times are the server's, so the age is right even if its clock is not.
        committed = pgoutput.begin(context.begin or messages[kinds.index(BEGIN)]).committed
        age = max(0, pgoutput.sent(messages[-1]) - committed) / 1e6
        return Chunk(start, self.cursor, context, msgspec.msgpack.encode(messages), self.position, time.time() - age)

    def _repeated(self, messages: list[Message], kinds: bytes) -> int:
        """A stream can only begin with a whole transaction. Return how many messages are of its part that is behind."""
        lsn, behind = self._resumed
        left = behind - self._context.changes
        first = self._context.begin or (messages[0] if kinds[:1] == b"B" else b"")
        if left <= 0 or not first or pgoutput.begin(first).lsn != lsn:
            return 0
        places = compress(count(1), map(CHANGES.__contains__, kinds))
        return next(islice(places, left - 1, None), len(messages))

    def _wanted(self, messages: list[Message], kinds: bytes) -> int:
        end = len(messages)
        while (
            self._until and (at := kinds.rfind(BEGIN, 0, end)) >= 0 and pgoutput.begin(messages[at]).lsn >= self._until
        ):
            end = at
        return end

    def _follow(self, messages: list[Message], kinds: bytes) -> None:
        definitions, begin, changes = self._context.definitions, self._context.begin, self._context.changes
        if RELATION in kinds or TYPE in kinds:
            for message in compress(messages, map(b"RY".__contains__, kinds)):
                self._definitions[message[KIND] == RELATION, pgoutput.subject(message)] = bytes(message)
            definitions = tuple(message for _, message in sorted(self._definitions.items()))
        begun, committed = kinds.rfind(BEGIN), kinds.rfind(COMMIT)
        if committed > begun:
            begin, changes = b"", 0
            self._move(Position(pgoutput.commit_end(messages[committed])))
        elif begun >= 0:
            begin, changes = bytes(messages[begun]), _changes_in(kinds[begun:])
        else:
            changes += _changes_in(kinds)
        if begin:
            self._move(Position(pgoutput.begin(begin).lsn, changes))
        self._context = Context(definitions, begin, changes)

    def _move(self, position: Position) -> None:
        self.position = max(self.position, min(position, Position(self._until)) if self._until else position)


def _changes_in(kinds: bytes) -> int:
    return sum(map(kinds.count, CHANGES))


class Stream:
    def __init__(
        self, url: str, name: str, publication: str, cursor: int, position: Position, until: int | None
    ) -> None:
        self._url, self._slot, self._publication, self.until = url, name, publication, until
        self._chunker = Chunker(cursor, position, until)
        self._chunks: deque[Chunk] = deque()
        self._lock = threading.Lock()
        self.size = 0
        """How many bytes its chunks have."""
        self.head = cursor, position
        """The cursor and position that follow all that has been received."""
        self.error: ShardmillError | None = None
        self._confirmed, self._tended_at, self._status_at = 0, time.monotonic(), 0.0
        self._closing, self._has_ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def wait_for_end(self, seconds: float = 0) -> bool:
        """Whether all changes before `until` have been received."""
        return self._has_ended.wait(seconds)

    def chunks_from(self, cursor: int) -> list[Chunk] | None:
        """Return None if the stream cannot go on from exactly this cursor."""
        with self._lock:
            chunks = [chunk for chunk in self._chunks if chunk.end > cursor]
            return chunks if cursor == (chunks[0].start if chunks else self.head[0]) else None

    def forget_before(self, cursor: int) -> None:
        with self._lock:
            while self._chunks and self._chunks[0].end <= cursor:
                self.size -= len(self._chunks.popleft().messages)

    def confirm(self, lsn: int) -> None:
        """Let the server drop what committed before this position."""
        self._confirmed, self._tended_at = lsn, time.monotonic()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)

    def _run(self) -> None:
        try:
            with replication_connection(self._url) as connection:
                try:
                    if self._start(connection):
                        self._receive(connection)
                finally:
                    connection.close()
        except ShardmillError as error:
            self.error = error

    def _start(self, connection: Connection) -> bool:
        lsn, deadline = self._chunker.position.lsn, time.monotonic() + _RELEASE_SECONDS
        command = sql.SQL("START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {})")
        names = sql.SQL("'{}'".format(sql.Identifier(self._publication).as_string().replace("'", "''")))
        command_text = command.format(sql.Identifier(self._slot), sql.SQL(slot.lsn_text(lsn)), names)
        if stores_any_bytes(connection):
            connection.execute("SET client_encoding = SQL_ASCII")
        while True:
            try:
                start_copy(connection, command_text)
                break
            except psycopg.errors.ObjectInUse:  # The server takes a moment to notice that an earlier stream has ended.
                if time.monotonic() > deadline:
                    raise
                if self._closing.wait(0.05):
                    return False
        # The server would silently skip to where another reader has left the slot. None can move it from now on.
        with transaction(self._url) as other:
            if reason := slot.why_unusable(self._slot, slot.read_state(other, self._slot), lsn):
                raise Unavailable(reason)
        return True

    def _receive(self, connection: Connection) -> None:
        while not self._closing.is_set() and time.monotonic() < self._tended_at + _ABANDONED_SECONDS:
            if self._chunker.has_ended:
                self._has_ended.set()
            is_reading = self.size < BUFFER_BYTES and not self._chunker.has_ended
            if time.monotonic() >= self._status_at:
                self._send_status(connection, asks_for_position=is_reading)
            if is_reading:
                self._take(_burst(connection))
            else:
                self._closing.wait(_CHUNK_SECONDS)
        self._send_status(connection, asks_for_position=False)
        self._wait_until_confirmed()

    def _take(self, messages: list[Message]) -> None:
        keepalives: list[Message] = []
        if _KEEPALIVE in (kinds := bytes(map(itemgetter(0), messages))):
            keepalives = [message for message in messages if message[0] == _KEEPALIVE]
            messages = list(compress(messages, map(_KEEPALIVE.__ne__, kinds)))
        chunk = self._chunker.take(messages)
        for lsn, wants_status in map(_keepalive, keepalives):
            self._chunker.note_end_of_log(lsn)
            self._status_at = min(self._status_at, time.monotonic() + 0.05) if wants_status else self._status_at
        with self._lock:
            if chunk:
                self._chunks.append(chunk)
                self.size += len(chunk.messages)
            self.head = self._chunker.cursor, self._chunker.position

    def _send_status(self, connection: Connection, *, asks_for_position: bool) -> None:
        now, lsn = int((time.time() - pgoutput.EPOCH) * 1e6), self._confirmed
        connection.pgconn.put_copy_data(_status(b"r", lsn, lsn, lsn, now, asks_for_position))
        connection.pgconn.flush()
        self._status_at = time.monotonic() + _STATUS_SECONDS

    def _wait_until_confirmed(self) -> None:
        """Closing a socket that has unread data resets it, and the server might then never read the last status."""
        deadline = time.monotonic() + 1
        with transaction(self._url) as connection:
            while (state := slot.read_state(connection, self._slot)) and (state.confirmed or 0) < self._confirmed:
                if time.monotonic() > deadline:
                    return
                time.sleep(0.005)


def _burst(connection: Connection) -> list[Message]:
    """Collect messages for a moment. The server sends each by itself, and to wake for each would cost more than all
    other work on it.
    """
    messages: list[memoryview] = []
    size, timeout, deadline = 0, 0.05, 0.0
    while (more := receive(connection, messages, timeout)) is not None:
        size, timeout, deadline = size + more, 0, deadline or time.monotonic() + _CHUNK_SECONDS
        if not size or size >= _CHUNK_BYTES or time.monotonic() > deadline:
            return list(messages)
        if more < 4096:
            time.sleep(0.0005 if more else 0.002)
    raise Unavailable("Unreachable: PostgreSQL has ended the stream of changes")
