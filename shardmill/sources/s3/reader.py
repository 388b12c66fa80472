"""The producer's side of the `s3` source: delegates small objects and archives, and cuts the others into pieces."""

import time
from collections import OrderedDict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import msgspec
from msgspec.structs import replace

from shardmill.batch import BATCH_BYTES, OPEN_END, Blocks, Layout, Piece, PieceResult, Shard
from shardmill.clients.s3 import Bucket
from shardmill.errors import Unavailable
from shardmill.formats.cutting import chunks
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import (
    LARGEST_DELEGATED_BYTES,
    USUAL_COMPRESSION,
    Extent,
    keep_if_oversize,
    layout_of,
    next_extent_of_finished,
    up_to,
)
from shardmill.sources.parquet.row_groups import RowGroupCutter, stored_rows
from shardmill.sources.protocol import Cut, Damaged, LedgerAccess, Reading, Survey
from shardmill.sources.s3.catalog import Catalog
from shardmill.sources.s3.content import SMALL_BYTES, ObjectContent, Vanished, Version, read_range
from shardmill.sources.s3.delegated import ObjectReference, decode_reference
from shardmill.sources.s3.discovery import Discovery
from shardmill.sources.s3.records import EVERYTHING, unread_bytes, version_of

_SET_ASIDE_SECONDS = 600
_OPEN_OBJECTS = 8
_OPENED_AHEAD = 8
_ARCHIVE_SUFFIXES = (".gz", ".zst", ".xz", ".bz2")
_NO_LAYOUT = Layout()
_REQUEST_BYTES = 32 << 10
"""A request costs a worker at least as much time as this many bytes, so a smaller object fills as much of a batch."""


class ObjectReader:
    def __init__(self, source: ByteSource, bucket: Bucket, discovery: Discovery, reading: Reading) -> None:
        self._source, self._bucket, self._discovery, self._reading = source, bucket, discovery, reading
        self._open: OrderedDict[str, ObjectContent] = OrderedDict()
        self._opening: dict[str, Future[ObjectContent]] = {}
        self._openers = ThreadPoolExecutor(_OPENED_AHEAD)
        self._set_aside: dict[str, float] = {}
        """The shards that could not be read, each with the time until which it is left alone."""
        self._has_delegated = False
        """Whether an object has been delegated since the last one was opened. The next ones then probably will be."""
        self._row_groups = RowGroupCutter() if source.format == "parquet" else None

    def use_ledger(self, ledger: LedgerAccess) -> None:
        self._discovery.ledger = ledger

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        while self._reading.follow and self._set_aside:
            if self._set_aside[oldest := next(iter(self._set_aside))] > time.monotonic():
                break
            del self._set_aside[oldest]
        catalog = Catalog(self._source, self._bucket, self._reading, self._discovery.ledger, shards)
        return self._discovery.survey(catalog, shards, self._set_aside, thorough=thorough)

    def unread(self, shard: Shard, cursor: int) -> int:
        unread = 0 if shard.id in self._set_aside else unread_bytes(shard, cursor)
        if not unread:
            self._discovery.unplanned.pop(shard.id, None)
        return unread if cursor or not unread else self._expected_length(shard)

    def delegate(self, shard: Shard, start: int, stop: int | None, largest: int) -> Cut | None:
        version, length = version_of(shard.mark), self._expected_length(shard)
        if version.size > LARGEST_DELEGATED_BYTES or self._row_groups:
            return None
        if version.size > BATCH_BYTES and not version.key.endswith(_ARCHIVE_SUFFIXES):
            # Workers share a large object by ranges, unless it has to be read to find them: an archive, or JSON.
            if not ((is_archive := self._is_archive(shard)) or self._source.format == "json"):
                return None
            length *= USUAL_COMPRESSION if is_archive and shard.layout is None else 1
        if (estimate := max(1, min(length, stop or length) - start)) > largest:
            return None
        self._open.pop(shard.id, None)
        self._discovery.unplanned.pop(shard.id, None)
        self._has_delegated = True
        reference = msgspec.msgpack.encode(ObjectReference(version, self._reading.target_marker))
        place = shard.id, shard.name, start, stop or OPEN_END, 0, shard.layout or _NO_LAYOUT, reference
        return Cut(shard, Piece(*place, modified=version.stored_at, estimate=max(estimate, _REQUEST_BYTES)), None)

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        if not result.mark:
            return shard
        known, found = version_of(shard.mark), decode_reference(result.mark).version
        length = result.end if result.ending == "complete" else known.length
        mark = msgspec.msgpack.encode(replace(found, length=length, successor=known.successor))
        return replace(shard, size=result.shard_size if length is None else length, mark=mark)

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        try:
            return self._cut(shard, self._content_of(shard), start, wanted, stop, by_reference)
        except Vanished:
            self.set_aside(shard)
            self._discovery.doubted[shard.id] = version_of(shard.mark).key
            return None
        except Unavailable:
            self._open.pop(shard.id, None)  # A decompressor cannot go on after an error.
            for opening in self._opening.values():
                opening.cancel()
            self._opening.clear()
            raise

    def set_aside(self, shard: Shard) -> None:
        self._open.pop(shard.id, None)
        self._discovery.unplanned.pop(shard.id, None)
        self._set_aside[shard.id] = time.monotonic() + _SET_ASIDE_SECONDS

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        self._discovery.unplanned.pop(shard.id, None)
        return shard, EVERYTHING

    def fetch(self, shard: Shard, piece: Piece) -> bytes | Blocks | None:
        planned = decode_reference(piece.reference).version if piece.estimate else version_of(piece.reference)
        successor = version_of(shard.mark).successor
        for version in [planned, *[replace(planned, etag=successor, id="")] * bool(successor)]:
            try:
                with suppress(Vanished):
                    if self._row_groups:
                        return stored_rows(self._open_object(version).read_stored, version.size, piece)
                    if piece.estimate:
                        return Blocks.of(chunks(self._open_object(version).read, piece.start, piece.end))
                    return read_range(self._bucket, version, piece.start, piece.end)[0]
            except Damaged as error:
                raise Unavailable(f"Unavailable: {piece.name}: {error}") from None
        self._discovery.doubted[shard.id] = planned.key  # It may have been uploaded again with the same bytes.
        return None

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return self._discovery.has_ended

    def close(self) -> None:
        self._openers.shutdown(cancel_futures=True)

    def _is_archive(self, shard: Shard) -> bool:
        try:
            return self._content_of(shard).compressed
        except Vanished:  # `cut` will find that too, and deal with it.
            return False

    def _expected_length(self, shard: Shard) -> int:
        """Until an object has been opened, only its name suggests whether it is compressed."""
        is_unopened_archive = shard.layout is None and shard.name.endswith(_ARCHIVE_SUFFIXES)
        return shard.size * (USUAL_COMPRESSION if is_unopened_archive else 1)

    def _cut(
        self, shard: Shard, content: ObjectContent, start: int, wanted: int, stop: int | None, by_reference: bool
    ) -> Cut:
        content.release(start)
        is_own_output = content.was_written_by(self._reading.target_marker)
        read = up_to(content.read, stop)
        nothing = Extent(start, start, Layout(), shard.layout)
        extent = None if is_own_output else self._next_extent(shard, content, start, wanted, stop)
        first, end, layout, shard_layout = extent or nothing
        if content.damage and end <= start:
            raise Damaged(content.damage)

        piece, data = Piece(shard.id, shard.name, first, end, 0, layout, modified=content.version.stored_at), None
        version, content.cut_to = content.version, end
        if self._row_groups:  # Rows would take far more room in Redis, so they go there only if a worker asks.
            piece = replace(piece, reference=msgspec.msgpack.encode(version))
        elif oversize := keep_if_oversize(read, shard, first, end, self._reading.state_folder):
            piece = replace(piece, oversize=oversize)
        elif by_reference and not content.streamed and version.size > SMALL_BYTES:
            piece = replace(piece, reference=msgspec.msgpack.encode(version))
        else:
            data = read(first, end - first)

        has_more = (content.read(end, 1) or content.damage) if content.streamed else end < version.size
        if end <= start or not has_more:
            size, version = end, replace(version, length=end)
            del self._open[shard.id]
        elif (known := version_of(shard.mark).length) is not None:
            size, version = known, replace(version, length=known)
        else:
            size = max(end + 1, content.estimate_length()) if content.streamed else version.size
        return Cut(replace(shard, size=size, layout=shard_layout, mark=msgspec.msgpack.encode(version)), piece, data)

    def _next_extent(
        self, shard: Shard, content: ObjectContent, start: int, wanted: int, stop: int | None
    ) -> Extent | None:
        source, size = self._source, content.version.size
        if self._row_groups:
            limit = min(start + wanted, stop or size)
            return self._row_groups.next_extent(shard.id, content.read_stored, size, start, limit, finished=True)
        layout = layout_of(shard.layout, source, up_to(content.read, stop), finished=True)
        if (
            layout
            and not (content.streamed or stop or layout.sections or source.has_documents)
            and size <= start + wanted
        ):
            return Extent(max(start, layout.body), size, layout, layout)  # Its end is known without a request.
        return next_extent_of_finished(source, layout, content, start, wanted, stop)

    def _content_of(self, shard: Shard) -> ObjectContent:
        if self._open and (last := next(reversed(self._open))) != shard.id:
            self._open[last].rest()
        if shard.id not in self._open:
            opening = self._opening.pop(shard.id, None)
            if not self._has_delegated:
                self._open_ahead(shard.id, is_in_step=opening is not None)
            self._has_delegated = False
            self._open[shard.id] = opening.result() if opening else self._open_object(version_of(shard.mark))
        self._open.move_to_end(shard.id)
        if len(self._open) > _OPEN_OBJECTS:
            self._open.popitem(last=False)
        return self._open[shard.id]

    def _open_ahead(self, current: str, *, is_in_step: bool) -> None:
        """Opening an object costs a round trip and little else, so several are opened at once."""
        if not is_in_step and len(self._opening) == _OPENED_AHEAD:
            self._opening.pop(next(iter(self._opening))).cancel()
        unplanned, opened = self._discovery.unplanned, {current, *self._open, *self._opening}
        for id in list(islice((id for id in unplanned if id not in opened), _OPENED_AHEAD - len(self._opening))):
            self._opening[id] = self._openers.submit(self._open_object, unplanned[id])

    def _open_object(self, version: Version) -> ObjectContent:
        return ObjectContent(self._bucket, version, self._source.transcode_from)
