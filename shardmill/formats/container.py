"""Container logs. A record is a line as the program wrote it, or several under `multiline`.

The runtime splits long lines and interleaves the two streams, so a record's lines need not be next to each other.
Records come in the order of their first lines.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate, compress, groupby, repeat
from operator import truth

from shardmill.formats.container_cuts import Cuts, Joining
from shardmill.formats.container_lines import Entries, Line, parse_full_lines, parse_line
from shardmill.formats.cutting import Read, SelfCutting
from shardmill.formats.lines import Decoded
from shardmill.formats.multiline import SEARCHED_CHARACTERS


class ContainerLog(SelfCutting):
    def __init__(self, encoding: str, start: re.Pattern[str] | None = None, flush_after: float = 0) -> None:
        """`start` and `flush_after` are those of `multiline`."""
        super().__init__(encoding)
        self._joining = Joining(encoding, start, flush_after)

    def find_cut(self, read: Read, start: int, wanted: int, *, finished: bool, idle: float = 0) -> int:
        return Cuts(self._joining, read, start, finished, idle).last_within(wanted)

    def first_cut_from(self, read: Read, start: int, offset: int, *, finished: bool, idle: float) -> int | None:
        """Return the first cut at or after the line that begins at `offset`, or None if that is not known yet."""
        return Cuts(self._joining, read, start, finished, idle).first_from(offset)

    def decode(self, data: bytes) -> Decoded:
        entries = parse_full_lines(data, self.encoding) or self._join_partial_lines(data)
        if self._joining.start:
            entries = self._join_multiline(entries)
        return entries.as_fields()  # type: ignore[return-value]

    def records(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        raw = BytesIO(data).readlines()
        offsets = list(accumulate(map(len, raw), initial=0))
        parsed = {at: parse_line(line, self.encoding) for at, line in enumerate(raw) if line.strip()}
        places, lines = [at for at, line in parsed.items() if line], list(filter(None, parsed.values()))
        groups = _partial_groups(lines)
        if self._joining.start:
            texts = [_text_of(lines, group).decode(self.encoding, "replace") for group in groups]
            joined = _groups([lines[group[0]].stream for group in groups], self._starts(texts))
            groups = [[at for part in record for at in groups[part]] for record in joined]
        records = [[places[at] for at in group] for group in groups] + [[at] for at in parsed if not parsed[at]]
        for record in sorted(records):
            yield offsets[record[0]], b"".join(map(raw.__getitem__, record)).removesuffix(b"\n") + b"\n"

    def _join_multiline(self, entries: Entries) -> Entries:
        """This groups as `_groups` does, but takes one step for each run of lines that begin no record."""
        messages, streams, times, attrs = entries
        is_first = self._starts(messages)
        records: dict[int, list[str]] = {}
        first_of: dict[int, int] = {}
        for stream, start, end in list(_continuations(streams, is_first)):
            before = start - 1
            while before >= 0 and streams[before] != stream:
                before -= 1
            if before < 0:  # The stream's first line begins a record, whatever it says.
                is_first[start], before, start = True, start, start + 1
            first = first_of[end - 1] = first_of.pop(before, before)
            if start < end:
                records.setdefault(first, [messages[first]]).extend(messages[start:end])
        for first, lines in records.items():
            messages[first] = "\n".join(lines).strip("\n")
        kept = (list(compress(column, is_first)) for column in (messages, streams, times))
        return Entries(next(kept), next(kept), next(kept), attrs and list(compress(attrs, is_first)))

    def _starts(self, messages: Sequence[str]) -> bytearray:
        assert self._joining.start
        return bytearray(map(truth, map(self._joining.start.search, messages, repeat(0), repeat(SEARCHED_CHARACTERS))))

    def _join_partial_lines(self, data: bytes) -> Entries:
        parsed = [parse_line(line, self.encoding) for line in BytesIO(data) if line.strip()]
        if len(lines := list(filter(None, parsed))) < len(parsed):
            raise ValueError("the line is neither in the CRI format nor in that of Docker's json-file driver")
        groups = _partial_groups(lines)
        firsts = [lines[group[0]] for group in groups]
        return Entries(
            [_text_of(lines, group).decode(self.encoding) for group in groups],
            [line.stream for line in firsts],
            [line.time for line in firsts],
            [line.attrs for line in firsts],
        )


def _continuations(streams: list[str], is_first: bytearray) -> Iterator[tuple[str, int, int]]:
    """Yield the stream, start and end of each run of neighbouring lines that are of one stream and begin no record."""
    end = 0
    while (start := is_first.find(False, end)) >= 0:
        end = start
        stop = found if (found := is_first.find(True, start)) >= 0 else None
        for stream, run in groupby(streams[start:stop]):
            start, end = end, end + len(list(run))
            yield stream, start, end


def _groups(streams: Iterable[str], starts: Iterable[object]) -> list[list[int]]:
    """Group places by stream. A group takes its stream's places until the next one that is a start."""
    groups: list[list[int]] = []
    latest: dict[str, list[int]] = {}
    for place, (stream, is_start) in enumerate(zip(streams, starts, strict=True)):
        if is_start or stream not in latest:
            latest[stream] = group = [place]
            groups.append(group)
        else:
            latest[stream].append(place)
    return groups


def _partial_groups(lines: Sequence[Line]) -> list[list[int]]:
    starts, is_partial = [], dict[str, bool]()
    for line in lines:
        starts.append(not is_partial.get(line.stream))
        is_partial[line.stream] = line.is_partial
    return _groups([line.stream for line in lines], starts)


def _text_of(lines: Sequence[Line], group: Sequence[int]) -> bytes:
    return b"".join([lines[at].text for at in group])
