"""Carries samples of live events from workers to whoever watches. They pass through Redis, and are not stored."""

from collections.abc import Iterator

import msgspec

from shardmill.ledger.keys import Keys
from shardmill.ledger.server.connection import Client


class TapSample(msgspec.Struct, frozen=True):
    host: str
    shard: str
    record: str
    targets: dict[str, msgspec.Raw]
    """The record's events, as a JSON array for each target. It is empty if the record was dropped, or failed."""
    failure: str | None


def watch(client: Client, job: str) -> Iterator[list[TapSample]]:
    """Yield each batch's samples. An empty list comes once workers can see the watcher, and in each quiet second."""
    with client.pubsub(ignore_subscribe_messages=True) as channel:
        channel.subscribe(Keys(job, "").tap)
        while True:
            message = channel.get_message(timeout=1)
            yield msgspec.json.decode(message["data"], type=list[TapSample]) if message else []
