"""Reads a range of a shard's cursors, and turns each log into a line of JSON."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from shardmill.clients.sls.log_groups import TIME, events_of, text
from shardmill.clients.sls.logstore import MAX_PULLED_GROUPS, Logstore, Refused
from shardmill.core.events import encode_lines
from shardmill.sources.message_format import Messages, encode_keeping_bad_bytes

_GROWTH = 8
"""One pull asks for at most this many times the groups of the last, since their sizes may differ a great deal."""
_FIRST_GROUPS = 16
_ENCODED_AT_ONCE = 1000


class PieceReference(msgspec.Struct, frozen=True, array_like=True):
    shard: int


class Block(NamedTuple):
    messages: Messages
    end: int
    """The cursor up to which the range has been read."""
    lost: int = 0
    """How many log groups before these had expired."""


def pull_range(
    logstore: Logstore, shard: int, start: int, end: int, block_bytes: int, group_bytes: int
) -> Iterator[Block]:
    """Yield blocks of about `block_bytes`. `group_bytes` is the size that a log group is expected to have."""
    most = _FIRST_GROUPS
    while start < end:
        count = max(1, min(most, MAX_PULLED_GROUPS, block_bytes // max(1, group_bytes)))
        try:
            block = _pull(logstore, shard, start, end, count)
        except OverflowError:
            if count == 1:
                raise logstore.failure("Unavailable", f"a log group of shard {shard} is too large to read") from None
            most = 1
            continue
        if block.messages.values:
            group_bytes = sum(map(len, block.messages.values)) // (block.end - block.messages.positions[0])
        start, most = block.end, _GROWTH * count
        yield block


def _pull(logstore: Logstore, shard: int, start: int, end: int, count: int) -> Block:
    """The service's documents do not say what an expired cursor gives. So an error, no logs and later logs are all
    checked against the cursor at which the shard now begins.
    """
    try:
        pulled = logstore.pull(shard, start, end, count)
    except Refused as refusal:
        if refusal.code == "ShardNotExist" and shard not in logstore.shards():
            return Block(Messages(), end, end - start)
        if refusal.code == "InvalidCursor" and (lost := _expired(logstore, shard, start, end)):
            return Block(Messages(), start + lost, lost)
        raise
    groups, is_text = logstore.groups_in(pulled.data)
    first = pulled.end - len(groups) if groups else end
    lost = _expired(logstore, shard, start, min(first, end)) if first > start else 0
    if first < start or (reached := min(end, max(pulled.next, start + lost))) <= start:
        raise logstore.failure("Unavailable", f"shard {shard} does not give the logs that follow its cursor")
    return Block(_messages_of(groups[: max(0, end - first)], first, is_text=is_text), reached, lost)


def _expired(logstore: Logstore, shard: int, start: int, end: int) -> int:
    return max(0, min(end, logstore.cursor(shard, "begin")) - start)


def _messages_of(groups: Any, first: int, *, is_text: bool) -> Messages:
    messages = Messages()
    for position, group in enumerate(groups, first):
        messages.positions += [position] * len(group.logs)
    events = events_of(groups)
    while some := list(islice(events, _ENCODED_AT_ONCE)):
        messages.times += [int(event[TIME]) * 1000 for event in some]
        messages.values += encode_lines(some).split(b"\n")[:-1] if is_text else map(_encode_with_bytes, some)
    return messages


def _encode_with_bytes(event: dict[Any, Any]) -> bytes:
    return encode_keeping_bad_bytes({text(name): text(value) for name, value in event.items()})
