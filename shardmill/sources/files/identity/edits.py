"""Finds the position reached in a file that has been edited, as by `sed -i`, an editor or `tail -n`.

A file counts as an edited version of a shard if it has nearly all of the fingerprint's lines in their order, the end of
what was read among them, and no stretch between two of them has grown by what could be whole new lines. Anything else
is read as a new file, since repeating lines is better than losing some.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple
from zlib import crc32

import msgspec

from shardmill.formats.cutting import Read
from shardmill.sources.files.identity.fingerprint import Fingerprint, Sample

_CHUNK_BYTES = 1 << 20
_MOST_GROWTH = 64 << 10
_FEWEST_DISTINCT_LINES = 4
_SAMPLES_PER_CHANGE = 8
"""One sampled line in so many may have changed."""
_MOST_OCCURRENCES = 100_000


class _Match(NamedTuple):
    sample: Sample
    shift: int
    """How much later the line lies in the edited file."""

    @property
    def new_end(self) -> int:
        return self.sample.end + self.shift


_BEGINNING = _Match(Sample(0, 0, 0), 0)


class Alignment(msgspec.Struct, frozen=True):
    _matches: list[_Match]

    def place_of(self, offset: int) -> int:
        """Where a position in the old file lies in the new one. Within a changed stretch, at that stretch's start."""
        after = bisect_right(self._matches, offset, key=lambda match: match.sample.end)
        before = self._matches[after - 1]
        is_unchanged = after < len(self._matches) and self._matches[after].shift == before.shift
        return offset + before.shift if is_unchanged else before.new_end


def align(fingerprint: Fingerprint, read: Read) -> Alignment | None:
    """None unless the content is an edited version of the shard. It reads all that corresponds to what was planned."""
    samples = fingerprint.samples()
    if len({sample.checksum for sample in samples}) < _FEWEST_DISTINCT_LINES:
        return None
    matches = _match_in_order(samples, _occurrences(samples, read))
    found = {match.sample for match in matches[1:]}
    last_read = [sample for sample in samples if sample.end <= fingerprint.reach][-2:]
    if len({sample.checksum for sample in found}) < max(_FEWEST_DISTINCT_LINES, len(found) / 2):
        return None
    if last_read and found.isdisjoint(last_read):
        return None
    changed = [sample for sample in samples if sample not in found and not _was_cut_out(sample, matches)]
    if len(changed) * _SAMPLES_PER_CHANGE > len(found) + len(changed):
        return None
    if any(_may_have_new_lines(before, after, read) for before, after in pairwise(matches)):
        return None
    return Alignment(matches)


def common_lines(old: Read, old_start: int, new: Read, new_start: int) -> int:
    """For how many bytes two contents agree: all that `old` has, or else up to the first line that differs."""
    length = 0
    for _, lines in _chunks_of_lines(old, old_start, 2**62):
        theirs = new(new_start + length, sum(map(len, lines))).splitlines(keepends=True)
        for line, other in zip(lines, [*theirs, b""], strict=False):
            if line != other:
                return length
            length += len(line)
    return length


def _occurrences(samples: list[Sample], read: Read) -> dict[tuple[int, int], list[int]]:
    """The offsets of the lines that equal a sample, by length and checksum."""
    checksums = {sample.checksum for sample in samples}
    found: dict[tuple[int, int], list[int]] = defaultdict(list)
    for start, lines in _chunks_of_lines(read, 0, samples[-1].end + _MOST_GROWTH):
        if not checksums.isdisjoint(theirs := list(map(crc32, lines))):
            for offset, line, checksum in zip(accumulate(map(len, lines), initial=start), lines, theirs, strict=False):
                if checksum in checksums and len(offsets := found[len(line), checksum]) < _MOST_OCCURRENCES:
                    offsets.append(offset)
    return found


def _match_in_order(samples: list[Sample], occurrences: dict[tuple[int, int], list[int]]) -> list[_Match]:
    """Of a line that occurs more than once, the occurrence counts that is nearest to where it is expected."""
    matches = [_BEGINNING]
    for sample in samples:
        before = matches[-1]
        offsets = occurrences.get((sample.length, sample.checksum), ())
        shifts = [offset - sample.offset for offset in offsets if offset >= before.new_end]
        if shifts:
            matches.append(_Match(sample, min((abs(shift - before.shift), shift) for shift in shifts)[1]))
    return matches


def _was_cut_out(sample: Sample, matches: list[_Match]) -> bool:
    """Whether the line lay in a stretch that has been removed, as the older lines of a log are by `tail -n`."""
    after = bisect_right(matches, sample.offset, key=lambda match: match.sample.end)
    return after < len(matches) and sample.offset + matches[after].shift < matches[after - 1].new_end


def _may_have_new_lines(before: _Match, after: _Match, read: Read) -> bool:
    """Whether the stretch between two matches has grown by exactly the length of some neighbouring lines in it."""
    growth = after.shift - before.shift
    if growth <= len(b"\r\n"):  # A blank line is no record.
        return False
    earlier: set[int] = set()
    for start, lines in _chunks_of_lines(read, before.new_end, after.sample.offset + after.shift):
        boundaries = set(accumulate(map(len, lines), initial=start))
        if any(boundary - growth in boundaries or boundary - growth in earlier for boundary in boundaries):
            return True
        earlier = boundaries
    return False


def _chunks_of_lines(read: Read, start: int, end: int) -> Iterator[tuple[int, list[bytes]]]:
    while start < end and (chunk := read(start, min(_CHUNK_BYTES, end - start))):
        lines = chunk.splitlines(keepends=True)
        if len(chunk) == _CHUNK_BYTES and len(lines) > 1:
            lines.pop()  # It may go on in the next chunk.
        yield start, lines
        start += sum(map(len, lines))
