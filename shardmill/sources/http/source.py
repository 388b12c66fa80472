"""The settings of the `http` source, and how a worker finds the records in a request's body."""

import codecs
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, ClassVar, Literal

from msgspec import DecodeError, Raw, json

from shardmill.core.settings import BadSetting
from shardmill.sources.listening.records import in_lists, lines_of, malformed
from shardmill.sources.listening.segments import Entry
from shardmill.sources.listening.source import Listener

if TYPE_CHECKING:
    from shardmill.sources.listening.server import Server

_decode_documents = json.Decoder(Raw).decode_lines
_decode_array = json.Decoder(list[Raw]).decode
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
                return in_lists(self._records_in(_decode_documents(body)))
            except (DecodeError, RecursionError) as error:
                if self.format == "json":
                    cause = str(error).removeprefix("JSON is malformed: ") if isinstance(error, DecodeError) else None
                    return [[malformed(f"the request is not valid JSON: {cause or 'it is nested too deeply'}", body)]]
        return lines_of(body if b"\n" in body else body.replace(b"\r", b"\n"))

    def _records_in(self, documents: Iterable[Raw]) -> Iterator[bytes]:
        for document in map(bytes, documents):
            try:
                found = _member(document, self.records) if self.records else document
                records = _decode_array(found) if memoryview(found)[0] == _ARRAY_START else (found,)
            except (KeyError, ValueError, RecursionError):
                yield malformed(f"the request has no records at '{self.records}'", document)
            else:
                yield from map(bytes, records)


def _member(document: bytes | Raw, path: str) -> Raw:
    members = _decode_object(document)
    outer, _, inner = path.partition(".")
    return members[path] if path in members or not inner else _member(members[outer], inner)
