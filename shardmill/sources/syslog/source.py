"""The settings of the `syslog` source, and how a worker turns its messages into events."""

from collections.abc import Iterable, Sequence
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shardmill.batch import Layout
from shardmill.core.events import Event, parse_event, text_of
from shardmill.core.settings import BadSetting
from shardmill.core.syslog import FIELDS, parse_syslog
from shardmill.formats.lines import Columns, Decoded, Text
from shardmill.sources.listening.records import ReceivedLines, in_lists, lines_of
from shardmill.sources.listening.segments import Entry
from shardmill.sources.listening.source import Listener

if TYPE_CHECKING:
    from shardmill.sources.listening.server import Server

_SENDER = "\0from "
"""With `origin`, this and the sender's address follow each message, so that a dead letter keeps the address too."""


class Syslog(Listener, frozen=True, kw_only=True):
    """Syslog messages over UDP, TCP and TLS."""

    type_name: ClassVar[str] = "syslog"
    ways_to_restrict: ClassVar[str] = "'allow' to the senders' networks, a 'token', or over TCP alone 'tls.ca_file'"

    format: Literal["syslog", "text", "jsonl"] = "syslog"  # type: ignore[assignment]
    """`syslog` gives the fields that `e_syslog` does, and fails what is not syslog. `text` puts the whole message into
    `message`, and with `jsonl` it is one JSON object."""
    protocol: Literal["tcp", "udp", "both"] | None = None
    """By default both, or with `tls` only TCP."""
    allow: list[str] | None = None
    """The addresses and networks that may send, such as `10.0.0.0/8`."""
    max_size: int | str = "1MB"
    """The longest message. A longer one becomes a dead letter that keeps this much of it."""

    def __post_init__(self) -> None:
        if self.allow == []:
            raise BadSetting("give at least one network", "allow")
        _networks(*self.allow or ())
        if self.tls and self.protocol == "udp":
            raise BadSetting("applies only to TCP", "tls")
        super().__post_init__()

    @property
    def takes_tcp(self) -> bool:
        return self.protocol != "udp"

    @property
    def takes_udp(self) -> bool:
        return self.protocol != "tcp" if self.protocol else not self.tls

    @property
    def restricts_senders(self) -> bool:
        return bool(self.allow or self.token or (super().restricts_senders and not self.takes_udp))

    def admits(self, sender: str) -> bool:
        return not self.allow or any(ip_address(sender) in network for network in _networks(*self.allow))

    def describe(self) -> str:
        protocols = ["TLS" if self.tls else "TCP"] * self.takes_tcp + ["UDP"] * self.takes_udp
        return f"syslog on {self.endpoint()} ({' and '.join(protocols)})"

    async def listen(self, server: "Server") -> None:
        from shardmill.sources.syslog.server import listen

        listen(self, server)

    def messages_in(self, entry: Entry) -> Iterable[list[bytes]]:
        lists = lines_of(entry.body) if isinstance(entry.body, bytes) else in_lists(map(_trimmed, entry.body))
        if not self.origin:
            return lists
        sender = (_SENDER + entry.sender).encode()
        return ([message + sender for message in messages if message.strip()] for messages in lists)

    def record_format(self, layout: Layout) -> Text:
        return _SyslogLines(self, layout)


@cache
def _networks(*written: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(each, strict=False) for each in written]
    except ValueError as error:
        raise BadSetting(f"{error}; write 192.0.2.7 or 10.0.0.0/8", "allow") from None


def _trimmed(message: bytes) -> bytes:
    return message.rstrip(b"\0\r\n")


class _SyslogLines(ReceivedLines):
    def __init__(self, source: Syslog, layout: Layout) -> None:
        super().__init__(source, layout, is_json=False)
        self._format, self._has_senders = source.format, source.origin and layout.messages

    def decode(self, data: bytes) -> Decoded:
        decoded = super().decode(data)
        if self._format == "text" and not self._has_senders:
            return decoded
        columns = decoded if isinstance(decoded, dict) else _as_columns(decoded)
        texts = columns.pop("message", ())
        if self._has_senders and texts:
            # A dead letter from before `origin` was set has no sender.
            parts = (text.rpartition(_SENDER) if _SENDER in text else (text, "", "") for text in texts)
            texts, _, columns["__source__"] = zip(*parts, strict=True)
        if self._format == "text":
            return {"message": texts, **columns}
        if self._format == "jsonl":
            rows = zip(texts, *columns.values(), strict=True)
            return [dict(zip(columns, row[1:], strict=True)) | parse_event(row[0]) for row in rows]
        return _parsed(texts, columns)


def _as_columns(events: list[Event]) -> Columns:
    return {name: [text_of(event[name]) for event in events] for name in (events[0] if events else ())}


def _parsed(texts: Sequence[str], more: Columns) -> Decoded:
    """Return columns, which the rules take faster, unless the messages differ in which fields they have."""
    rows: list[Any] = list(map(parse_syslog, texts))
    if None in rows:
        raise ValueError("the message begins with neither a syslog priority nor a time; 'format: text' would take it")
    if not rows:
        return []
    found = zip(FIELDS, zip(*rows, strict=True), strict=True)
    columns = {name: column for name, column in found if column.count(None) < len(rows)} | more
    if not any(None in column for column in columns.values()):
        return columns
    events = zip(*columns.values(), strict=True)
    return [{name: part for name, part in zip(columns, parts, strict=True) if part is not None} for parts in events]
