"""Decides about the files that hold no known shard. Each is a copy, a new shard, or none of the job's business.

Files of one log, which their names tell, are one shard if one is the beginning of the other. That covers a copy before
its original is truncated, an archive while it is being made, and a mirror that has the rotated file before the new one.
The longer file is read. A file outside the source's `path` is a new shard only if it is a generation of a selected log
that was written and rotated away unseen.
"""

import time
from collections.abc import Mapping
from functools import cached_property

import msgspec

from shardmill.formats.signatures import MAGIC_BYTES
from shardmill.sources.files.content import Content, Inode
from shardmill.sources.files.identity.comparison import ByBeginning, Comparison
from shardmill.sources.files.identity.fingerprint import Fingerprint
from shardmill.sources.files.identity.rotation_names import Style, generation_number, uncompressed
from shardmill.sources.files.identity.truncation import link_truncated
from shardmill.sources.files.listing import FileEntry, printable

_COPY_WAIT_SECONDS = 10
"""While following, how long a look-alike under an unrelated name is held back in case its original is truncated."""
_COMPARED_GENERATIONS = 16
_WINDOW = 1024
_CLOCK_TICK_SECONDS = 0.02
"""Files are dated by a coarse clock, which is up to this much behind."""


class Policy(msgspec.Struct, frozen=True):
    follow: bool
    will_skip: bool
    """True for the first look of a job with `start: end`. A file that cannot be opened must then be remembered too, so
    that its present content is skipped later.
    """
    watched_since: float
    has_lines: bool
    """False for whole documents. Lines then tell no place in an edited file, and none is split by a truncation."""


class Admission:
    def __init__(self, comparison: Comparison, policy: Policy, filled: Mapping[Inode, str]) -> None:
        """`filled` has the logs' names for files that were empty shards at the last comparison."""
        self._state, self._policy, self._filled = comparison, policy, filled
        self._findings = comparison.findings

    def admit(self) -> None:
        state, began = self._state, time.time()
        by_age = sorted(state.unclaimed.values(), key=_age)
        # Logs come before their generations and plain files before archives, for copies to be compared with them.
        for place, entry in sorted(enumerate(by_age), key=lambda item: _turn(item[1])):
            if not (entry.is_selected or entry.stamp.file in self._filled or self._may_be_input(entry)):
                self._findings.passed_over.add(entry.stamp)
                continue
            with state.reading(entry) as content:
                if content:
                    self._decide(entry, content, began + place / 1e6)
                elif self._policy.will_skip and entry.is_selected and entry.stamp.size:
                    state.add(printable(entry.path), began + place / 1e6, entry, None)
        if self._policy.has_lines:
            link_truncated(state)

    def _decide(self, entry: FileEntry, content: Content, found: float) -> None:
        state, findings = self._state, self._findings
        beginning = Fingerprint.of_beginning(content.read)
        has_original = entry.is_archive and uncompressed(entry.path) in state.listing.entries
        if has_original and (beginning.is_empty or entry.stamp.size < MAGIC_BYTES):  # Its compression has just begun.
            findings.passed_over.add(entry.stamp)
        elif beginning.is_empty and content.damage:
            if not (self._policy.follow and content.is_being_written()):
                findings.problems.append(f"{printable(entry.path)}: {content.damage}")
            findings.has_undecided = True
        elif beginning.is_empty and entry.style is not Style.NONE and state.log_of(entry) != printable(entry.path):
            findings.passed_over.add(entry.stamp)
        elif not beginning.is_empty and self._joins_a_shard(entry, content, beginning):
            pass
        elif self._may_prove_a_copy(entry, content, beginning):
            findings.has_undecided = True
        elif entry.is_selected or entry.stamp.file in self._filled or self._was_rotated_unseen(entry):
            name = (
                printable(entry.path) if entry.is_selected else self._filled.get(entry.stamp.file, state.log_of(entry))
            )
            self._by_path[entry.path] = state.add(name, found, entry, content)
        else:
            findings.passed_over.add(entry.stamp)

    def _joins_a_shard(self, entry: FileEntry, content: Content, beginning: Fingerprint) -> bool:
        """Pass over a copy of a relative's file, or move the shard here if this file has more of it."""
        state = self._state
        for id in self._relatives(entry, beginning):
            other = self._findings.located[id]
            if (surplus := self._compare(content, id)) is None:
                continue
            # A log's current file may be a new one that begins like the last, unless it is the older of the two.
            current, generation = (entry, other) if entry.is_current else (other, entry)
            is_current_older = current.stamp.modified_ns < generation.stamp.modified_ns
            if surplus > 0 and not entry.is_current and (not other.is_current or is_current_older):
                state.locate(id, entry, content)
                self._by_path[entry.path] = id
                return True
            is_unpacked = surplus == 0 and entry.stamp.modified_ns == other.stamp.modified_ns
            if surplus <= 0 and (not entry.is_current or (is_unpacked if other.is_archive else is_current_older)):
                self._findings.passed_over.add(entry.stamp)
                return True
        return False

    def _relatives(self, entry: FileEntry, beginning: Fingerprint) -> list[str]:
        """The shards whose files this one may be a copy of, or a longer version of."""
        state, located = self._state, self._findings.located
        twin = self._by_path.get(uncompressed(entry.path)) if entry.is_archive else None
        of_log = [id for id in state.shards_of(state.log_of(entry)) if id in located]
        recent, older = of_log[-_COMPARED_GENERATIONS:], of_log[:-_COMPARED_GENERATIONS]
        alike = [id for id in older if state.mark(id).fingerprint.key == beginning.key][-_COMPARED_GENERATIONS:]
        ids = dict.fromkeys(filter(None, (twin, self._by_path.get(entry.log), *reversed(recent), *alike)))
        return [id for id in ids if not state.mark(id).fingerprint.is_empty]

    def _may_prove_a_copy(self, entry: FileEntry, content: Content, beginning: Fingerprint) -> bool:
        if not self._policy.follow or abs(time.time() - entry.stamp.changed_ns / 1e9) > _COPY_WAIT_SECONDS:
            return False
        others = (id for id in self._look_alikes.like(beginning) if not self._is_of_same_log(id, entry))
        return any(self._compare(content, id) is not None for id in list(others)[:_COMPARED_GENERATIONS])

    def _is_of_same_log(self, id: str, entry: FileEntry) -> bool:
        return (self._state.mark(id).log or self._state.shard(id).name) == self._state.log_of(entry)

    def _compare(self, content: Content, id: str) -> int | None:
        """How much longer the content is than the shard's file, or None if neither is the beginning of the other."""
        entry, fingerprint = self._findings.located[id], self._state.mark(id).fingerprint
        if fingerprint.head_differs(content.read):
            return None
        with self._state.reading(entry) as original:
            if original is None:
                return None
            surplus = _surplus(content, original)
            if not original.streamed and not fingerprint.is_in(original.read):
                self._findings.moving.add(entry.path)  # It has been truncated this instant.
        return surplus

    def _may_be_input(self, entry: FileEntry) -> bool:
        """Whether a file outside `path` could be a generation that was rotated away unseen. It does not
        open the file.
        """
        return (
            entry.style not in (Style.NONE, Style.BACKUP)
            and entry.stamp.modified_ns / 1e9 > self._policy.watched_since - _CLOCK_TICK_SECONDS
            and not self._state.listing.selection.is_excluded(entry.path)
        )

    def _was_rotated_unseen(self, entry: FileEntry) -> bool:
        state = self._state
        log = state.log_of(entry)
        # The file is no generation of another log. It is input only if `path` would select it without its archive
        # suffix.
        if log != entry.log:
            return state.listing.selection.selects(uncompressed(entry.path))
        styles = state.styles_of(log)
        is_named_right = entry.style is Style.SUFFIX or entry.style in styles or not styles
        # An archive may be dated by its compression, which can be long after the rotation.
        return is_named_right and (entry.is_archive or not self._is_unrotated_since(log, entry.stamp.modified_ns / 1e9))

    def _is_unrotated_since(self, log: str, moment: float) -> bool:
        current = self._state.before.get(self._by_path.get(log, ""))
        if current is None or self._state.mark(current.id).fingerprint.is_empty:
            return False
        return current.found < moment - _CLOCK_TICK_SECONDS

    @cached_property
    def _by_path(self) -> dict[str, str]:
        return {entry.path: id for id, entry in self._findings.located.items() if not entry.is_deleted}

    @cached_property
    def _look_alikes(self) -> ByBeginning:
        return ByBeginning(self._state, [id for id in self._findings.located if id in self._state.before])


def _surplus(one: Content, other: Content) -> int | None:
    """Return a positive number if `one` is longer, 0 if equal, a negative one if shorter, or None if they differ.

    It compares a window at each doubling of the offset, and one at the end of the shorter content.
    """
    offset = 0
    while True:
        ours, theirs = one.read(offset, _WINDOW), other.read(offset, _WINDOW)
        if not (ours.startswith(theirs) or theirs.startswith(ours)):
            return None
        if min(len(ours), len(theirs)) < _WINDOW:
            break
        offset = max(_WINDOW, 2 * offset)
    end = min(content.length() for content, window in ((one, ours), (other, theirs)) if len(window) < _WINDOW)
    start = max(0, end - _WINDOW)
    ours, theirs = one.read(start, _WINDOW + 1), other.read(start, _WINDOW + 1)
    if not (ours.startswith(theirs) or theirs.startswith(ours)) or min(len(ours), len(theirs)) < end - start:
        return None
    return len(ours) - len(theirs)


def _age(entry: FileEntry) -> tuple[str, bool, int, int]:
    return entry.log, entry.is_current, entry.stamp.modified_ns, -generation_number(entry.path)


def _turn(entry: FileEntry) -> tuple[bool, bool, bool]:
    return entry.is_deleted, entry.is_archive, not entry.is_current
