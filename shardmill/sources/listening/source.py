"""The settings that all listeners share, and how a worker finds the messages in a piece of their spool."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

import msgspec

from shardmill.batch import Layout, Piece
from shardmill.core.settings import BadSetting, Settings
from shardmill.core.variables import VARIABLE, expand, resolve_path
from shardmill.formats.lines import Text
from shardmill.job.units import byte_count, seconds
from shardmill.sources.listening.records import ReceivedLines
from shardmill.sources.listening.segments import Entry, decode_entries
from shardmill.sources.message_format import Messages
from shardmill.sources.protocol import MessageBlock, Reader, Reading, Source

if TYPE_CHECKING:
    import ssl

    from shardmill.sources.listening.server import Server

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
LARGEST_SIZE = 20 << 20
"""The most that `max_size` may be. It is what OTLP recommends, and keeps the listener within its memory."""
_BLOCK_BYTES = 1 << 20


class Tls(Settings, frozen=True):
    cert_file: str
    """The listener's certificate, followed by any intermediate ones, as PEM."""
    key_file: str = ""
    """Its private key, without a passphrase. By default it is in `cert_file`."""
    ca_file: str = ""
    """If it is given, each sender must show a certificate that one of these has signed."""

    def context(self, job_folder: Path) -> "ssl.SSLContext":
        import ssl

        paths = {key: resolve_path(path, job_folder) for key in self.__struct_fields__ if (path := getattr(self, key))}
        context, key = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "cert_file"
        # A sender that never reads would leave session tickets unread. Its `close` then resets the connection, which
        # discards its last messages.
        context.num_tickets = 0
        try:
            for key in paths:
                paths[key].open("rb").close()
            key = "cert_file"
            context.load_cert_chain(paths[key], paths.get("key_file"), password="")
            if (key := "ca_file") in paths:
                context.load_verify_locations(paths[key])
                context.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError:
            needed = "certificates" if key == "ca_file" else "a certificate, with a key that fits and has no passphrase"
            raise BadSetting(f"{paths[key]} does not hold {needed}, as PEM", "tls", key) from None
        except OSError as error:
            raise BadSetting(f"cannot read {paths[key]}: {error.strerror}", "tls", key) from None
        return context


class Listener(Source, frozen=True, kw_only=True):
    """A source that senders connect to."""

    listens: ClassVar[bool] = True
    type_name: ClassVar[str]
    takes_wide_encodings: ClassVar[bool] = False
    ways_to_restrict: ClassVar[str] = "a 'token', or client certificates with 'tls.ca_file'"

    port: Port
    """The port to listen on."""
    address: str = "127.0.0.1"
    """The IP address to listen on; `0.0.0.0` or `::` for all. Off loopback, senders must be restricted."""
    tls: Tls | None = None
    """Accept only TLS."""
    token: str = ""
    """A secret that senders must give. Write it as `${NAME}`."""
    max_size: int | str = "20MB"
    """The largest request or message, both before and after decompression. It can be at most 20MB."""
    max_connections: Annotated[int, msgspec.Meta(ge=1)] = 1000
    """Further connections wait until one of these closes."""
    idle_timeout: float | str = "60s"
    """A connection that is silent for this long is closed if it is within a message, or if another needs its place."""
    spool_limit: int | str = "1GB"
    """How much may wait on disk to be delivered. Beyond that, senders are held back."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transcoded and not self.takes_wide_encodings:
            raise BadSetting(f"{self.type_name} cannot carry {self.encoding}", "encoding")
        if not 1 << 10 <= byte_count(self.max_size, "max_size") <= LARGEST_SIZE:
            raise BadSetting(f"must be from 1KB to {LARGEST_SIZE >> 20}MB", "max_size")
        if byte_count(self.spool_limit, "spool_limit") < 1 << 10:
            raise BadSetting("must be at least 1KB", "spool_limit")
        if seconds(self.idle_timeout, "idle_timeout") <= 0:
            raise BadSetting("must be more than 0", "idle_timeout")
        if not VARIABLE.search(self.address):
            self.host()

    @property
    def restricts_senders(self) -> bool:
        return bool(self.token or (self.tls and self.tls.ca_file))

    def admits(self, sender: str) -> bool:
        """Whether a sender with this IP address may connect."""
        return True

    def host(self) -> str:
        """Return the IP address to bind, after checking that it is safe to."""
        written = expand(self.address)
        try:
            address = ip_address("127.0.0.1" if written.lower() == "localhost" else written.strip("[]"))
        except ValueError:
            raise BadSetting(f"'{written}' is not an IP address such as 127.0.0.1 or 0.0.0.0", "address") from None
        if not (address.is_loopback or self.restricts_senders):
            raise BadSetting(f"anyone who reaches {address} could send events; set {self.ways_to_restrict}", "address")
        return str(address)

    def endpoint(self, port: int | None = None) -> str:
        host = self.host()
        return f"[{host}]:{port or self.port}" if ":" in host else f"{host}:{port or self.port}"

    def describe(self) -> str:
        return f"{self.type_name} on {self.endpoint()}{' with TLS' if self.tls else ''}"

    def secret(self) -> bytes:
        """Return the token, or b'' if there is none."""
        if self.token and not expand(self.token).strip():
            raise BadSetting("is empty", "token")
        return expand(self.token).strip().encode(errors="surrogateescape")

    def check(self, reading: Reading) -> None:
        if not reading.follow:
            raise BadSetting(
                "a listener keeps no records that could be read again; to preview, give a file of sample records",
                "type",
            )
        self.check_settings(reading.job_folder)

    def check_settings(self, job_folder: Path) -> None:
        """Check what depends on variables and files. It binds no port."""
        self.host()
        self.secret()
        if self.tls:
            self.tls.context(job_folder)

    def open(self, reading: Reading) -> Reader:
        from shardmill.sources.listening.reader import SpoolReader

        return SpoolReader(self, reading)

    async def listen(self, server: "Server") -> None:
        """Called in the listener's process, to bind the ports."""
        raise NotImplementedError

    def messages_in(self, entry: Entry) -> Iterable[list[bytes]]:
        """Called in a worker. Give the messages in lists of about a megabyte at most, and no more than the entry has
        bytes.
        """
        raise NotImplementedError

    def unpack_messages(self, piece: Piece, data: bytes) -> Iterator[MessageBlock]:
        """A message's position is its block's offset plus its index there, so positions never reach the next block."""
        if piece.layout.sent is not None:  # A dead letter that is replayed.
            yield MessageBlock(data)
            return
        found, size = Messages(), 0
        for position, encoded in msgspec.msgpack.decode(data, type=list[tuple[int, memoryview]]):
            for entry in decode_entries(encoded):
                for values in self.messages_in(entry):
                    positions = range(max(position, piece.start), min(position + len(values), piece.end))
                    found.values += values[positions.start - position :][: len(positions)]
                    found.positions += positions
                    found.times += [entry.received] * len(positions)
                    position, size = position + len(values), size + sum(map(len, values)) + 64 * len(values)
                    if size >= _BLOCK_BYTES:
                        yield MessageBlock(found.payload())
                        found, size = Messages(), 0
        yield MessageBlock(found.payload())

    def json_lines(self, form: Text, data: bytes) -> bytes | None:
        is_json = self.format in ("json", "jsonl") and self.record_encoding == "utf-8"
        return data if is_json and isinstance(form, ReceivedLines) and not form.is_sample else None

    def record_format(self, layout: Layout) -> Text:
        return ReceivedLines(self, layout, is_json=self.format != "text")
