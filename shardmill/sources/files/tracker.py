"""Decides which shard each file on disk is, through renames, copies, truncation, compression and reused inodes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from zlib import crc32

from msgspec.structs import replace

from shardmill.batch import Shard
from shardmill.sources.files.content import Content, Stamp
from shardmill.sources.files.listing import Entry, Listing, find_renamed, printable
from shardmill.sources.files.marks import SAMPLE_BYTES, Mark
from shardmill.sources.files.rotation_names import uncompressed, unrotated

_TELLING_BYTES = 256
"""Files with unrelated names count as the same only if at least this much of them agrees."""
_COPY_WAIT_SECONDS = 10
"""While following, how long a look-alike under an unrelated name is held back in case its original is truncated."""

_COMPARED_GENERATIONS = 16

Opener = Callable[[str], Content]


@dataclass
class Findings:
    located: dict[str, Entry] = field(default_factory=dict)
    """By shard id; new shards included."""
    changed: dict[str, Shard] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """Shards that were there last time and are not now."""
    problems: list[str] = field(default_factory=list)
    unsettled: bool = False
    """A file moved while it was being looked at, so the comparison has to be repeated."""
    passed_over: set[Stamp] = field(default_factory=set)
    """Files that need no second look until they change or a shard goes missing."""


class Tracker:
    """One comparison of the disk with the ledger's shards."""

    def __init__(
        self, shards: Mapping[str, Shard], listing: Listing, opener: Opener, *, follow: bool, will_skip: bool
    ) -> None:
        """If the job `will_skip` what is found, a file that cannot be opened becomes a shard too."""
        self._will_skip = will_skip
        self._shards, self._listing, self._open, self._follow = shards, listing, opener, follow
        self._marks = {shard.id: Mark.decode(shard.mark) for shard in shards.values()}
        self._findings = Findings()
        self._unreadable: set[tuple[int, int]] = set()
        self._watched_since: dict[str, float] = {}
        for shard in shards.values():
            self._watched_since[shard.name] = min(shard.found, self._watched_since.get(shard.name, shard.found))

    def compare(self, verified: Mapping[str, Stamp], passed_over: set[Stamp]) -> Findings:
        """`verified` has the stamp at which each shard's file was last found to be that shard."""
        findings = self._findings
        for folder in self._listing.closed_folders():
            findings.problems.append(f"{printable(folder)}: this user may not read the folder")
            inside = os.fsencode(f"{folder}/")
            self._unreadable.update(mark.stamp.file for mark in self._marks.values() if mark.path.startswith(inside))
        unknown = self._locate_by_inode(self._listing.entries(self._watched_since), verified)
        renamed = []
        if missing := self._missing():
            last_paths = {self._marks[id].stamp.file: os.fsdecode(self._marks[id].path) for id in missing}
            renamed = self._locate_by_inode(list(filter(self._has_left_its_name, find_renamed(last_paths))), verified)
        if not self._missing():
            findings.passed_over = {entry.stamp for entry in unknown} & passed_over
            unknown = [entry for entry in unknown if entry.stamp not in passed_over]
        unknown = self._locate_short_copies(self._locate_by_content(unknown)) if unknown else []
        unknown = self._locate_by_inode(unknown, verified, even_empty=True)
        self._locate_by_inode(renamed, verified, even_empty=True)
        if unknown:
            self._admit(unknown)
        findings.missing = self._missing()
        return findings

    def _missing(self) -> list[str]:
        absent = (id for id, shard in self._shards.items() if not shard.gone and id not in self._findings.located)
        return [id for id in absent if self._marks[id].stamp.file not in self._unreadable]

    def _has_left_its_name(self, entry: Entry) -> bool:
        """False for a file that is where it was, but which the job no longer selects."""
        return printable(entry.path) not in self._watched_since

    def _locate_by_inode(
        self, entries: list[Entry], verified: Mapping[str, Stamp], *, even_empty: bool = False
    ) -> list[Entry]:
        """A shard that was empty would match any file that has got its inode, so it comes last, and is no archive."""
        taken = {entry.stamp.file for entry in self._findings.located.values()}
        by_file = {file: id for id in self._missing() if (file := self._marks[id].stamp.file) not in taken}
        unknown = []
        for entry in entries:
            id = by_file.get(entry.stamp.file)
            doubtful = id and not self._marks[id].head_length and self._marks[id].path != os.fsencode(entry.path)
            if id is None or (doubtful and not (even_empty and entry.path == uncompressed(entry.path))):
                unknown.append(entry)
            elif entry.stamp in (verified.get(id), self._marks[id].stamp) and not self._marks[id].to_skip:
                self._locate(id, entry, None)
            else:
                with self._reading(entry) as content:
                    if content and self._marks[id].continues_in(content.read):
                        self._locate(id, entry, content)
                    elif content:
                        unknown.append(entry)
        return unknown

    def _locate_by_content(self, entries: list[Entry]) -> list[Entry]:
        absent = _ByHead({id: mark for id, mark in self._marks.items() if id not in self._findings.located})
        if not absent:
            return entries
        unknown = set()
        # Of several copies, the newest plain one holds the most.
        plain_last = sorted(entries, key=lambda entry: entry.path == uncompressed(entry.path))
        for entry in reversed(plain_last):
            with self._reading(entry) as content:
                if content is None:
                    continue
                for id in absent.sharing(content.read(0, SAMPLE_BYTES)):
                    mark = self._marks[id]
                    plausible = mark.head_length >= _TELLING_BYTES or self._is_named_like(id, entry)
                    if id not in self._findings.located and plausible and mark.continues_in(content.read):
                        self._locate(id, entry, content)
                        break
                else:
                    unknown.add(entry)
        return [entry for entry in entries if entry in unknown]

    def _locate_short_copies(self, entries: list[Entry]) -> list[Entry]:
        """With copytruncate, lines written after the copy was made may have been read already."""
        missing = {self._shards[id].name: id for id in self._missing()}
        unknown = []
        for entry in reversed(entries):
            original = printable(entry.log)
            id = missing.get(original) if original != printable(entry.path) else None
            if id is None or not self._adopt_short_copy(id, entry):
                unknown.append(entry)
            else:
                del missing[original]
        return unknown[::-1]

    def _adopt_short_copy(self, id: str, entry: Entry) -> bool:
        shard, mark = self._shards[id], self._marks[id]
        with self._reading(entry) as content:
            head = content.read(0, SAMPLE_BYTES) if content else b""
            if not content or not head or not mark.known or not mark.begins_like(head):
                return False
            if content.read(max(mark.known, mark.head_length) - 1, 1) or content.damage:
                return False
            length = content.length()
            self._marks[id] = mark.with_head(head).reaching(min(length, mark.known), content.read)
            cursors = {lane: min(cursor, length) for lane, cursor in shard.cursors.items()}
            self._findings.changed[id] = replace(shard, cursors=cursors, size=length)
            self._locate(id, entry, content)
        return True

    def _admit(self, entries: list[Entry]) -> None:
        located = self._findings.located
        by_path = {entry.path: id for id, entry in located.items()}
        look_alikes = _ByHead({id: self._marks[id] for id in located} if self._follow else {})
        generations: dict[str, list[str]] = defaultdict(list)
        rotating = set()
        for id, shard in sorted(self._shards.items(), key=lambda item: -item[1].found):
            if id in located:
                generations[shard.name].append(id)
            if id not in located or printable(located[id].path) != shard.name or not self._marks[id].head_length:
                rotating.add(shard.name)
        began = time.time()
        # Plain files go first, for their archives to be compared with, but shards keep the order of the listing.
        for place, entry in sorted(enumerate(entries), key=lambda item: item[1].path != uncompressed(item[1].path)):
            name = printable(entry.path if entry.wanted else entry.log)
            if not entry.wanted and not (name in rotating and self._was_written_unseen(entry)):
                self._findings.passed_over.add(entry.stamp)
                continue
            with self._reading(entry) as content:
                if content is None:
                    if self._will_skip and entry.wanted and entry.stamp.size:
                        self._add(name, began + place / 1e6, entry, None, b"")
                    continue
                head = content.read(0, SAMPLE_BYTES)
                originals = generations[printable(entry.log)][:_COMPARED_GENERATIONS] if entry.path != entry.log else []
                originals += filter(None, [by_path.get(uncompressed(entry.path))])
                is_nothing_yet = entry.path != entry.log and not head and not content.damage
                if is_nothing_yet or any(self._is_copy(content, head, id) for id in originals):
                    self._findings.passed_over.add(entry.stamp)
                    continue
                recent = time.time() - entry.stamp.changed_ns / 1e9 < _COPY_WAIT_SECONDS
                if recent and any(self._is_copy(content, head, id) for id in look_alikes.sharing(head)):
                    continue
                if (added := self._add(name, began + place / 1e6, entry, content, head)) and entry.path != entry.log:
                    by_path[entry.path] = added  # Rotation may be compressing it right now.

    def _was_written_unseen(self, entry: Entry) -> bool:
        """Outside the source's path, only a generation that was rotated away before anyone saw it is new input."""
        is_later = entry.stamp.modified_ns / 1e9 > self._watched_since.get(printable(entry.log), float("inf"))
        return is_later and not entry.path.endswith(".bak") and not self._listing.is_excluded(entry.path)

    def _is_copy(self, content: Content, head: bytes, id: str) -> bool:
        """Whether the content is a prefix of a tracked file: a copy before truncation, or an archive being made."""
        mark = self._marks[id]
        if not mark.begins_like(head):
            return False
        with self._reading(self._findings.located[id]) as original:
            if original is None or not mark.continues_in(original.read):
                return True  # It has changed this instant; the next comparison will tell.
            if original.read(0, len(head)) != head:
                return False
            offset = max(0, content.length() - SAMPLE_BYTES)
            tail = content.read(offset, SAMPLE_BYTES)
            return original.read(offset, len(tail)) == tail

    def _add(self, name: str, found: float, entry: Entry, content: Content | None, head: bytes) -> str | None:
        if content and content.damage and not head:
            if not (self._follow and content.is_being_written()):
                self._findings.problems.append(f"{name}: {content.damage}")
            return None
        ids = (blake2b(b"%d\0%b\0%b" % (nth, name.encode(), head), digest_size=8).hexdigest() for nth in count())
        id = next(id for id in ids if id not in self._shards and id not in self._findings.changed)
        streamed = content is not None and content.streamed
        stamp = entry.stamp if content else entry.stamp._replace(changed_ns=0)  # So that it is not taken as verified.
        mark = self._marks[id] = Mark(os.fsencode(entry.path), stamp, streamed).with_head(head)
        size = entry.stamp.size if content and not streamed else 0
        self._findings.changed[id] = Shard(id, name, found, size, mark=mark.encode())
        self._findings.located[id] = entry
        return id

    def _locate(self, id: str, entry: Entry, content: Content | None) -> None:
        self._findings.located[id] = entry
        shard, mark = self._findings.changed.get(id, self._shards[id]), self._marks[id]
        moved = mark.path != os.fsencode(entry.path) or mark.stamp.file != entry.stamp.file
        if not (moved or shard.gone or (content and content.streamed)):
            return
        mark = replace(mark, path=os.fsencode(entry.path))
        if content:
            at_end = content.streamed and not content.read(mark.known, 1) and not content.damage
            mark = replace(mark, stamp=entry.stamp, streamed=content.streamed, length=mark.known if at_end else None)
        same_name = os.path.basename(printable(entry.path)) == os.path.basename(shard.name)
        name = printable(entry.path) if entry.wanted and (same_name or not mark.head_length) else shard.name
        self._marks[id] = mark
        self._findings.changed[id] = replace(shard, name=name, gone=0, mark=mark.encode())

    def _is_named_like(self, id: str, entry: Entry) -> bool:
        name, known = os.path.basename(printable(entry.path)), os.path.basename(self._shards[id].name)
        return (
            printable(entry.log) == self._shards[id].name
            or known in (name, unrotated(name))
            or name.startswith(f"{known}.")
        )

    @contextmanager
    def _reading(self, entry: Entry) -> Iterator[Content | None]:
        """None if the file cannot be opened, or is no longer the listed one. Its shard is then left as it is."""
        try:
            content = self._open(entry.path)
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                self._findings.unsettled = True
            else:
                self._findings.problems.append(f"{printable(entry.path)}: {error.strerror}")
            self._unreadable.add(entry.stamp.file)
            yield None
            return
        with content:
            if content.stamp().file != entry.stamp.file:
                self._unreadable.add(entry.stamp.file)
                self._findings.unsettled = True
            yield None if entry.stamp.file in self._unreadable else content


class _ByHead:
    """An index of shards by their first bytes, so that many new files and many old shards stay cheap."""

    def __init__(self, marks: Mapping[str, Mark]) -> None:
        self._ids: dict[tuple[int, int], list[str]] = defaultdict(list)
        for id, mark in sorted(marks.items(), key=lambda item: -item[1].known):
            if mark.head_length:
                self._ids[mark.head_length, mark.head[-1]].append(id)
        self._lengths = sorted({length for length, _ in self._ids}, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._ids)

    def sharing(self, head: bytes) -> Iterator[str]:
        for length in self._lengths:
            if length <= len(head):
                yield from self._ids.get((length, crc32(head[:length])), ())
