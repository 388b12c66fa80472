"""Joins the records of a container log that a rotation has split between two generations.

The runtime changes files between any two lines, also in the middle of a long line or a stack trace. Before a generation
is first read, it is decided how many of its first bytes complete the records that the one before it ends with. Those
bytes are read with the earlier shard's last piece, and skipped in their own. The ledger stores both marks in one step,
so every lane and every later run agrees on them.
"""

import sys
import time
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from shardmill.batch import OPEN_END, Shard
from shardmill.formats.container import ContainerLog
from shardmill.formats.container_cuts import LONGEST_GAP
from shardmill.formats.cutting import Read, chunks_to_end, concatenated, in_memory
from shardmill.sources.files.content import Content
from shardmill.sources.files.identity.marks import FileMark
from shardmill.sources.files.identity.rotation_names import generation_number, uncompressed
from shardmill.sources.files.last_line import SETTLE_SECONDS
from shardmill.sources.files.tracked_files import TrackedFiles

_TAIL_BYTES = 2 * LONGEST_GAP
_HEAD_BYTES = (64 << 10, 2 * LONGEST_GAP, 16 * LONGEST_GAP)
"""How much of the later generations is read, in turn, until it shows where the records end."""
_BUSY_SECONDS, _PAUSE_SECONDS = 0.5, 0.2


class _Rest(NamedTuple):
    joined_at: int = 0
    parts: tuple[tuple[str, int], ...] = ()


class Continuations:
    def __init__(
        self,
        form: ContainerLog,
        tracked: TrackedFiles,
        quiet_still_needed: Callable[[Shard, Content], float],
    ) -> None:
        self._form, self._tracked, self._quiet = form, tracked, quiet_still_needed
        self._content_of = tracked.content_of
        self._undecided: set[str] = set()
        self._waits: dict[str, float] = {}
        """For the shards on both sides of a rotation that is not decided yet: how many seconds that may still take."""
        self._decide_at = 0.0

    def decide(self, shards: Mapping[str, Shard], changed: dict[str, Shard], grown: Iterable[str]) -> set[str]:
        """Put the shards whose marks this changes into `changed`, and return their ids."""
        current, began = ChainMap(changed, shards), time.monotonic()  # type: ignore[arg-type]
        new = {id for id in grown if id not in self._undecided and is_undecided(current[id])}
        if not (new or (self._undecided and began >= self._decide_at)):
            return set()
        self._undecided = {id for id in self._undecided | new if id in self._tracked.by_id}
        self._waits, decided = {}, set[str]()
        for ids in self._generations(current):
            for place, id in enumerate(ids):
                if not is_undecided(current[id]):
                    continue
                later = list(takewhile(lambda each: is_undecided(current[each]), ids[place:]))
                earlier = current[ids[place - 1]] if place else None
                is_late = earlier and time.monotonic() > began + _BUSY_SECONDS
                rest = 0.0 if is_late else self._rest(earlier, [current[each] for each in later])
                if not isinstance(rest, _Rest):
                    self._waits |= dict.fromkeys([ids[place - 1], *later], rest)
                    break
                decided.update(_link(current, earlier, id, rest))
        self._undecided = {id for id in self._undecided if is_undecided(current[id])}
        self._decide_at = time.monotonic() + _PAUSE_SECONDS
        return decided

    def wait_for_decision(self, shard: Shard) -> float | None:
        """None unless the shard's first or last lines wait for a decision."""
        return self._waits.get(shard.id, 0 if is_undecided(shard) else None)

    def empty_successor(self, shard: Shard, mark: FileMark) -> str | None:
        """If the shard is a log's latest generation and the log's own file is still empty, the id of that file."""
        id = self._tracked.id_at(mark.log or shard.name) if mark.rest is None else None
        return id if id and id != shard.id and not self._tracked.by_id[id].length else None

    def with_rest(self, mark: FileMark, read: Read) -> Read | None:
        """Return the shard's content up to the rotation followed by its rest, or None if that cannot be read now."""
        parts = [(read, mark.joined_at)]
        for id, length in takewhile(lambda part: part[0] in self._tracked.by_id, mark.rest or ()):
            if not (content := self._content_of(id)):
                return None
            parts.append((in_memory(content.read(0, length)), length))
        return concatenated(parts)

    def _generations(self, shards: Mapping[str, Shard]) -> Iterable[list[str]]:
        """The shards of each log that has an undecided one, the oldest first.

        They go by their names, because the kubelet dates an archive by its compression, after the next was begun.
        """
        by_log = defaultdict(list)
        for id, tracked in self._tracked.by_id.items():
            if tracked.length:
                by_log[FileMark.decode(shards[id].mark).log or shards[id].name].append(id)

        def age(id: str) -> tuple[bool, int, str, float]:
            entry = self._tracked.by_id[id].entry
            return entry.is_current, -generation_number(entry.path), uncompressed(entry.path), shards[id].found

        return [sorted(ids, key=age) for ids in by_log.values() if not self._undecided.isdisjoint(ids)]

    def _rest(self, earlier: Shard | None, later: Sequence[Shard]) -> _Rest | float:
        """Return what completes the earlier shard's last records, or for how long to wait until that is known."""
        if not earlier or OPEN_END in earlier.cursors.values():
            return _Rest()
        mark, tracked = FileMark.decode(earlier.mark), self._tracked.by_id[earlier.id]
        unread_from = max(mark.fingerprint.reach, mark.lent or 0)
        if mark.rest is not None or (tracked.exact and unread_from >= tracked.length):
            return _Rest()
        if not (content := self._content_of(earlier.id)):
            return 0.0
        # The runtime writes to the renamed file until it is told to open a new one.
        if not content.compressed and tracked.idle < SETTLE_SECONDS and content.has_writer() is not False:
            return SETTLE_SECONDS
        length, tail = _tail_of(content, unread_from)
        if content.damage or not tail.endswith(b"\n"):
            return _Rest()
        for size in _HEAD_BYTES:
            heads, wait = self._heads(later, size)
            read = in_memory(b"".join([tail, *heads]))
            idle = self._tracked.by_id[later[-1].id].idle if wait is not None else 0
            finished = size == _HEAD_BYTES[-1] if wait is None else wait <= 0
            if (end := self._form.first_cut_from(read, 0, len(tail), finished=finished, idle=idle)) is not None:
                return _Rest(length, _spread(end - len(tail), later, heads))
            if wait is not None:
                return wait
        return inf

    def _heads(self, shards: Sequence[Shard], size: int) -> tuple[list[bytes], float | None]:
        """Return `size` bytes from the shards in turn. If they have fewer, also how long more may still come."""
        heads, wait = list[bytes](), 0.0
        for shard in shards:
            if not (content := self._content_of(shard.id)):
                return heads, SETTLE_SECONDS
            heads.append(content.read(0, size))
            content.release(sys.maxsize)
            if not (size := size - len(heads[-1])):
                return heads, None
            wait = 0 if content.compressed else self._quiet(shard, content)
            if not heads[-1].endswith(b"\n"):
                break
        return heads, wait


def is_undecided(shard: Shard) -> bool:
    """Whether it is not known yet which of the shard's first bytes belong to an earlier generation."""
    if shard.cursors:
        return False
    mark = FileMark.decode(shard.mark)
    return mark.lent is None and not mark.fingerprint.is_empty


def _link(shards: ChainMap[str, Shard], earlier: Shard | None, id: str, rest: _Rest) -> list[str]:
    def change(id: str, **fields: object) -> None:
        shards[id] = replace(shards[id], mark=replace(FileMark.decode(shards[id].mark), **fields).encode())

    if earlier and FileMark.decode(earlier.mark).rest is None:
        change(earlier.id, joined_at=rest.joined_at, rest=rest.parts)
    for later, length in (parts := rest.parts or ((id, 0),)):
        change(later, lent=length, rest=None if later == parts[-1][0] else ())
    return [*([earlier.id] if earlier else []), *dict(parts)]


def _tail_of(content: Content, start: int) -> tuple[int, bytes]:
    """Return the content's length, and its last lines that follow `start`. An archive is decompressed to its end."""
    first = start if content.streamed else max(start, content.stamp().size - _TAIL_BYTES)
    length, tail = first, b""
    for chunk in chunks_to_end(content.read, first):
        length, tail = length + len(chunk), (tail + chunk)[-_TAIL_BYTES:]
    content.release(sys.maxsize)
    return length, tail if length - len(tail) == start else tail[tail.find(b"\n") + 1 :]


def _spread(length: int, shards: Sequence[Shard], heads: Sequence[bytes]) -> tuple[tuple[str, int], ...]:
    parts = []
    for shard, head in zip(shards, heads, strict=False):
        if length > 0:
            parts.append((shard.id, min(length, len(head))))
        length -= len(head)
    return tuple(parts)
