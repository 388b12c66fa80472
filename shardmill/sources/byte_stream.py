"""Cuts pieces from any shard that is a run of bytes: a file, an archive, standard input."""

import codecs
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from shardmill.batch import Layout, Shard
from shardmill.durable import make_folder, write_file
from shardmill.formats.bare_returns import as_line_feeds, has_bare_returns
from shardmill.formats.csv_header import find_header
from shardmill.formats.cutting import Read, chunks, find_cut, is_oversize
from shardmill.formats.signatures import refuse_other_kinds
from shardmill.job.units import seconds
from shardmill.sources.protocol import Damaged, Source

_GLANCE_BYTES = 4 << 10
_HEAD_BYTES = 256 << 10

Pull = Callable[[], bytes]
"""The next bytes of a stream, or none if there are no more for now."""


def _keep_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("shardmill.keep", _keep_bad_bytes)


def as_utf8(pull: Pull, encoding: str) -> Pull:
    """Transcode a stream. Bad bytes become invalid UTF-8, so that their record fails alone and keeps them."""
    decoder = codecs.getincrementaldecoder(encoding)("shardmill.keep")

    def pull_utf8() -> bytes:
        while raw := pull():
            if text := decoder.decode(raw):
                return text.encode("utf-8", "surrogatepass")
        return b""

    return pull_utf8


def layout_of(shard: Shard, source: Source, read: Read, *, finished: bool) -> Layout | None:
    """None while there is too little of the shard to tell, or nothing in it but blank lines."""
    known = shard.layout
    if known and (source.format == "csv") == bool(known.columns):
        return known
    head = read(0, _GLANCE_BYTES)
    if len(head) == _GLANCE_BYTES and (source.format == "csv" or b"\n" not in head):
        head = read(0, _HEAD_BYTES)
    may_grow = not finished and len(head) < _HEAD_BYTES and b"\n" not in head
    if may_grow and (len(head) < len(codecs.BOM_UTF8) or has_bare_returns(head)):
        return None
    try:
        if has_bare_returns(head):
            layout = _read_layout(as_line_feeds(head), source, finished)
            return layout and replace(layout, bare_returns=True)
        return _read_layout(head, source, finished)
    except ValueError as error:
        raise Damaged(str(error)) from None


def _read_layout(head: bytes, source: Source, finished: bool) -> Layout | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not source.transcoded:
        raise ValueError("it begins with a UTF-16 byte-order mark; set 'encoding: utf-16' in the job's source")
    mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    refuse_other_kinds(head[mark:], is_json=source.format == "jsonl")
    if source.format != "csv":
        return Layout(mark)
    if source.columns:
        return Layout(mark, source.delimiter or ",", tuple(source.columns))
    is_full = len(head) >= _HEAD_BYTES
    lines = head[mark:] if finished and not is_full else head[mark : head.rfind(b"\n") + 1]
    header = find_header(lines, source.record_encoding, source.delimiter)
    if header is None and is_full:
        raise ValueError(f"no header ends within the limit of its first {_HEAD_BYTES >> 10} KB")
    if header is None or (not (finished or is_full) and len(header.columns) == 1 and lines.count(b"\n") < 3):
        return None  # A single line with a single cell may yet prove to be a title.
    return replace(header, body=mark + header.body)


def next_end(
    source: Source, layout: Layout, read: Read, start: int, wanted: int, *, finished: bool, idle: float
) -> int:
    """Where the next piece ends. `idle` is how long the shard has not grown, which releases a held last record."""
    form = source.record_format(layout)
    finished = finished or (source.flush_after is not None and idle >= seconds(source.flush_after))
    end = find_cut(read, form, start, wanted, finished=finished)
    if end == start and source.multiline and idle >= seconds(source.multiline.flush_after):
        whole = find_cut(read, form, start, wanted, finished=True)
        if whole > start and read(whole - 1, 1) == b"\n":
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
