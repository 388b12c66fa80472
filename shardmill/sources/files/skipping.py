"""Finds where a job with `start: end` begins in a file."""

from contextlib import suppress

from shardmill.batch import Layout
from shardmill.formats.cutting import find_cut
from shardmill.formats.lines import Text
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import next_extent, up_to
from shardmill.sources.files.content import Content
from shardmill.sources.parquet.row_groups import RowGroupCutter
from shardmill.sources.protocol import Damaged

_STEP_BYTES = 1 << 20


def skip_records(source: ByteSource, content: Content, size: int) -> tuple[int, int]:
    """Return the end of the whole records that the file had at `size` stored bytes, and before it an offset from which
    the content can still be read cheaply. Damage is reported only once the shard is read.
    """
    read, start, end = up_to(content.read, None if content.streamed else size), 0, 0
    with suppress(Damaged):
        if source.format == "parquet":
            extent = RowGroupCutter().next_extent(None, content.read_stored, size, 0, size, finished=False)
            end = extent.end if extent else 0
        elif source.format == "json":
            layout: Layout | None = None
            while extent := next_extent(source, layout, read, end, _STEP_BYTES, finished=False):
                start, end, layout = end, extent.end, extent.shard_layout
        else:
            at = 0 if content.streamed else max(0, size - _STEP_BYTES)
            while (further := find_cut(read, Text("utf-8"), at, _STEP_BYTES, finished=content.compressed)) > at:
                start, at, end = at, further, further
    return start if content.streamed else 0, end
