"""Decides which shard each file on disk is.

A shard is a run of bytes that only grows. A file *holds* a shard if it begins with all that was seen of it, which the
shard's fingerprint tells. So content decides, and inodes, names and times only choose among the files that content
allows. A shard belongs to the first of these that exists:

1. the file that it had, under whatever name, if that still holds it (append, rename)
2. another file that holds it (move, copytruncate, compression, a mirror's new version)
3. its deleted file, while the producer has it open and there is more to read or a program still writes to it
4. a shorter version: its own file cut back, or a generation that was copied before its last lines were written

A file that has taken a shard's place and is an edited version of it becomes a new shard, which begins where the old one
had got to. `admission.py` decides about all other files. Where content cannot tell, lines are repeated and not lost.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, OPEN_END
from shardmill.sources.files.content import Content, Inode, Stamp
from shardmill.sources.files.identity.admission import Admission, Policy
from shardmill.sources.files.identity.comparison import ByBeginning, Comparison, Findings
from shardmill.sources.files.identity.edits import align, common_lines
from shardmill.sources.files.identity.fingerprint import Fingerprint
from shardmill.sources.files.identity.rotation_names import Style, stem, uncompressed
from shardmill.sources.files.listing import FileEntry, printable

_DISTINCTIVE_BYTES = 256
"""Unrelated files may well agree in less than this, so a shorter shard needs the evidence of a name as well."""
_COPY_SLACK_NS = 10**8
"""How much later than the last byte in it a copy may be dated."""


class Memory(msgspec.Struct, frozen=True):
    """What the reader knows beyond the ledger."""

    verified: Mapping[str, FileEntry]
    """By shard id, the file as it was when it was last found to hold the shard."""
    seen_length: Callable[[str], int]
    open_file: Callable[[str], FileEntry | None]
    """A shard's deleted file, if the reader has it open and is not done with it."""
    passed_over: set[Stamp]


class Tracker:
    def __init__(self, comparison: Comparison, memory: Memory, policy: Policy) -> None:
        self._state, self._memory, self._policy = comparison, memory, policy
        self._findings = comparison.findings
        self._absent: dict[str, None] = {}
        """The shards that were there last time, and have not been located yet."""

    def compare(self) -> Findings:
        state, findings = self._state, self._findings
        self._follow_unchanged_files()
        self._note_closed_folders()
        self._follow_inodes()
        if self._absent:
            paths, inodes = map(state.last_path, self._absent), (state.mark(id).stamp.file for id in self._absent)
            for entry in state.listing.search_near(list(paths), set(inodes)):
                if entry.stamp.file not in state.listed:
                    state.listed[entry.stamp.file] = state.unclaimed[entry.stamp.file] = entry
            self._drop_deselected()
            self._follow_inodes()
        if not self._absent:
            findings.passed_over = {entry.stamp for entry in state.unclaimed.values()} & self._memory.passed_over
            for stamp in findings.passed_over:
                del state.unclaimed[stamp.file]
        self._follow_open_files(only_with_writer=True)
        self._follow_content()
        self._follow_open_files(only_with_writer=False)
        self._follow_shorter_versions()
        filled = self._follow_empty_files()
        if self._policy.has_lines:
            self._follow_edits()
        Admission(state, self._policy, filled).admit()
        findings.missing += [id for id in self._absent if state.mark(id).stamp.file not in state.unreadable]
        self._warn_of_gaps()
        return findings

    def _follow_unchanged_files(self) -> None:
        """Locate the shards whose files have not changed at all. This runs for every idle file, so it does no I/O."""
        unclaimed, located, verified = self._state.unclaimed, self._findings.located, self._memory.verified
        for id, shard in self._state.before.items():
            if shard.gone:
                continue
            if (entry := verified.get(id)) and unclaimed.get(file := entry.stamp[:2]) == entry:
                located[id] = unclaimed.pop(file)
            else:
                self._absent[id] = None

    def _note_closed_folders(self) -> None:
        state = self._state
        for folder in state.listing.closed_folders():
            self._findings.problems.append(f"{printable(folder)}: this user may not read the folder")
            inside = (id for id in self._absent if state.last_path(id).startswith(f"{folder}/"))
            state.unreadable.update(state.mark(id).stamp.file for id in inside)

    def _follow_inodes(self) -> None:
        state = self._state
        for id in list(self._absent):
            mark = state.mark(id)
            if (entry := state.unclaimed.get(mark.stamp.file)) is None:
                continue
            if entry.stamp == mark.stamp and not mark.to_skip:
                self._locate(id, entry)
            elif entry.is_current and _is_written_again(mark.stamp, entry.stamp) and not mark.to_skip:
                continue  # Step 2 prefers a generation, in case the log was rotated and then got the same lines again.
            elif (mark.to_skip or not mark.fingerprint.is_empty) and self._is_plausible(id, entry):
                with state.reading(entry) as content:
                    if content and self._holds(content, id):
                        self._locate(id, entry, content)

    def _drop_deselected(self) -> None:
        """A file that is still where it was, but which `path` or `exclude` now leaves out, is not followed further."""
        state = self._state
        for id in list(self._absent):
            entry = state.unclaimed.get(state.mark(id).stamp.file)
            if entry and not entry.is_selected and printable(entry.path) == state.shard(id).name:
                del state.unclaimed[entry.stamp.file]
                self._findings.accounted_for.add(id)

    def _follow_open_files(self, *, only_with_writer: bool) -> None:
        """Keep shards with their deleted files (step 3).

        A file that a program still writes to comes before step 2, because no copy of it will get the lines that are
        still to come.
        """
        for id in list(self._absent):
            entry, fingerprint = self._memory.open_file(id), self._state.mark(id).fingerprint
            if entry is None or fingerprint.is_empty or entry.stamp.file in self._state.listed:
                continue
            with self._state.reading(entry) as content:
                is_intact = content and (content.streamed or fingerprint.is_in(content.read))
                if content and is_intact and (content.has_writer() or not only_with_writer):
                    self._state.claim(id, entry)
                    del self._absent[id]

    def _follow_content(self) -> None:
        state = self._state
        if not state.unclaimed or not (sought := self._sought()):
            return
        by_beginning, by_name = ByBeginning(state, sought), defaultdict(list)
        for id in sought:
            if not state.mark(id).fingerprint.head:  # Without a whole first line, only its name can lead to it.
                by_name[stem(state.last_path(id))].append(id)
        last_paths = {state.last_path(id): id for id in self._absent}

        def rank(entry: FileEntry) -> tuple[bool, int, bool, int]:
            """First a mirror's longer version of a file. Then generations, since a new log may begin like the last."""
            id = last_paths.get(entry.path)
            has_grown = id is not None and _DISTINCTIVE_BYTES <= self._memory.seen_length(id) < entry.stamp.size
            by_style = {Style.NONE: 1, Style.BACKUP: 2}.get(entry.style, 0)
            return not has_grown, by_style, entry.is_archive, -entry.stamp.modified_ns

        for entry in sorted(state.unclaimed.values(), key=rank):
            with state.reading(entry) as content:
                if content is None:
                    continue
                ids = by_beginning.like(Fingerprint.of_beginning(content.read)) + by_name.get(stem(entry.path), [])
                for id in sorted(ids, key=lambda id: (id not in self._absent, -self._memory.seen_length(id))):
                    if id not in self._findings.located and self._is_plausible(id, entry) and self._holds(content, id):
                        self._locate(id, entry, content)
                        break

    def _follow_shorter_versions(self) -> None:
        state = self._state
        last_paths = {state.last_path(id): id for id in self._absent}
        for entry in sorted(state.unclaimed.values(), key=lambda entry: (entry.is_archive, -entry.stamp.size)):
            is_generation = entry.style is not Style.NONE
            ids = state.shards_of(entry.log)[::-1] if is_generation else [last_paths.get(entry.path, "")]
            if not (ids := [id for id in ids if id and id not in self._findings.located]):
                continue
            with state.reading(entry) as content:
                if content and (id := next((id for id in ids if self._is_shorter(content, entry, id)), None)):
                    length, mark = content.length(), state.mark(id)
                    state.change(id, replace(mark, fingerprint=mark.fingerprint.shortened(content.read, length)))
                    self._findings.shortened[id] = length
                    self._locate(id, entry, content)

    def _is_shorter(self, content: Content, entry: FileEntry, id: str) -> bool:
        """Whether the file is a shorter version of the shard.

        The fingerprint may have no sample of a copy's last lines. So a copy must also be no newer than the shard, since
        a file that was written later is a new log that only begins alike.
        """
        mark = self._state.mark(id)
        if not mark.fingerprint.begins_with(content.read):
            return False
        if mark.fingerprint.is_in(content.read):
            return self._is_plausible(id, entry)
        is_older = entry.stamp.modified_ns <= mark.stamp.modified_ns + _COPY_SLACK_NS
        return entry.style is not Style.NONE and (is_older or bool(content.damage))

    def _follow_empty_files(self) -> dict[Inode, str]:
        """Locate the shards that were empty. They have no content to compare, so they go by inode, after all others.

        If such a file now has content, it is admitted as a new shard. Return the names for those shards, by inode.
        """
        state, filled = self._state, {}
        for id in [id for id in self._absent if state.mark(id).fingerprint.is_empty]:
            path, deleted = state.last_path(id), self._memory.open_file(id)
            entry = state.unclaimed.get(state.mark(id).stamp.file)
            if entry is None and deleted and deleted.stamp.file not in state.listed:
                entry = state.unclaimed[deleted.stamp.file] = deleted
            if entry is None or (entry.path != path and (entry.is_archive or stem(entry.path) != stem(path))):
                continue
            with state.reading(entry) as content:
                if content and not Fingerprint.of_beginning(content.read).is_empty:
                    filled[entry.stamp.file] = state.shard(id).name
                elif content and not content.damage:
                    self._locate(id, entry, content)
        return filled

    def _follow_edits(self) -> None:
        state = self._state
        for entry in [entry for entry in state.unclaimed.values() if entry.stamp.size and not entry.is_archive]:
            name = printable(entry.path)
            ids = (
                id for id in reversed(state.shards_of(state.log_of(entry))) if not state.mark(id).fingerprint.is_empty
            )
            id = next((id for id in ids if name == state.shard(id).name or entry.path == state.last_path(id)), None)
            if id is None or not self._has_made_way(id, entry):
                continue
            with state.reading(entry) as content:
                place_of = content and self._places_in(content, id)
                if place_of and OPEN_END in state.shard(id).cursors.values():
                    # A worker is reading the shard's archive, so it is not known yet where the new shard would go on.
                    del state.unclaimed[entry.stamp.file]
                    self._findings.has_undecided = True
                elif content and place_of:
                    self._hand_over(id, entry, content, place_of)

    def _has_made_way(self, id: str, entry: FileEntry) -> bool:
        """Whether a shard's file is gone or is kept as a backup, as opposed to rotated or moved."""
        now = self._findings.located.get(id)
        if now is None or now.is_deleted:
            return self._state.mark(id).stamp.file not in self._state.unreadable
        return now.path.startswith(entry.path) and now.style in (Style.NONE, Style.BACKUP)

    def _places_in(self, content: Content, id: str) -> Callable[[int], int] | None:
        fingerprint = self._state.mark(id).fingerprint
        if id in self._findings.located and fingerprint.is_in(content.read):
            return lambda offset: offset
        if (alignment := align(fingerprint, content.read)) is None:
            return None
        name = self._state.shard(id).name
        self._findings.warnings.append(f"{name} was edited; what had been read of it is not delivered again")
        return alignment.place_of

    def _hand_over(self, id: str, entry: FileEntry, content: Content, place_of: Callable[[int], int]) -> None:
        """Make the edited file a new shard that goes on from each lane's position.

        If the old file still exists, its shard skips the lines that the edited file has too.
        """
        state = self._state
        old, reach = state.shard(id), state.mark(id).fingerprint.reach
        new = state.add(old.name, time.time(), entry, content)
        cursors = {lane: place_of(cursor) for lane, cursor in old.cursors.items()}
        mark = state.mark(new)
        fingerprint = mark.fingerprint.extended(content.read, 0, place_of(reach))
        state.change(new, replace(mark, fingerprint=fingerprint), cursors=cursors, begins=place_of(old.begins))
        self._findings.accounted_for.add(id)
        if kept := self._findings.located.get(id):
            with state.reading(kept) as backup:
                end = reach + (common_lines(backup.read, reach, content.read, place_of(reach)) if backup else 0)
            state.change(id, cursors=dict.fromkeys((LIVE, *old.cursors), end))

    def _warn_of_gaps(self) -> None:
        """A log has rotated more often than it keeps generations. How much was in those that are gone is not known."""
        state, findings = self._state, self._findings
        added = (id for id in findings.changed if id not in state.before and not findings.located[id].is_current)
        rotated = {state.mark(id).log or state.shard(id).name for id in added}
        for id in findings.missing:
            name = state.shard(id).name
            was_current = printable(state.last_path(id)) == name and not state.mark(id).fingerprint.is_empty
            if was_current and name in rotated and id not in findings.accounted_for:
                findings.warnings.append(
                    f"{name} has been rotated and that generation removed, so any lines that were added to it after it "
                    "was last read are lost; keep more generations, or run more often"
                )

    def _sought(self) -> list[str]:
        """A shard that is gone may come back, as an archive or with its disk."""
        state = self._state
        ids = (*self._absent, *(id for id, shard in state.before.items() if shard.gone))
        marks = ((id, state.mark(id)) for id in ids)
        return [id for id, mark in marks if not mark.fingerprint.is_empty and mark.stamp.file not in state.unreadable]

    def _holds(self, content: Content, id: str) -> bool:
        mark, stamp = self._state.mark(id), content.stamp()
        if mark.streamed and stamp[:4] == mark.stamp[:4] and mark.fingerprint.head:
            # Rotation renames every archive, which would be slow to decompress to its end each time.
            return Fingerprint(mark.fingerprint.head).is_in(content.read)
        length = self._memory.seen_length(id)
        return mark.fingerprint.is_in(content.read) and (not length or bool(content.read(length - 1, 1)))

    def _is_plausible(self, id: str, entry: FileEntry) -> bool:
        """Whether the file's name or time allows it to be the shard's. Equal content alone is not enough, because a
        program may write the same lines every day.
        """
        state = self._state
        mark, name = state.mark(id), os.path.basename(uncompressed(entry.path))
        if (
            name == os.path.basename(uncompressed(state.last_path(id)))
            or entry.stamp.modified_ns == mark.stamp.modified_ns
        ):
            return True
        log, has_inode = mark.log or state.shard(id).name, entry.stamp.file == mark.stamp.file
        is_distinctive = self._memory.seen_length(id) >= _DISTINCTIVE_BYTES
        if printable(name) == os.path.basename(log):  # Rotation never takes a generation back to the log's name.
            return has_inode and is_distinctive
        return has_inode or is_distinctive or entry.log == log or (not entry.is_selected and stem(name) == stem(log))

    def _locate(self, id: str, entry: FileEntry, content: Content | None = None) -> None:
        self._state.locate(id, entry, content)
        self._absent.pop(id, None)


def _is_written_again(before: Stamp, now: Stamp) -> bool:
    return before.size == now.size and before.modified_ns != now.modified_ns
