"""The settings of the `http` source, and how a worker finds the records in a request's body."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, ClassVar, Literal

from msgspec import Raw, json

from shardmill.batch import Layout, Piece
from shardmill.core.settings import BadSetting
from shardmill.formats.lines import Text
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.http.json_bodies import documents_in, elements_of
from shardmill.sources.listening.records import in_lists, kept_in, lines_of, malformed
from shardmill.sources.listening.segments import Entry
from shardmill.sources.listening.source import Listener
from shardmill.sources.protocol import MessageBlock

if TYPE_CHECKING:
    from shardmill.sources.listening.server import Server

_decode_object = json.Decoder(dict[str, Raw]).decode
_ARRAY_START = ord("[")


class Http(Listener, frozen=True, kw_only=True):
    """Events in the body of a POST to any path."""

    type_name: ClassVar[str] = "http"
    takes_wide_encodings: ClassVar[bool] = True

    format: Literal["text", "jsonl", "json"] = "text"  # type: ignore[assignment]
    """`text` puts each line into `message`. `jsonl` and `json` both take objects and arrays of objects. Where a body is
    not valid JSON, `jsonl` goes line by line, and `json` makes one dead letter of it."""
    records: str = ""
    """For `json`: the member that holds the array of records; `a.b` reaches into nested objects."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.records and self.format != "json":
            raise BadSetting("applies only to format: json", "records")

    async def listen(self, server: "Server") -> None:
        from shardmill.sources.listening.requests import Receiver

        Receiver(server).listen()

    def messages_in(self, entry: Entry) -> Iterable[list[bytes]]:
        body = entry.body
        assert isinstance(body, bytes)
        if self.transcoded:
            try:
                body = body.decode(self.encoding).encode()
            except UnicodeError:
                return [[malformed(f"the request is not valid {self.encoding.upper()}", body)]]
        body = body.removeprefix(codecs.BOM_UTF8)
        if self.format != "text":
            try:
                return in_lists(self._records_in(documents_in(body)))
            except (ValueError, RecursionError) as error:
                if self.format == "json":
                    cause = str(error).removeprefix("JSON is malformed: ") if isinstance(error, ValueError) else None
                    return [[malformed(f"the request is not valid JSON: {cause or 'it is nested too deeply'}", body)]]
        return lines_of(body if b"\n" in body else body.replace(b"\r", b"\n"))

    def unpack_messages(self, piece: Piece, data: bytes) -> Iterator[MessageBlock]:
        """A replay reads a request that failed as a whole anew, since `format` or `records` may have been mended."""
        if piece.layout.sent is None or self.transcoded or (body := kept_in(data.removesuffix(b"\n"))) is None:
            return super().unpack_messages(piece, data)
        messages = chain.from_iterable(self.messages_in(Entry(piece.layout.sent, "", body)))
        return (MessageBlock(message + b"\n") for message in messages)

    def record_format(self, layout: Layout) -> Text:
        if self.format == "json" and not layout.messages:  # A sample file, which a preview has cut into records.
            return ByteSource.reading_like(self).record_format(layout)
        return super().record_format(layout)

    def _records_in(self, documents: Iterable[Raw]) -> Iterator[bytes]:
        for document in map(bytes, documents):
            try:
                found = _member(document, self.records) if self.records else document
                records = elements_of(bytes(found)) if memoryview(found)[0] == _ARRAY_START else (found,)
            except (KeyError, ValueError, RecursionError):
                yield malformed(f"the request has no records at '{self.records}'", document)
            else:
                yield from map(bytes, records)


def _member(document: bytes | Raw, path: str) -> Raw:
    members = _decode_object(document)
    outer, _, inner = path.partition(".")
    return members[path] if path in members or not inner else _member(members[outer], inner)
