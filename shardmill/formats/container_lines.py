"""The lines that container runtimes write: those of the CRI format, and those of Docker's `json-file` driver."""

import re
from typing import Literal, NamedTuple

import msgspec
import pcre2

from shardmill.core.events import Event

STREAMS = ("stdout", "stderr")
_TIME = r"(\d\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)"
_CRI_LINE = re.compile(rf"{_TIME} (stdout|stderr) ([FP])(?::\S*)?(?: |$)".encode())
_BEFORE_FULL_CRI_TEXT = pcre2.compile(rf"(*LF)^{_TIME} (stdout|stderr) F ".encode(), pcre2.MULTILINE)
_FULL_DOCKER_LINE = pcre2.compile(
    rb'(*LF)^\{"log":("(?:[^"\\\n]++|(?!(?:\\r)?\\n")\\.)*+)(?:\\r)?\\n",'
    rb'"stream":("stdout"|"stderr"),"time":"%b"\}$' % _TIME.encode(),
    pcre2.MULTILINE,
)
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


_decode_docker = msgspec.json.Decoder(_DockerLine).decode
_decode_strings = msgspec.json.Decoder(list[str]).decode


def parse_line(line: bytes, encoding: str = "utf-8") -> Line | None:
    """Return None for a line of neither format. `encoding` is the one in which the text will be decoded."""
    line = line.removesuffix(b"\n").removesuffix(b"\r")
    if found := _CRI_LINE.match(line):
        return Line((found[1] + found[2]).decode(), found[3].decode(), found[4] == b"P", line[found.end() :])
    try:
        docker = _decode_docker(line)
        text = docker.log.removesuffix("\n")
        is_partial = len(text) == len(docker.log)
        written = (text if is_partial else text.removesuffix("\r")).encode(encoding)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return Line(_FRACTION.sub("", docker.time), docker.stream, is_partial, written, docker.attrs or None)


def parse_full_lines(data: bytes, encoding: str) -> Entries | None:
    """Parse many lines at once. Return None unless all are of one format in its usual form, and none is partial.

    One substitution rewrites the lines so that a single call gives the texts of all three columns.
    """
    data = data.replace(b"\r\n", b"\n").removesuffix(b"\r") if b"\r" in data else data
    try:
        if data.startswith(b"{"):
            rewritten, count = _FULL_DOCKER_LINE.subn(rb'"$3$4",$2,$1",', data)
            texts = _decode_strings(b'[%b""]' % rewritten)
        else:
            rewritten, count = _BEFORE_FULL_CRI_TEXT.subn(rb"$1$2\n$3\n", data)
            texts = rewritten.decode(encoding).split("\n") + [""] * (not data.endswith(b"\n"))
    except (ValueError, msgspec.DecodeError, pcre2.LibraryError):
        return None
    return Entries(texts[2::3], texts[1::3], texts[:-1:3]) if len(texts) == 3 * count + 1 else None
