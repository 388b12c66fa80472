"""The settings of the `otlp` source, and how a worker turns a request into events."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from msgspec import json

from shardmill.core.settings import BadSetting
from shardmill.errors import MissingDependency
from shardmill.sources.listening.records import in_lists, malformed
from shardmill.sources.listening.segments import Entry
from shardmill.sources.listening.source import Listener, Port

if TYPE_CHECKING:
    from shardmill.sources.listening.server import Server


class Otlp(Listener, frozen=True, kw_only=True):
    """OpenTelemetry logs, by POST to `/v1/logs` as protobuf or JSON, and by gRPC."""

    type_name: ClassVar[str] = "otlp"

    format: Literal["jsonl"] = "jsonl"
    """Each record is a JSON object of its fields, in dead letters and in the input of a preview."""
    grpc_port: Port | None = None
    """A second port, for gRPC. The usual one is 4317. Its requests can have at most 8MB."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grpc_port == self.port:
            raise BadSetting("must differ from 'port'", "grpc_port")
        if self.record_encoding != "utf-8":
            raise BadSetting("OTLP is always UTF-8", "encoding")

    def describe(self) -> str:
        return super().describe() + (f", and for gRPC on {self.endpoint(self.grpc_port)}" if self.grpc_port else "")

    def check_settings(self, job_folder: Path) -> None:
        super().check_settings(job_folder)
        _require_driver()

    async def listen(self, server: "Server") -> None:
        from shardmill.sources.otlp.server import OtlpReceiver

        OtlpReceiver(server).listen()
        if self.grpc_port:
            from shardmill.sources.otlp.grpc_server import listen

            await listen(self, server)

    def messages_in(self, entry: Entry) -> Iterable[list[bytes]]:
        _require_driver()
        from shardmill.formats.otlp import events_of
        from shardmill.sources.otlp.requests import decode_parts

        assert isinstance(entry.body, bytes)
        try:
            parts = decode_parts(entry.body, entry.kind)
        except RecursionError:  # In an unknown field. The listener had more of its stack left.
            return [[malformed("the request is nested too deeply", entry.body)]]
        return in_lists(json.encode(event) for part in parts for event in events_of(part))


@cache
def _require_driver() -> None:
    if not (find_spec("grpc") and find_spec("opentelemetry") and find_spec("opentelemetry.proto")):
        raise MissingDependency("the otlp source needs: pip install 'shardmill[otlp]'")
