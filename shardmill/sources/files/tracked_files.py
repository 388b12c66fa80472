"""Keeps track of which file each shard is in and how long it is, with as few full comparisons as possible."""

import time
from collections.abc import Iterable, Mapping
from heapq import nlargest
from math import inf

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Shard
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import USUAL_COMPRESSION
from shardmill.sources.files.content import Content, Stamp
from shardmill.sources.files.identity.admission import Policy
from shardmill.sources.files.identity.comparison import Comparison, Findings
from shardmill.sources.files.identity.marks import FileMark
from shardmill.sources.files.identity.tracker import Memory, Tracker
from shardmill.sources.files.listing import FileEntry, Listing
from shardmill.sources.files.open_files import OpenFiles
from shardmill.sources.protocol import LedgerAccess, Reading, Survey

_OPENED_AHEAD = 64
"""While following, so many of the files that changed last are opened at once, in case they are deleted."""
_LINGER_SECONDS = 5
"""How long a deleted file is kept open after its last change, where the system will not say if it has a writer."""
_PAUSE_FACTOR = 5
"""However many files change, looking at them takes at most a fifth of the producer's time."""
_TRIES = 5


class TrackedFile(msgspec.Struct):
    """What is known about the file that holds a shard."""

    entry: FileEntry
    length: int
    """The length of the content. For an archive that has not been read to its end, it is an estimate."""
    exact: bool
    changed_at: float
    """When the file last changed, on the monotonic clock."""
    is_set_aside: bool = False

    @property
    def idle(self) -> float:
        return time.monotonic() - self.changed_at


class TrackedFiles:
    def __init__(self, listing: Listing, files: OpenFiles, reading: Reading, source: ByteSource) -> None:
        self._listing, self._files, self._reading, self._source = listing, files, reading, source
        self.by_id: dict[str, TrackedFile] = {}
        self.ledger = LedgerAccess()
        self._by_path: dict[str, str] = {}
        self._deleted: set[str] = set()
        self._verified: dict[str, FileEntry] = {}
        self._passed_over: set[Stamp] = set()
        self._suspects: set[str] = set()
        self._began = time.time()
        self._look_at = self._compare_at = 0.0

    @property
    def is_up_to_date(self) -> bool:
        return self._compare_at > 0

    def content_of(self, id: str) -> Content | None:
        tracked = self.by_id.get(id)
        content = tracked and self._files.get(tracked.entry)
        if tracked and not content:
            self.doubt(id)
        return content or None

    def is_intact(self, id: str, mark: FileMark, content: Content, length: int) -> bool:
        if content.streamed or (content.stamp().size >= length and mark.fingerprint.is_in(content.read)):
            return True
        self.doubt(id)
        return False

    def id_at(self, path: str) -> str | None:
        return self._by_path.get(path)

    def doubt(self, id: str) -> None:
        """Note that the shard's file has changed unexpectedly, so that the next survey makes a full comparison."""
        self._verified.pop(id, None)
        self._suspects.add(self.by_id[id].entry.path)
        self._look_at = self._compare_at = 0

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        now, cpu_before = time.monotonic(), time.thread_time()
        if thorough:
            self._listing.read_all()
            return self._compare(dict(shards), is_whole=True)
        if now < self._look_at or (self.is_up_to_date and not self._reading.follow):
            return Survey()
        changed, self._suspects = self._listing.refresh(self._suspects), set()
        grown = [id for path in changed if (id := self._by_path.get(path)) and self._has_only_grown(shards[id])]
        needs_comparison = len(grown) < len(changed) or now >= self._compare_at
        grown += [id for id in self._deleted if self._note_deleted_file(shards[id])]
        survey = self._compare(dict(shards), is_whole=False) if needs_comparison or not self.is_up_to_date else Survey()
        survey.grown = [*(id for id in grown if id in self.by_id), *survey.grown]
        self._look_at = now + max(0.05, _PAUSE_FACTOR * (time.thread_time() - cpu_before)) * self._reading.follow
        return survey

    def _has_only_grown(self, shard: Shard) -> bool:
        """If the shard's file has simply been appended to, note its new length. That needs no full comparison."""
        tracked, mark = self.by_id[shard.id], FileMark.decode(shard.mark)
        entry = self._listing.entries.get(tracked.entry.path)
        if entry is None or mark.streamed or mark.fingerprint.is_empty or entry.stamp.file != tracked.entry.stamp.file:
            return False
        content = self._files.get(entry) if entry.stamp.size > tracked.entry.stamp.size else None
        if content and mark.fingerprint.end_is_in(content.read):
            self.by_id[shard.id] = TrackedFile(entry, entry.stamp.size, True, time.monotonic())
            return True
        return False

    def _note_deleted_file(self, shard: Shard) -> bool:
        """Check a deleted file that is still open, and return whether it has grown.

        Once it has been read and nobody writes to it, this asks for a comparison, which closes it.
        """
        before = self.by_id[shard.id]
        if (entry := self._open_file(shard)) is None:
            self._compare_at = 0
        elif entry.stamp.size != before.entry.stamp.size:
            self._track(shard, entry)
        return self.by_id[shard.id] is not before

    def _open_file(self, shard: Shard) -> FileEntry | None:
        """The shard's file as the producer has it open, unless nobody writes to it and no batch needs it."""
        tracked = self.by_id.get(shard.id)
        if not tracked or not (content := self._files.peek(tracked.entry.stamp.file)):
            return None
        stamp, cursor = content.stamp(), shard.cursors.get(self._reading.lane, 0)
        has_unread = (not tracked.exact or tracked.length > cursor) if content.streamed else stamp.size > cursor
        if (not has_unread or tracked.is_set_aside) and shard.id not in self.ledger.in_flight():
            has_writer = content.has_writer() if self._reading.follow else False
            if not (tracked.idle < _LINGER_SECONDS if has_writer is None else has_writer):
                return None
        return tracked.entry._replace(stamp=stamp, is_deleted=True)

    def _compare(self, shards: Mapping[str, Shard], *, is_whole: bool) -> Survey:
        may_be_first = self._reading.lane == LIVE and not any(LIVE in shard.cursors for shard in shards.values())
        since = min(self._reading.first_run or self._began, min((each.found for each in shards.values()), default=inf))
        will_skip, has_lines = may_be_first and self._source.start == "end", not self._source.has_documents
        policy = Policy(self._reading.follow, will_skip, since, has_lines)
        memory = Memory(
            self._verified,
            lambda id: self._seen_length(shards[id]),
            lambda id: self._open_file(shards[id]),
            self._passed_over,
        )
        for attempt in range(_TRIES):
            findings = Tracker(Comparison(shards, self._listing, self._files), memory, policy).compare()
            # A listing is no snapshot, and may miss a file that is being renamed. So a shard is missing only if it is
            # so twice, and a comparison counts only if no file moved while it was read.
            missing = {tracked.entry.path for id in findings.missing if (tracked := self.by_id.get(id))}
            if not (findings.moving or (missing and not attempt)):
                return self._take_in(findings, shards, is_whole)
            self._listing.refresh(findings.moving | missing)
        self._compare_at = 0
        return Survey()

    def _take_in(self, findings: Findings, shards: Mapping[str, Shard], is_whole: bool) -> Survey:
        changed, survey = findings.changed, Survey(problems=findings.problems, warnings=findings.warnings)
        for id, length in findings.shortened.items():
            self._count_loss(shards[id], length, survey)
            changed[id] = replace(changed.get(id) or shards[id], size=length)
        # Only the live job marks shards as gone. If a backfill did, the live job would never report their unread bytes.
        for id in findings.missing if self._reading.lane == LIVE else ():
            if id not in findings.accounted_for:
                self._count_loss(shards[id], 0, survey)
            changed[id] = replace(changed.get(id) or shards[id], gone=time.time())
        moved = [id for id, entry in findings.located.items() if id in changed or self._verified.get(id) is not entry]
        for id in moved:
            self._track(changed.get(id) or shards[id], findings.located[id])
            if not findings.located[id].is_deleted:
                self._listing.include(findings.located[id])
        for id in self.by_id.keys() - findings.located.keys():
            del self.by_id[id]
        self._remember(findings, moved)
        survey.changed = list(changed.values())
        survey.grown = sorted(self.by_id if is_whole else moved, key=lambda id: (changed.get(id) or shards[id]).found)
        return survey

    def _remember(self, findings: Findings, moved: Iterable[str]) -> None:
        located = findings.located
        self._deleted = {id for id, entry in located.items() if entry.is_deleted}
        self._verified = {id: entry for id, entry in located.items() if not entry.is_deleted}
        self._by_path = {entry.path: id for id, entry in self._verified.items()}
        self._passed_over = findings.passed_over
        self._compare_at = time.monotonic() + 1 if findings.has_undecided else inf
        self._files.keep_only({entry.stamp[:2] for entry in located.values()})
        if self._reading.follow:
            newest = nlargest(_OPENED_AHEAD, (located[id] for id in moved), key=lambda entry: entry.stamp.modified_ns)
            for entry in reversed(newest):
                self._files.get(entry)

    def _track(self, shard: Shard, entry: FileEntry) -> None:
        mark, stamp, before = FileMark.decode(shard.mark), entry.stamp, self.by_id.get(shard.id)
        if before and before.entry.stamp[:4] == stamp[:4] and not before.is_set_aside:
            is_renamed = before.entry.path != entry.path
            before.entry, before.changed_at = entry, time.monotonic() if is_renamed else before.changed_at
            return
        if mark.streamed:
            self._files.close(stamp.file) if not entry.is_deleted else None  # Its decompressor may be at a false end.
            exact = mark.length is not None and mark.stamp[:4] == stamp[:4]
            length = (mark.length or 0) if exact else stamp.size * USUAL_COMPRESSION
        else:
            exact, length = True, 0 if mark.fingerprint.is_empty and not mark.to_skip else stamp.size
        age = 0 if before else max(0, time.time() - stamp.modified_ns / 1e9)
        self.by_id[shard.id] = TrackedFile(entry, length, exact, time.monotonic() - age)

    def _seen_length(self, shard: Shard) -> int:
        """How many bytes the shard is known to have had."""
        mark, tracked = FileMark.decode(shard.mark), self.by_id.get(shard.id)
        recorded = (mark.length or mark.fingerprint.reach) if mark.streamed else shard.size
        return max(recorded, tracked.length if tracked and tracked.exact else 0)

    def _count_loss(self, shard: Shard, kept: int, survey: Survey) -> None:
        """Report the bytes that were seen and never read. `kept` is how many bytes of the shard are left.

        For an archive that was not read to its end, the loss is an estimate.
        """
        is_only_backfilled = bool(shard.cursors) and LIVE not in shard.cursors
        length = self._seen_length(shard) if kept else max(shard.size, self._seen_length(shard))
        lost = length - max(kept, shard.cursors.get(LIVE, 0))
        if lost > 0 and not is_only_backfilled and not (mark := FileMark.decode(shard.mark)).is_refused:
            survey.lost.append((shard.name, lost + sum(length for _, length in mark.rest or ())))
