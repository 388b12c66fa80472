"""Compares listed objects with the ledger, and keeps the shard table small however many objects there are."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain, islice
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, OPEN_END, Shard
from shardmill.clients.s3 import Bucket
from shardmill.sources import time_index
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.protocol import Damaged, LedgerAccess, Reading, Survey
from shardmill.sources.s3.content import Vanished, Version
from shardmill.sources.s3.records import (
    EVERYTHING,
    FinishedObject,
    decode_finished,
    new_shard,
    shard_id,
    shard_name,
    unread_bytes,
    version_of,
)
from shardmill.sources.s3.reupload import begins_with, taking_over

SHARDS_IN_TABLE = 10_000
"""Beyond this many shards, the oldest that have been read move to the list of finished shards."""
_MOVED_AT_LEAST = 1000
_SHARE_MOVED_AT_LEAST = 4
"""Finding the shards that can move takes a pass over the table, so it waits until a quarter of them are idle."""
_UNLISTED_AT_ONCE = 20_000
_CLOCK_ERROR_SECONDS = 86400
"""A backfill assumes that no record is dated more than this after its object was stored."""

_name_of, _found_at = attrgetter("name"), attrgetter("found")


class Catalog:
    """One survey's comparison. What it decides goes into `survey`."""

    def __init__(
        self, source: ByteSource, bucket: Bucket, reading: Reading, ledger: LedgerAccess, shards: Mapping[str, Shard]
    ) -> None:
        self._source, self._bucket, self._reading, self._ledger, self._shards = source, bucket, reading, ledger, shards
        self._changed: dict[str, Shard] = {}
        self._survey = Survey()
        self._names: list[str] = []
        """Of the objects that are being taken in."""
        self._latest: dict[str, str] | None = None
        """For those names, the id of the newest shard in the table. It is looked up once an object proves to be new."""
        self._time_settings = time_index.settings_checksum(source, source.time) if reading.window else 0
        self.skips_before = 0.0
        """For `start: end`: objects that were stored before this time are not read."""
        self.unread: dict[str, Version] = {}
        """The listed objects that this lane has yet to read, by shard id."""
        self.postponed: dict[str, Version] = {}
        """New versions of objects whose earlier version a worker is still reading, by key."""

    def survey(self) -> Survey:
        self._survey.changed, self._survey.grown = list(self._changed.values()), list(self.unread)
        return self._survey

    def take_in(self, objects: list[Version]) -> dict[str, bool]:
        """Return the objects' shard ids, each with whether the ledger did not know the object."""
        bucket, lane, found = self._bucket.name, self._reading.lane, {}
        ids = [shard_id(bucket, version) for version in objects]
        names = [shard_name(bucket, version.key) for version in objects]
        entries = self._ledger.finished([name for id, name in zip(ids, names, strict=True) if id not in self._shards])
        self._names, self._latest = names, None
        for id, name, version in zip(ids, names, objects, strict=True):
            shard, found[id] = self._shard(id), False
            if self._is_too_old(version):
                continue
            if shard is None and (encoded := entries.get(name)):
                entry = decode_finished(encoded)
                if entry.is_of(version) and (entry.is_read_by(lane) or self._is_outside_window(entry)):
                    continue
                self._survey.unlisted.append(name)
                self.store(entry.as_shard(bucket, version.key))
                shard = self._shard(id)
            if shard is None or shard.gone:
                shard = replace(shard, found=time.time(), gone=0) if shard else new_shard(id, bucket, version)
                shard, found[id] = self._admit(shard, version), True
            if shard and version.stored_at < self.skips_before and LIVE not in shard.cursors:
                self.store(replace(shard, begins=EVERYTHING, cursors={**shard.cursors, LIVE: EVERYTHING}))
            elif shard and unread_bytes(shard, shard.cursors.get(lane, 0)):
                self.unread[id] = version
        return found

    def store(self, shard: Shard) -> None:
        self._changed[shard.id] = shard
        if self._latest is not None and not shard.gone:
            self._latest[shard.name] = shard.id

    def mark_gone(self, ids: Iterable[str]) -> None:
        """Only the live job does this. If a backfill did, the live job would never report their unread bytes."""
        for id in ids if self._reading.lane == LIVE else ():
            if (shard := self._shard(id)) and not shard.gone:
                self.store(replace(shard, gone=time.time()))
                self.unread.pop(id, None)
                self._count_loss(shard.name, shard.size - shard.cursors.get(LIVE, 0))

    def drop_vanished(self, after: str, through: str, keys: Collection[str]) -> None:
        """Remove the finished objects that a page of the listing should have had among its `keys`, and did not."""
        if self._reading.lane != LIVE:
            return
        start = len(shard_name(self._bucket.name, ""))
        entries = self._ledger.finished_between(*(shard_name(self._bucket.name, key) for key in (after, through)))
        room = max(0, _UNLISTED_AT_ONCE - len(self._survey.unlisted))
        for name, encoded in islice(((name, each) for name, each in entries if name[start:] not in keys), room):
            entry = decode_finished(encoded)
            self._survey.unlisted.append(name)
            self._count_loss(name, (entry.size if entry.length is None else entry.length) - entry.cursors.get(LIVE, 0))

    def retire(self, unplanned: Collection[str], set_aside: Collection[str]) -> None:
        """Move shards that have been read, or cannot be, out of the shard table if that has grown large."""
        if (count := len(self._shards)) < SHARDS_IN_TABLE + _MOVED_AT_LEAST:
            return
        if count - len(in_flight := self._ledger.in_flight()) - len(unplanned) < count // _SHARE_MOVED_AT_LEAST:
            return
        present = [shard for shard in self._shards.values() if shard.mark and not shard.gone]
        versions, busy = Counter(map(_name_of, present)), {*in_flight, *unplanned, *self._changed}
        idle = sorted((shard for shard in present if shard.id not in busy), key=_found_at)
        movable = (
            shard
            for shard in idle
            if versions[shard.name] == 1
            and OPEN_END not in shard.cursors.values()
            and (shard.id in set_aside or self._is_done_with(shard))
        )
        done = list(islice(movable, max(0, len(present) - SHARDS_IN_TABLE // 2)))
        if len(done) >= _MOVED_AT_LEAST:
            indexes = self._ledger.time_indexes([shard.id for shard in done])
            self._survey.finished = {
                each.id: FinishedObject.encode(each, index) for each, index in zip(done, indexes, strict=True)
            }

    def _shard(self, id: str) -> Shard | None:
        return self._changed.get(id) or self._shards.get(id)

    def _admit(self, shard: Shard, version: Version) -> Shard | None:
        """Add an object that is new or has come back. It goes on where its previous version had got to, if it begins
        with the same bytes.
        """
        if self._latest is None:
            names, known = set(self._names), chain(self._shards.values(), self._changed.values())
            by_age = sorted((each for each in known if each.name in names), key=_found_at)
            self._latest = {each.name: each.id for each in by_age if each.mark}
        if (latest := self._latest.get(shard.name, shard.id)) != shard.id and (earlier := self._shard(latest)):
            old = version_of(earlier.mark)
            try:
                with suppress(Damaged):  # It is reported when it is read.
                    if begins_with(self._bucket, version, old):
                        earlier = replace(earlier, mark=msgspec.msgpack.encode(replace(old, successor=version.etag)))
                        if OPEN_END in earlier.cursors.values():
                            self.store(earlier)
                            self.postponed[version.key] = version
                            return None
                        shard = taking_over(self._source, self._bucket, shard, earlier)
                        self.store(replace(earlier, gone=time.time()))
            except Vanished:  # The next listing will show what has replaced it.
                return None
            self.mark_gone([earlier.id])
        self.store(shard)
        return shard

    def _is_done_with(self, shard: Shard) -> bool:
        return not unread_bytes(shard, shard.cursors.get(self._reading.lane, 0))

    def _count_loss(self, name: str, unread: int) -> None:
        if unread > 0:
            self._survey.lost.append((name, unread))

    def _is_too_old(self, version: Version) -> bool:
        window = self._reading.window
        return window is not None and version.stored_at + _CLOCK_ERROR_SECONDS < window[0]

    def _is_outside_window(self, entry: FinishedObject) -> bool:
        window = self._reading.window
        return window is not None and bool(time_index.outside(entry.times, self._time_settings, window))
