"""The settings of the `forward` source."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from shardmill.sources.listening.records import in_lists
from shardmill.sources.listening.segments import Entry
from shardmill.sources.listening.source import Listener

if TYPE_CHECKING:
    from shardmill.sources.listening.server import Server


class Forward(Listener, frozen=True, kw_only=True):
    """Fluentd's forward protocol, as Fluent Bit, Docker and the fluent-logger libraries send it. The `token` is its
    shared key.
    """

    type_name: ClassVar[str] = "forward"

    format: Literal["jsonl"] = "jsonl"
    """Each record is a JSON object of its fields, in dead letters and in the input of a preview."""

    async def listen(self, server: "Server") -> None:
        from shardmill.sources.forward.server import listen

        listen(server)

    def messages_in(self, entry: Entry) -> Iterable[list[bytes]]:
        from shardmill.sources.forward.events import events_in

        assert isinstance(entry.body, bytes)
        return in_lists(events_in(entry.body))
