"""Decides which pages of the listing to ask for, so that a poll costs a few requests however large the bucket is.

A *sweep* lists the whole prefix. The first goes as fast as the job takes in objects. A followed job then starts
another, which advances by one page a poll and finds what has arrived late or vanished. New objects mostly sort right
after other new ones, so each poll also lists what follows the last key, and a few of the other places where objects
have appeared.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from shardmill.batch import LIVE, OPEN_END, Shard
from shardmill.sources.protocol import LedgerAccess, Reading, Survey
from shardmill.sources.s3.catalog import Catalog
from shardmill.sources.s3.content import Version
from shardmill.sources.s3.listing import ListingPage, ObjectListing
from shardmill.sources.s3.records import shard_id, shard_name, unread_bytes, version_of

LISTING_SECONDS = 1
"""A long listing is spread over many surveys of this length, so that the producer can do its other work in between."""
_MOST_UNREAD = 4000
"""The listing waits while this many objects are listed and not yet planned."""
_MOST_IN_FLIGHT = 20_000
_MOST_CHANGES = 5000
_PLACES, _PLACES_PER_POLL = 64, 4
_START_SHARD = "start"
"""For `start: end`, this shard is in the ledger until the first sweep ends. Its `found` is the store's time then."""
_AFTER_ALL_KEYS = "\U0010ffff"


@dataclass(frozen=True)
class _Sweep:
    unseen: frozenset[str]
    """The shards that were in the table when the sweep began, and have not been listed since."""
    token: str = ""
    last_key: str = ""
    is_in_order: bool = True


class Discovery:
    def __init__(self, listing: ObjectListing, bucket: str, reading: Reading, pause: float, *, at_end: bool) -> None:
        self._listing, self._bucket, self._reading, self._pause = listing, bucket, reading, pause
        self._starts_at_end = at_end and reading.lane == LIVE
        self.ledger = LedgerAccess()
        self.unplanned: dict[str, Version] = {}
        """The listed objects that this lane has yet to plan, by shard id. The reader removes them as it cuts them."""
        self.doubted: dict[str, str] = {}
        """The keys of objects that could not be read as they were listed, by shard id. They are looked up at once."""
        self._postponed: dict[str, Version] = {}
        self._sweep: _Sweep | None = None
        self._sweep_before: _Sweep | None = None
        """The sweep as it was before its latest pages. If the ledger refuses what those showed, it goes back."""
        self._has_swept = False
        self._is_hurried = True
        """Whether the sweep goes on without waiting for the next poll."""
        self._places: dict[str, None] = {}
        """Keys after which new objects have appeared lately, in the order in which they are polled."""
        self._last_key = self._last_key_before = ""
        self._poll_at = 0.0

    @property
    def has_ended(self) -> bool:
        return self._has_swept and not (self._reading.follow or self._sweep or self._postponed or self.doubted)

    def survey(
        self, catalog: Catalog, shards: Mapping[str, Shard], set_aside: Collection[str], *, thorough: bool
    ) -> Survey:
        if start := shards.get(_START_SHARD):
            catalog.skips_before = start.found * self._starts_at_end
        if thorough:
            self._go_back(catalog, shards)
        catalog.take_in([each for each in self._postponed.values() if not self._is_being_read(each, shards)])
        problems = self._look_up_doubted(catalog)
        is_poll = time.monotonic() >= self._poll_at
        is_due = thorough or self._is_hurried or (is_poll and self._reading.follow)
        has_more, has_skipped_all = False, False
        if is_due and (thorough or self._has_room()):
            self._last_key_before = self._last_key
            if is_poll and self._has_swept and self._reading.follow:
                has_more = self._poll_places(catalog)
            has_skipped_all = self._go_on_with_sweep(catalog, shards) and start is not None and self._starts_at_end
            catalog.retire(self.unplanned, set_aside)
            if is_poll and not has_more:
                self._poll_at = time.monotonic() + self._pause
        waiting = {key: each for key, each in self._postponed.items() if self._is_being_read(each, shards)}
        self._postponed = waiting | catalog.postponed
        self.unplanned |= {id: version for id, version in catalog.unread.items() if id not in set_aside}
        survey = catalog.survey()
        survey.problems += problems
        survey.forgotten += [_START_SHARD] * has_skipped_all
        for shard in survey.changed:
            if shard.gone:
                self.unplanned.pop(shard.id, None)
        return survey

    def _go_back(self, catalog: Catalog, shards: Mapping[str, Shard]) -> None:
        """The ledger may have refused the last survey, lost its last writes, or moved shards to the finished ones."""
        self._sweep, self._last_key, lane = self._sweep_before, self._last_key_before, self._reading.lane
        moved, self.unplanned = [version for id, version in self.unplanned.items() if id not in shards], {}
        if self._sweep:  # Otherwise a new sweep begins, and will list them.
            known = (each for each in shards.values() if each.mark and unread_bytes(each, each.cursors.get(lane, 0)))
            moved += [version_of(shard.mark) for shard in known if shard.id not in self._sweep.unseen]
        catalog.take_in(moved)

    def _is_being_read(self, version: Version, shards: Mapping[str, Shard]) -> bool:
        name = shard_name(self._bucket, version.key)
        return any(shard.name == name and OPEN_END in shard.cursors.values() for shard in shards.values())

    def _look_up_doubted(self, catalog: Catalog) -> list[str]:
        problems = []
        for id, key in list(self.doubted.items()):
            current = self._listing.find(key)
            catalog.take_in([current] if current else [])
            if current and shard_id(self._bucket, current) == id:
                name = shard_name(self._bucket, key)
                problems.append(f"{name}: it is listed, but the store does not give that version of it")
            elif key not in catalog.postponed:
                catalog.mark_gone([id])
        self.doubted.clear()
        return problems

    def _has_room(self) -> bool:
        return len(self.unplanned) < _MOST_UNREAD and len(self.ledger.in_flight()) < _MOST_IN_FLIGHT

    def _go_on_with_sweep(self, catalog: Catalog, shards: Mapping[str, Shard]) -> bool:
        """Return whether the sweep has ended."""
        self._sweep_before, deadline, changes = self._sweep, time.monotonic() + LISTING_SECONDS, 0
        sweep = self._sweep or _Sweep(frozenset(id for id, shard in shards.items() if shard.mark and not shard.gone))
        while True:
            page, is_first_page = self._listing.page(sweep.token), not sweep.token
            if self._starts_at_end and not self.ledger.has_begun and is_first_page and page.token:
                catalog.skips_before = page.server_time
                catalog.store(Shard(_START_SHARD, shard_name(self._bucket, self._listing.prefix), page.server_time))
            found = self._take_in(catalog, page)
            is_in_order = sweep.is_in_order and page.is_in_order_after(sweep.last_key)
            last_key, prefix = page.keys[-1] if page.keys else sweep.last_key, self._listing.prefix
            if is_in_order:
                through = last_key if page.token else prefix + _AFTER_ALL_KEYS
                catalog.drop_vanished(sweep.last_key or prefix, through, set(page.keys))
            sweep = replace(
                sweep, unseen=sweep.unseen - found.keys(), token=page.token, last_key=last_key, is_in_order=is_in_order
            )
            changes += sum(found.values())
            self._is_hurried = bool(page.token) and (
                any(found.values()) or not (self._has_swept and self._reading.follow)
            )
            if not page.token:
                waited_for = {shard_name(self._bucket, key) for key in (*self._postponed, *catalog.postponed)}
                catalog.mark_gone(id for id in sweep.unseen if id in shards and shards[id].name not in waited_for)
                # If one page holds everything, each poll is a whole sweep, and needs no other request.
                self._last_key = max(last_key, self._last_key) if is_in_order and not is_first_page else ""
                self._sweep, self._has_swept = None, True
                return True
            self._sweep = sweep
            is_full = changes >= _MOST_CHANGES or len(self.unplanned) + len(catalog.unread) >= _MOST_UNREAD
            if is_full or time.monotonic() > deadline or not self._is_hurried:
                return False

    def _poll_places(self, catalog: Catalog) -> bool:
        """Return whether more new objects follow those that were found."""
        if not self._last_key:
            return False
        has_more, places = False, [key for key in self._places if key != self._last_key][:_PLACES_PER_POLL]
        for key in (self._last_key, *places):
            page = self._listing.page_after(key)
            if key == self._last_key and page.keys:
                self._last_key = page.keys[-1]
            found = self._take_in(catalog, page)
            # If an object has appeared right after the key, the end of the new run takes the key's place.
            if key in self._places:
                del self._places[key]
                if not next(iter(found.values()), False):
                    self._places[key] = None
            has_more |= bool(page.token) and next(reversed(found.values()), False)
        return has_more

    def _take_in(self, catalog: Catalog, page: ListingPage) -> dict[str, bool]:
        found = catalog.take_in(page.objects)
        is_new = [*found.values(), False] if self._has_swept else []
        for version, new, next_is_new in zip(page.objects, is_new, is_new[1:], strict=False):
            if new and not next_is_new:
                self._places = {version.key: None, **self._places}
        while len(self._places) > _PLACES:
            self._places.popitem()
        return found
