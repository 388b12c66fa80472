"""A window in which the query fails gives one record in place of its rows, and that becomes a dead letter."""

import msgspec

from shardmill.formats.lines import Decoded
from shardmill.sources.message_format import MessageLines
from shardmill.sources.rollup.grid import time_text
from shardmill.sources.rollup.task import Files

REVISION = "__revision__"
FAILED_WINDOW = "the query failed in the window from"
"""How the reason of such a dead letter begins."""
_OPENING = b'{"__failure__":'
"""A row begins with its time, so none can be taken for a failure."""


class Failure(msgspec.Struct, frozen=True, rename={"reason": "__failure__", "start": "__time__", "revision": REVISION}):
    """It has all that a replay needs to compute the window again."""

    reason: str
    start: int
    end: int
    revision: int
    files: Files

    @classmethod
    def first_in(cls, lines: bytes) -> "Failure | None":
        if (start := (b"\n" + lines).find(b"\n" + _OPENING)) < 0:
            return None
        return msgspec.json.decode(lines[start:].partition(b"\n")[0], type=cls)

    def record(self) -> bytes:
        return msgspec.json.encode(self)


class RowLines(MessageLines):
    def decode(self, data: bytes) -> Decoded:
        if failure := Failure.first_in(data):
            raise ValueError(f"{FAILED_WINDOW} {time_text(failure.start)}: {failure.reason}")
        return super().decode(data)
