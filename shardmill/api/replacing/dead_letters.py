"""Removes the dead letters that a replay must not deliver once a replacement is over."""

from collections.abc import Collection
from functools import partial

from producer.planning.replay_planner import piece_of
from shardmill.api.replacing.scope import Positions, Scope
from shardmill.batch import REPLAY, Batch
from shardmill.core.dead_letters import DeadLetter, DeadLetterChunk, DeadLetterStore
from shardmill.rules import compile_rules
from shardmill.sources.protocol import Source
from shardmill.sources.time_index import ANY_TIME, NO_TIME
from workers.input.reader import BatchInput
from workers.rules_pass import RulesPass


def remove_letters_of(store: DeadLetterStore, batches: Collection[str]) -> None:
    for chunk in store.chunks():
        if _batch_of(chunk.key) in batches:
            store.remove(chunk, lambda letter: True)


def remove_replaced_letters(
    store: DeadLetterStore, source: Source, scope: Scope, read: Positions, own_batches: Collection[str]
) -> int:
    """Remove the earlier letters of the records that have been run again, and return how many."""
    no_rules = compile_rules("")

    def time_of(chunk: DeadLetterChunk, letter: DeadLetter) -> int | None:
        """The record is decoded as a replay would, without rules."""
        if letter.stage != "rules":
            return letter.time
        batch = Batch(REPLAY, chunk.failed_at, [piece_of(letter, chunk, chunk.failed_at)])
        rules = RulesPass(BatchInput("", batch, {0: letter.record}, source, no_rules, 0, ()), {}, is_agreed=True)
        found = (result.times for span in rules.reader.slices() for result in rules.results(span))
        return next((times[0] for times in found if times not in (ANY_TIME, NO_TIME)), None)

    def is_replaced(chunk: DeadLetterChunk, letter: DeadLetter) -> bool:
        time = time_of(chunk, letter) if read.has(letter.shard, letter.offset) else None
        return time is not None and scope.includes_record(letter.shard, letter.offset, time)

    earlier = (chunk for chunk in store.chunks() if _batch_of(chunk.key) not in own_batches)
    return sum(store.remove(chunk, partial(is_replaced, chunk)) for chunk in earlier)


def _batch_of(chunk_key: str) -> str:
    return chunk_key.partition(":")[0]
