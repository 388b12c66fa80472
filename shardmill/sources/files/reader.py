"""The producer's side of the `files` source: cuts pieces from the files in which the shards have been found."""

import os
import time
from collections.abc import Mapping
from math import inf

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, OPEN_END, Blocks, Layout, Piece, PieceResult, Shard
from shardmill.formats.cutting import Read, after_nuls, chunks, chunks_to_end, in_memory
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import (
    LARGEST_DELEGATED_BYTES,
    Extent,
    keep_if_oversize,
    layout_of,
    next_extent,
    up_to,
)
from shardmill.sources.files.archives import ArchiveReference
from shardmill.sources.files.content import Content, Stamp
from shardmill.sources.files.continuations import is_undecided
from shardmill.sources.files.endings import Endings, first_line
from shardmill.sources.files.identity.marks import FileMark
from shardmill.sources.files.last_line import SETTLE_SECONDS
from shardmill.sources.files.listing import Listing, printable
from shardmill.sources.files.open_files import OpenFiles
from shardmill.sources.files.pieces import FileReference, edges_checksum, row_groups_checksum
from shardmill.sources.files.skipping import skip_records
from shardmill.sources.files.tracked_files import TrackedFile, TrackedFiles
from shardmill.sources.parquet.row_groups import RowGroupCutter, stored_rows
from shardmill.sources.protocol import Cut, Damaged, LedgerAccess, Reading, Survey

_RETRY_SECONDS = 0.5


class _Wait(msgspec.Struct):
    """A shard whose unread bytes are no whole record yet."""

    name: str
    cursor: int
    tracked: TrackedFile
    retry_at: float


class FileReader:
    def __init__(self, source: ByteSource, listing: Listing, reading: Reading) -> None:
        self._source, self._reading = source, reading
        self._is_live = reading.lane == LIVE
        self._files = OpenFiles(source.transcode_from)
        self._tracked = TrackedFiles(listing, self._files, reading, source)
        self._listing = listing
        self._waits: dict[str, _Wait] = {}
        self._refused: set[str] = set()
        self._last_cut: tuple[Content, int] | None = None
        self._row_groups = RowGroupCutter() if source.format == "parquet" else None
        self._endings = Endings(source, self._tracked, reading)
        self._continuations = self._endings.continuations

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        self._endings.shards, survey = shards, self._tracked.survey(shards, thorough=thorough)
        changed = {shard.id: shard for shard in survey.changed}
        for id in survey.grown if self._is_live and self._source.start == "end" else ():
            shard = changed.get(id) or shards[id]
            if (to_skip := FileMark.decode(shard.mark).to_skip) and id in shards:
                shard, end = self._skip(shard, to_skip)
                changed[id] = replace(shard, begins=end, cursors={**shard.cursors, LIVE: end})
        while self._refused:
            if (id := self._refused.pop()) in shards:
                shard = changed.get(id) or shards[id]
                changed[id] = replace(shard, mark=self._as_refused(id, FileMark.decode(shard.mark)).encode())
        decided = self._continuations.decide(shards, changed, survey.grown) if self._continuations else []
        survey.changed = list(changed.values())
        now = time.monotonic()
        for id, wait in list(self._waits.items()):
            if now >= wait.retry_at or self._tracked.by_id.get(id) is not wait.tracked or id in decided:
                del self._waits[id]
                survey.grown += [id] * (id in self._tracked.by_id)
        return survey

    def unread(self, shard: Shard, cursor: int) -> int:
        tracked, wait = self._tracked.by_id.get(shard.id), self._waits.get(shard.id)
        if not tracked or tracked.is_set_aside or (wait and wait.cursor == cursor):
            return 0
        return max(0 if tracked.exact else 1, tracked.length - cursor)

    def partial_outage(self) -> str:
        folders = self._listing.selection.vanished_folders() if self._reading.follow else []
        return f"Missing store: the folder {printable(folders[0])} has vanished" if folders else ""

    def unfinished(self) -> dict[str, int]:
        return {wait.name: max(1, wait.tracked.length - wait.cursor) for wait in self._waits.values()}

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        content, cpu_before = self._tracked.content_of(shard.id), time.thread_time()
        if content is None:
            return None
        self._release_previous_stream(content, start)
        tracked, mark, stamp = self._tracked.by_id[shard.id], FileMark.decode(shard.mark), content.stamp()
        if mark.length is not None and start >= mark.length and self._take_length(shard, mark):
            return None  # Another lane's producer has applied the result of this lane's delegated piece.
        read = up_to(content.read, stop if content.streamed else min(stamp.size, stop or stamp.size))
        is_joined = bool(mark.rest) and start < mark.joined_at <= (stop or OPEN_END)
        if self._continuations and is_joined:
            if not (with_rest := self._continuations.with_rest(mark, read)):
                return None
            read, stop = with_rest, OPEN_END
        try:
            extent, wait = self._next_extent(shard, mark, content, read, start, wanted, stop)
        except Damaged:
            if self._tracked.is_intact(shard.id, mark, content, 0):
                raise
            return None
        if extent is None:
            if self._tracked.is_intact(shard.id, mark, content, tracked.length):
                self._found_nothing(shard, content, start, wait, time.thread_time() - cpu_before)
            return None

        first, end, layout, shard_layout = extent
        oversize = "" if self._row_groups else keep_if_oversize(read, shard, first, end, self._reading.state_folder)
        if is_joined and end >= mark.joined_at:
            end, rest = mark.joined_at, b"".join(chunks_to_end(read, mark.joined_at))
        else:
            rest = (
                self._endings.rest_of_line(shard) if mark.line_goes_on_in and not content.read(end, 1) else b""
            ) or b""
        piece = Piece(shard.id, shard.name, first, end, 0, layout, oversize=oversize, modified=stamp.modified_ns / 1e9)
        data, path = None, os.fsencode(tracked.entry.path)
        if self._row_groups:  # Rows would take far more room in Redis, so they go there only if a worker asks.
            reference = FileReference(path, row_groups_checksum(content.read, stamp.size, piece))
            piece = replace(piece, reference=msgspec.msgpack.encode(reference))
        elif by_reference and not (oversize or content.streamed or tracked.entry.is_deleted or rest):
            reference = FileReference(path, edges_checksum(read, first, end))
            piece = replace(piece, reference=msgspec.msgpack.encode(reference))
        elif not oversize:
            data = read(first, end - first) + rest
        advanced = self._advance(shard, mark, content, stamp, first, end)
        # This comes after reading, so that a file which was truncated meanwhile fails it even if it has grown again.
        return (
            Cut(replace(advanced, layout=shard_layout), piece, data)
            if self._tracked.is_intact(shard.id, mark, content, end)
            else None
        )

    def delegate(self, shard: Shard, start: int, stop: int | None, largest: int) -> Cut | None:
        tracked, mark = self._tracked.by_id.get(shard.id), FileMark.decode(shard.mark)
        # Only by reading JSON can the ends of its records be found, so a worker does that for a plain file too.
        is_json = self._source.format == "json"
        if not (tracked and (mark.streamed or is_json)) or tracked.entry.is_deleted or self._row_groups:
            return None
        if mark.truncated_from or mark.line_goes_on_in or mark.rest or start < (mark.lent or 0):
            return None
        if self._endings.wait_for_next_generation(shard, mark) is not None:
            return None
        stamp, estimate = tracked.entry.stamp, max(1, min(tracked.length, stop or tracked.length) - start)
        if stamp.size > LARGEST_DELEGATED_BYTES or estimate > largest:
            return None
        if not (content := self._tracked.content_of(shard.id)) or not (content.compressed or is_json):
            return None
        edges = edges_checksum(content.read_stored, 0, stamp.size)
        # This comes after reading, so that the checksum is that of the file in which the shard was found.
        if content.stamp()[:4] != stamp[:4]:
            return None
        reference = ArchiveReference(os.fsencode(tracked.entry.path), stamp, edges, mark.fingerprint).encode()
        piece = Piece(shard.id, shard.name, start, stop or OPEN_END, 0, shard.layout or Layout(), reference)
        piece = replace(piece, modified=stamp.modified_ns / 1e9, estimate=estimate)
        return Cut(replace(shard, size=max(shard.size, tracked.length)), piece, None)

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        if not result.mark:
            return shard
        mark, found = FileMark.decode(shard.mark), ArchiveReference.decode(result.mark)
        if found.fingerprint.reach > mark.fingerprint.reach:
            mark = replace(mark, fingerprint=found.fingerprint, is_refused=False)
        if not (mark.streamed and mark.stamp[:4] == found.stamp[:4]):  # The shard is in another file by now.
            return replace(shard, mark=mark.encode())
        if result.ending == "complete":
            mark = replace(mark, length=result.end)
        shard = replace(shard, size=result.shard_size if mark.length is None else mark.length, mark=mark.encode())
        self._take_length(shard, mark)
        return shard

    def use_ledger(self, ledger: LedgerAccess) -> None:
        self._tracked.ledger = ledger

    def set_aside(self, shard: Shard) -> None:
        tracked = self._tracked.by_id[shard.id]
        tracked.is_set_aside = True
        self._files.close(tracked.entry.stamp.file)
        self._refused.add(shard.id)

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        return self._skip(shard, self._tracked.by_id[shard.id].entry.stamp.size)

    def fetch(self, shard: Shard, piece: Piece) -> bytes | Blocks | None:
        content = self._tracked.content_of(shard.id)
        if content is None:
            return None
        if piece.estimate:
            # The planner passes the mark of the piece's result as its reference, so the fingerprint reaches its end.
            is_intact = ArchiveReference.decode(piece.reference).fingerprint.is_in(content.read)
            return Blocks.of(chunks(content.read, piece.start, piece.end)) if is_intact else None
        planned = msgspec.msgpack.decode(piece.reference, type=FileReference)
        if self._row_groups:
            size = content.stamp().size
            is_intact = row_groups_checksum(content.read_stored, size, piece) == planned.edges
            return stored_rows(content.read_stored, size, piece) if is_intact else None
        data = content.read(piece.start, piece.size)
        if len(data) == piece.size and edges_checksum(in_memory(data), 0, piece.size) == planned.edges:
            return data
        # The copy that copytruncate makes lacks the lines that came just before the truncation. Only those are lost.
        if piece.start < shard.size < piece.end and FileMark.decode(shard.mark).fingerprint.is_in(content.read):
            kept = data.rfind(b"\n", 0, shard.size - piece.start) + 1
            return Blocks.of(chunks(in_memory(data), 0, kept), piece.size - kept)
        return None

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return not self._reading.follow and self._tracked.is_up_to_date and not self._refused

    def close(self) -> None:
        self._files.keep_only(set())

    def _next_extent(
        self, shard: Shard, mark: FileMark, content: Content, read: Read, start: int, wanted: int, stop: int | None
    ) -> tuple[Extent | None, float]:
        """The next piece's bounds, and for how many more seconds the file's last record has to wait."""
        tracked, layout, first = self._tracked.by_id[shard.id], shard.layout, start
        undecided = self._continuations.wait_for_decision(shard) if self._continuations else None
        if undecided is not None and is_undecided(shard) and stop is None:
            return None, undecided
        if mark.truncated_from and not start:
            layout = layout or self._inherited_layout(mark, read)
            first = len(first_line(read, finished=False)) + after_nuls(read, 0) if mark.splits_line else 0
        first = max(first, mark.lent or 0)

        def attempt(*, finished: bool) -> Extent | None:
            if self._row_groups:
                stamp, limit = content.stamp(), min(start + wanted, stop or OPEN_END)
                return self._row_groups.next_extent(
                    stamp, content.read_stored, stamp.size, start, limit, finished=finished
                )
            idle = 0 if mark.line_goes_on_in or content.damage or undecided is not None else tracked.idle
            if mark.splits_line and not start and not first_line(read, finished=False):
                end = finished and after_nuls(read, 0) + len(first_line(read, finished=True))
                return Extent(end, end, layout or Layout(), layout) if end else None
            extent = next_extent(self._source, layout, read, first, wanted, finished=finished, idle=idle, stop=stop)
            return extent or (Extent(first, first, layout or Layout(), layout) if first > start else None)

        # A `stop` is where another lane's piece ended, and so lies between records.
        extent = attempt(finished=stop is not None)
        if stop is not None or (extent and (read(extent.start + wanted, 1) or not read(extent.end, 1))):
            return extent, 0
        wait = self._endings.wait_for_last_record(shard, mark, content)
        return (attempt(finished=True) if wait <= 0 else extent), wait

    def _as_refused(self, id: str, mark: FileMark) -> FileMark:
        """A document is then known only by what has been read of it, so that the job goes on after a repair."""
        reach = mark.fingerprint.reach
        if reach and self._source.has_documents and (content := self._tracked.content_of(id)):
            mark = replace(mark, fingerprint=mark.fingerprint.shortened(up_to(content.read, reach), reach))
            self._files.close(content.stamp().file)
        return replace(mark, is_refused=True)

    def _inherited_layout(self, mark: FileMark, read: Read) -> Layout | None:
        """After copytruncate a program goes on with its rows, and writes no header again."""
        earlier = self._endings.shards.get(mark.truncated_from)
        if not (earlier and earlier.layout) or earlier.gone:  # Without a copy, the file was rewritten and not rotated.
            return None
        layout = earlier.layout
        if layout.delimiter and not mark.splits_line:
            own = layout_of(None, self._source, read, finished=True)
            if own is None or own.columns == layout.columns or len(own.columns) != len(layout.columns):
                return None
        elif not (layout.delimiter or layout.sections):
            return None
        return replace(layout, body=0, sections=tuple((0, columns) for _, columns in layout.sections[-1:]), searched=0)

    def _found_nothing(self, shard: Shard, content: Content, start: int, wait: float, cpu_seconds: float) -> None:
        tracked = self._tracked.by_id[shard.id]
        if content.damage and not (self._reading.follow and content.is_being_written()):
            raise Damaged(content.damage)
        if not content.damage and not content.read(start, 1):
            tracked.length, tracked.exact = start, True
        elif self._reading.follow:
            # However long the unfinished records are, looking at them again takes about 1% of a core.
            pause = min(60, max(_RETRY_SECONDS, 100 * cpu_seconds * (len(self._waits) + 1)))
            self._waits[shard.id] = _Wait(shard.name, start, tracked, time.monotonic() + pause)
        elif wait > SETTLE_SECONDS:
            self._waits[shard.id] = _Wait(shard.name, start, tracked, inf)

    def _skip(self, shard: Shard, size: int) -> tuple[Shard, int]:
        """Pass over the whole records that the file had when it was `size` bytes long."""
        mark, content = FileMark.decode(shard.mark), self._tracked.content_of(shard.id)
        if content is None:
            return replace(shard, mark=replace(mark, to_skip=size).encode()), 0
        stamp = content.stamp()
        # If the file is shorter now, it has been truncated and all of its content is new.
        start, end = skip_records(self._source, content, size) if stamp.size >= size else (0, 0)
        return self._advance(shard, replace(mark, to_skip=0), content, stamp, start, end), end

    def _advance(self, shard: Shard, mark: FileMark, content: Content, stamp: Stamp, start: int, end: int) -> Shard:
        fingerprint = mark.fingerprint.extended(content.read, start, end, stamp.size - end)
        mark = replace(mark, stamp=stamp, fingerprint=fingerprint, is_refused=False)
        if not content.streamed:
            return replace(shard, size=max(end, stamp.size), mark=mark.encode())
        tracked, at_end = self._tracked.by_id[shard.id], not content.read(end, 1) and not content.damage
        tracked.length, tracked.exact = (end if at_end else max(end + 1, content.estimate_length())), at_end
        self._last_cut = content, end
        if at_end and not tracked.entry.is_deleted:
            self._files.close(stamp.file)
        mark = replace(mark, streamed=True, length=end if at_end else None)
        return replace(shard, size=tracked.length, mark=mark.encode())

    def _take_length(self, shard: Shard, mark: FileMark) -> bool:
        """Use the length that a worker has found for an archive. Return False if the file has changed since."""
        tracked = self._tracked.by_id.get(shard.id)
        if not tracked or tracked.entry.stamp[:4] != mark.stamp[:4]:
            return False
        tracked.length, tracked.exact = (shard.size, False) if mark.length is None else (mark.length, True)
        if tracked.exact and not tracked.entry.is_deleted:
            self._files.close(tracked.entry.stamp.file)
        return True

    def _release_previous_stream(self, content: Content, start: int) -> None:
        """Free the decompressed bytes of the previous piece. They were kept in case the ledger refused that piece."""
        if self._last_cut:
            previous, end = self._last_cut
            previous.release(start if previous is content else end)
        self._last_cut = None
