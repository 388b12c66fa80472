"""Where a job's alerts are kept. Entries are JSON, which `shardmill.alerts` interprets.

The hashes are `rules` (the job file's list under `file`, the others under `saved:<name>`), `states`, `silences`,
`notices` and `claims`; `history` is a list of the newest 1,000 entries.
"""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from shardmill.batch import REPLAY
from shardmill.ledger.job import JobLedger
from shardmill.ledger.keys import Keys
from shardmill.ledger.server.connection import Client, run_script

Table = Literal["rules", "states", "silences", "notices"]
FILE_RULES = "file"


class Replays(NamedTuple):
    last: float
    """When dead letters were last replayed, or 0."""
    events: int
    """How many have been replayed in all."""


def read_replays(ledger: JobLedger) -> Replays:
    last, events = 0.0, 0
    for host in ledger.hosts():
        for _, milliseconds in ledger.client.zrange(host.keys.replayed, -1, -1, withscores=True):
            last = max(last, float(milliseconds) / 1000)
        events += int(ledger.client.hget(host.keys.counts + REPLAY, "ingest") or 0)
    return Replays(last, events)


class AlertLedger:
    def __init__(self, client: Client, job: str) -> None:
        self._client, self._keys = client, Keys(job, "")
        self._holder = uuid.uuid4().hex

    def read(self, *tables: Table) -> list[dict[str, bytes]]:
        pipeline = self._client.pipeline()
        for table in tables:
            pipeline.hgetall(self._keys.alerts + table)
        return [{field.decode(): entry for field, entry in found.items()} for found in pipeline.execute()]

    def put(self, table: Table, field: str, entry: object) -> None:
        self._client.hset(self._keys.alerts + table, field, msgspec.json.encode(entry))

    def remove(self, table: Table, field: str) -> bool:
        return bool(self._client.hdel(self._keys.alerts + table, field))

    def set_file_rules(self, rules: Sequence[Mapping[str, Any]]) -> None:
        """Store the job file's rules as they were written, with `${NAME}` unresolved."""
        self.put("rules", FILE_RULES, rules)

    def history(self, limit: int) -> list[bytes]:
        return list(self._client.lrange(f"{self._keys.alerts}history", 0, limit - 1)) if limit > 0 else []

    def claim(self, table: Table, field: str, seen: bytes, seconds: float) -> bool:
        """Reserve an entry for this evaluator for a while. Return False if it has changed or another has
        reserved it.
        """
        arguments = {"table": table, "field": field, "holder": self._holder, "milliseconds": int(seconds * 1000)}
        return bool(run_script(self._client, "alert_claim", self._keys, arguments, seen))

    def swap(
        self,
        table: Table,
        field: str,
        seen: bytes,
        entry: object | None,
        history: Sequence[object] = (),
        notices: Mapping[str, object] | None = None,
    ) -> bool:
        """Replace an entry, or remove it if `entry` is None. Do nothing and return False if it is no longer `seen`."""
        arguments = {
            "table": table,
            "field": field,
            "history": [msgspec.json.encode(each).decode() for each in history],
            "notices": {id: msgspec.json.encode(each).decode() for id, each in (notices or {}).items()},
        }
        new = b"" if entry is None else msgspec.json.encode(entry)
        return bool(run_script(self._client, "alert_swap", self._keys, arguments, seen, new))
