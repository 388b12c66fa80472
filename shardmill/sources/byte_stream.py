"""Cuts pieces from any shard that is a run of bytes: a file, an archive, standard input."""

import codecs
from bisect import bisect_right
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from shardmill.batch import Layout, Shard
from shardmill.core.durable import make_folder, write_file
from shardmill.formats.bare_returns import as_line_feeds, has_bare_returns
from shardmill.formats.container_lines import parse_line
from shardmill.formats.csv_header import find_header
from shardmill.formats.cutting import Read, SelfCutting, after_nuls, chunks, find_cut, in_memory, is_oversize
from shardmill.formats.lines import Text
from shardmill.formats.signatures import refuse_other_kinds
from shardmill.formats.w3c import W3cRows, find_fields
from shardmill.job.units import seconds
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.protocol import Damaged

LARGEST_DELEGATED_BYTES = 128 << 20
"""The producer decompresses a larger archive itself. A worker reads up to 256 MB of content for one batch, and each
further batch would have to decompress all that came before it again.
"""
USUAL_COMPRESSION = 8
_PEEK_BYTES = 4 << 10
_HEAD_BYTES = 256 << 10

Pull = Callable[[], bytes]
"""A function that returns the next bytes of a stream, or none if there are no more for now."""


def _keep_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("shardmill.keep", _keep_bad_bytes)


def as_utf8(pull: Pull, encoding: str) -> Pull:
    """Convert a stream to UTF-8. Undecodable bytes become invalid UTF-8, so only their record fails, and keeps them."""
    decoder = codecs.getincrementaldecoder(encoding)("shardmill.keep")

    def pull_utf8() -> bytes:
        while raw := pull():
            if text := decoder.decode(raw):
                return text.encode("utf-8", "surrogatepass")
        return b""

    return pull_utf8


class Decoding(Protocol):
    @property
    def damage(self) -> str: ...

    def read(self, offset: int, length: int) -> bytes: ...


class Extent(NamedTuple):
    """The bounds of the next piece."""

    start: int
    end: int
    layout: Layout
    shard_layout: Layout | None
    """The layout to store for the shard. For W3C logs it has more than the piece's own."""


def next_extent(
    source: ByteSource,
    known: Layout | None,
    read: Read,
    start: int,
    wanted: int,
    *,
    finished: bool,
    idle: float = 0,
    stop: int | None = None,
) -> Extent | None:
    """The next whole records from `start`, about `wanted` bytes, or None if there are none yet.

    `known` is the shard's layout so far. Unless the shard is `finished`, its last record is held back until it has been
    `idle` for long enough. An extent is empty if it only passes over a header, blank lines or NULs. `stop` is where
    another piece ends, if `read` ends there.
    """
    layout = layout_of(known, source, read, finished=finished)
    if layout is None:
        end = find_cut(read, Text("utf-8"), start, wanted, finished=True) if finished else start
        return Extent(end, end, Layout(), None) if end > start else None
    first = after_nuls(read, max(start, layout.body))
    if not finished and not read(first, 1):  # NULs at the end may be room that the writer has yet to fill.
        first = max(start, layout.body)
        return Extent(first, first, layout, layout) if first > start else None
    form = source.record_format(layout)
    finished = finished or (source.flush_after is not None and idle >= seconds(source.flush_after))
    if isinstance(form, SelfCutting):
        try:
            first, end = form.next_piece(read, first, wanted, finished=finished, idle=idle, stop=stop)
        except ValueError as error:
            raise Damaged(str(error)) from None
    else:
        end = _next_end(source, form, read, first, wanted, finished=finished, idle=idle)
    if end <= start:
        return None
    return (
        _within_section(source, layout, read, first, end)
        if source.format == "w3c"
        else Extent(first, end, layout, layout)
    )


def next_extent_of_finished(
    source: ByteSource, known: Layout | None, content: Decoding, start: int, wanted: int, stop: int | None
) -> Extent | None:
    """Like `next_extent` for content that will not grow. If it ends in damage, its last record may be only a part, and
    is left out.
    """
    read = up_to(content.read, stop)
    extent = next_extent(source, known, read, start, wanted, finished=True, stop=stop)
    if extent and content.damage and not content.read(extent.end, 1):
        return next_extent(source, extent.shard_layout, read, start, wanted, finished=False)
    return extent


def layout_of(known: Layout | None, source: ByteSource, read: Read, *, finished: bool) -> Layout | None:
    """Return the shard's layout, or None while it is too short to tell or has only blank lines."""
    if known and (source.format == "csv", source.format == "w3c") == (bool(known.delimiter), bool(known.sections)):
        is_renamed = source.columns and len(source.columns) == len(known.columns)
        return replace(known, columns=tuple(source.columns or ())) if is_renamed else known
    start = after_nuls(read, 0)
    head = read(start, _PEEK_BYTES)
    has_lines = not source.has_documents
    if len(head) == _PEEK_BYTES and has_lines and (source.format in ("csv", "w3c") or b"\n" not in head):
        head = read(start, _HEAD_BYTES)
    may_grow = not finished and len(head) < _HEAD_BYTES and b"\n" not in head
    bare_returns = has_bare_returns(head) and source.format not in ("json", "container")
    if may_grow and (len(head) < len(codecs.BOM_UTF8) or bare_returns):
        return None
    try:
        layout = _read_layout(as_line_feeds(head) if bare_returns else head, source, finished)
    except ValueError as error:
        raise Damaged(str(error)) from None
    return layout and replace(layout, body=start + layout.body, bare_returns=bare_returns)


def _read_layout(head: bytes, source: ByteSource, finished: bool) -> Layout | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not source.transcoded:
        raise ValueError("it begins with a UTF-16 byte-order mark; set 'encoding: utf-16' in the job's source")
    mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    refuse_other_kinds(head[mark:], is_json=source.format == "jsonl")
    if source.format == "container" and has_bare_returns(head) and parse_line(head.split(b"\r")[1]):
        raise ValueError("its lines end with a carriage return alone, which no container runtime writes")
    if source.format not in ("csv", "w3c"):
        return Layout(mark)
    is_full = len(head) >= _HEAD_BYTES
    lines = head[mark:] if finished and not is_full else head[mark : head.rfind(b"\n") + 1]
    if source.format == "w3c":
        header = _w3c_header(lines, source.record_encoding)
    else:
        header = _csv_header(lines, source, may_grow=not (finished or is_full))
    if header is None and is_full:
        raise ValueError(f"no header ends within the limit of its first {_HEAD_BYTES >> 10} KB")
    return header and replace(header, body=mark + header.body)


def _csv_header(lines: bytes, source: ByteSource, *, may_grow: bool) -> Layout | None:
    columns = tuple(source.columns or ())
    header = find_header(lines, source.record_encoding, source.delimiter, columns, may_grow=may_grow)
    if columns:
        return header or (None if may_grow else Layout(0, source.delimiter or ",", columns))
    may_be_title = header and may_grow and len(header.columns) == 1 and lines.count(b"\n") < 3
    return None if may_be_title else header


def _w3c_header(lines: bytes, encoding: str) -> Layout | None:
    first_row = next(W3cRows(encoding, ()).records(lines), (len(lines), b""))[0]
    if fields := list(find_fields(in_memory(lines), 0, first_row, encoding)):
        return Layout(first_row, sections=((0, fields[-1][1]),))
    if first_row < len(lines):
        raise ValueError("no #Fields line comes before its first row, so it is not in the W3C format")
    return None


def _within_section(source: ByteSource, layout: Layout, read: Read, start: int, end: int) -> Extent:
    """End the piece where the columns change, because a piece has one set of columns.

    The producer has to search for `#Fields` lines itself, since a worker does not see what comes before its piece.
    """
    sections = list(layout.sections)
    try:
        for offset, columns in find_fields(read, max(layout.searched, layout.body), end, source.record_encoding):
            if columns != sections[-1][1]:
                sections.append((offset, columns))
    except ValueError as error:
        raise Damaged(str(error)) from None
    whole = replace(layout, sections=tuple(sections), searched=max(layout.searched, end))
    place = bisect_right(sections, start, key=itemgetter(0))
    end = min(end, sections[place][0]) if place < len(sections) else end
    return Extent(
        start, end, Layout(layout.body, columns=sections[place - 1][1], bare_returns=layout.bare_returns), whole
    )


def _next_end(
    source: ByteSource, form: Text, read: Read, start: int, wanted: int, *, finished: bool, idle: float
) -> int:
    end = find_cut(read, form, start, wanted, finished=finished)
    if not finished and source.multiline and idle >= seconds(source.multiline.flush_after):
        whole = find_cut(read, form, start, wanted, finished=True)
        if whole > end and read(whole - 1, 1) == b"\n":
            return whole
    return end


def keep_if_oversize(read: Read, shard: Shard, start: int, end: int, state_folder: Path) -> str:
    """Copy a record that is over the limit into the state folder and return its path there; else return ''."""
    if not is_oversize(read, start, end):
        return ""
    kept = Path("oversize", f"{shard.id}-{start}")
    make_folder(state_folder / kept.parent)
    write_file(state_folder / kept, chunks(read, start, end))
    return str(kept)


def up_to(read: Read, limit: int | None) -> Read:
    if limit is None:
        return read
    return lambda offset, length: read(offset, min(length, limit - offset)) if offset < limit else b""
