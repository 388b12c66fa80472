"""Splits a large batch in which so many records fail that its dead letters would not fit in memory."""

from msgspec.structs import replace

from shardmill.batch import BATCH_BYTES, Batch, Payload

MOST_DEAD_LETTER_BYTES = 16 << 20
"""Compressed. They wait in the worker's memory for the commit, which needs two more copies of them."""


class TooManyDeadLetters(Exception):
    pass


def can_split(batch: Batch) -> bool:
    """A replay stays whole, because its commit removes the dead letters that it has retried."""
    return not batch.replaces and batch.size - batch.pieces[-1].size >= BATCH_BYTES


def split(batch: Batch, payload: Payload) -> list[tuple[Batch, Payload]]:
    """Return batches of about the usual size that have the same pieces in the same order, with their payloads."""
    groups: list[list[int]] = [[]]
    size = 0
    for index, piece in enumerate(batch.pieces):
        if size >= BATCH_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(index)
        size += piece.size
    return [
        (
            replace(batch, pieces=[batch.pieces[index] for index in group]),
            {place: payload[index] for place, index in enumerate(group) if index in payload},
        )
        for group in groups
    ]
