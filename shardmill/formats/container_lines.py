"""The lines that container runtimes write: those of the CRI format, and those of Docker's `json-file` driver."""

import re
from operator import add, attrgetter
from typing import Literal, NamedTuple

import msgspec

from shardmill.core.events import Event

STREAMS = ("stdout", "stderr")
_TIME = r"(\d\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)"
_CRI_LINE = re.compile(rf"{_TIME} (stdout|stderr) ([FP])(?::\S*)?(?: |$)".encode())
_BEFORE_FULL_CRI_TEXT = re.compile(rf"\n{_TIME} (stdout|stderr) F ", re.ASCII)
_FRACTION = re.compile(r"\.\d+")


class Line(NamedTuple):
    time: str
    """In ISO 8601, without the fraction of its second. Neighbouring lines then have the same, which is parsed once."""
    stream: str
    is_partial: bool
    """True if the stream's next line has more of this one."""
    text: bytes
    """It is not decoded yet, because a runtime may split a line within a character."""
    attrs: msgspec.Raw | None = None


class Entries(NamedTuple):
    """What the program wrote, as a column for each field."""

    messages: list[str]
    streams: list[str]
    times: list[str]
    attrs: list[msgspec.Raw | None] | None = None

    def as_fields(self) -> dict[str, list[str]] | list[Event]:
        columns = {"message": self.messages, "stream": self.streams, "__time__": self.times}
        if not (self.attrs and any(self.attrs)):
            return columns
        events: list[Event] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return [event | {"attrs": attrs} if attrs else event for event, attrs in zip(events, self.attrs, strict=True)]


class _DockerLine(msgspec.Struct, gc=False):
    stream: Literal["stdout", "stderr"]
    time: str
    log: str = ""
    attrs: msgspec.Raw = msgspec.Raw()


_docker = msgspec.json.Decoder(_DockerLine)


def parse_line(line: bytes, encoding: str = "utf-8") -> Line | None:
    """Return None for a line of neither format. `encoding` is the one in which the text will be decoded."""
    line = line.removesuffix(b"\n").removesuffix(b"\r")
    if found := _CRI_LINE.match(line):
        return Line((found[1] + found[2]).decode(), found[3].decode(), found[4] == b"P", line[found.end() :])
    try:
        docker = _docker.decode(line)
        text = docker.log.removesuffix("\n")
        is_partial = len(text) == len(docker.log)
        written = (text if is_partial else text.removesuffix("\r")).encode(encoding)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return Line(_FRACTION.sub("", docker.time), docker.stream, is_partial, written, docker.attrs or None)


def parse_full_lines(data: bytes, encoding: str) -> Entries | None:
    """Parse many lines at once. Return None unless all are of one format, and none is partial, blank or bad."""
    count = data.count(b"\n") + (not data.endswith(b"\n"))
    try:
        text = data.decode(encoding)
        entries = _full_docker_lines(text) if data.startswith(b"{") else _full_cri_lines(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return entries if entries and len(entries.messages) == count else None


def _full_cri_lines(text: str) -> Entries:
    text = text.replace("\r\n", "\n").removesuffix("\r") if "\r" in text else text
    parts = _BEFORE_FULL_CRI_TEXT.split("\n" + text.removesuffix("\n"))
    return Entries(parts[4::4], parts[3::4], list(map(add, parts[1::4], parts[2::4])))


def _full_docker_lines(text: str) -> Entries | None:
    lines = _docker.decode_lines(text)
    logs, streams, times, attrs = (list(map(attrgetter(name), lines)) for name in ("log", "stream", "time", "attrs"))
    # NUL marks the end of each, so that a split at "\n\0" finds as many as there are only if none is partial.
    joined = "\0".join([*logs, ""])
    if joined.count("\0") != len(logs):
        return None
    messages = (joined.replace("\r\n\0", "\n\0") if "\r" in joined else joined).split("\n\0")[:-1]
    times = _FRACTION.sub("", "\n".join(times)).split("\n")
    return Entries(messages, streams, times, attrs) if len(messages) == len(logs) == len(times) else None
