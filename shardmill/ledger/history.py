"""Reads the figures over time that lua/prelude.lua records."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from shardmill.ledger.keys import Keys
from shardmill.ledger.metrics import Incident, ShardCounts
from shardmill.ledger.server.connection import Client, run_script
from shardmill.ledger.views import as_counts

MINUTE, HALF_HOUR, HOUR, DAY = 60, 1800, 3600, 86400
KEPT_SECONDS = 31 * DAY
DETAIL_SECONDS = 2 * DAY - MINUTE
"""Latencies, figures per target and exceptions are kept by the minute for this long, and afterwards by the half hour.
"""
CATCH_UP = "catch-up:"
"""The prefix of the counters that backfills and replays record, which keeps them apart from the live job's."""
_PERIODS_PER_SCRIPT = 120
"""Long ranges are read in several calls, because Redis serves no other client while a script runs."""

Steps = dict[int, Counter[str]]
"""Figures by the start time of their step. Steps without any figures are left out."""

_decode_steps = msgspec.json.Decoder(dict[int, dict[str, int]], strict=False).decode
_decode_shard_counts = msgspec.json.Decoder(list[ShardCounts]).decode


class Group(NamedTuple):
    """The newest exception of one group of similar exceptions."""

    newest: Incident
    spec: str
    """The version of the spec under which it occurred, if a batch reported it."""


@dataclass(frozen=True)
class History:
    """Reads one job's figures. Every time range is widened to whole steps."""

    client: Client
    keys: Keys

    def minutes(self, start: float, end: float, step: int = MINUTE, *, detail: bool = False) -> Steps:
        prefixes = [self.keys.minute, *([f"{self.keys.metrics}detail:"] if detail else [])]
        return self._read(prefixes, MINUTE, start, end, step)

    def half_hours(self, start: float, end: float, step: int = HALF_HOUR) -> Steps:
        return self._read([f"{self.keys.metrics}half-hour:"], HALF_HOUR, start, end, step)

    def errors(self, start: float, end: float, period: int) -> Steps:
        """Count the occurrences of each group of exceptions, for each MINUTE or HALF_HOUR."""
        return self._read([f"{self.keys.metrics}errors:{period}:"], period, start, end, period)

    def shard_periods(self, start: float, end: float, period: int) -> list[int]:
        """Return the start times of the minutes or hours for which figures per shard are still stored."""
        times = range(int(start // period) * period, math.ceil(end), period)
        pipeline = self.client.pipeline(transaction=False)
        for time in times:
            pipeline.exists(self._shards_key(time, period))
        return [time for time, exists in zip(times, pipeline.execute(), strict=True) if exists]

    def shards(self, start: float, end: float, period: int) -> Iterator[tuple[int, dict[str, ShardCounts]]]:
        return ((time, self.shards_in(time, period)) for time in self.shard_periods(start, end, period))

    def shards_in(self, time: int, period: int) -> dict[str, ShardCounts]:
        """Return one period's figures by shard name. Shards beyond a period's limit are added up under the name ''."""
        if not (found := run_script(self.client, "read_shards", self.keys, {"key": self._shards_key(time, period)})):
            return {}
        names, figures = found
        counts = _decode_shard_counts(b"[[%b]]" % figures.replace(b" ", b","))
        return dict(zip(msgspec.json.decode(names), counts, strict=True))

    def latencies(self) -> Counter[str]:
        """Return the live job's latency histograms since its first run."""
        return as_counts(self.client.hgetall(f"{self.keys.metrics}latencies"))

    def groups(self, ids: Sequence[str]) -> dict[str, Group]:
        entries = self.client.hmget(f"{self.keys.metrics}groups", ids) if ids else []
        parts = ((id, entry.partition(b" ")) for id, entry in zip(ids, entries, strict=True) if entry)
        return {id: Group(msgspec.json.decode(text, type=Incident), spec.decode()) for id, (spec, _, text) in parts}

    def samples(self, ids: Sequence[str]) -> dict[str, list[Incident]]:
        pipeline = self.client.pipeline(transaction=False)
        for id in ids:
            pipeline.lrange(f"{self.keys.metrics}samples:{id}", 0, -1)
        lists = zip(ids, pipeline.execute(), strict=True)
        return {id: [msgspec.json.decode(text, type=Incident) for text in texts] for id, texts in lists}

    def absences(self) -> list[tuple[float, float]]:
        """Return the time ranges in which a followed job had no producer; see lua/lease.lua."""
        return self._gaps("absences")

    def stops(self) -> list[tuple[float, float]]:
        """Return the time ranges between a stop of the unfinished job and its next start."""
        return self._gaps("stops")

    def _gaps(self, name: str) -> list[tuple[float, float]]:
        entries = (entry.split() for entry in self.client.lrange(self.keys.metrics + name, 0, -1))
        return [(int(start) / 1000, int(end) / 1000) for start, end in entries]

    def _shards_key(self, time: int, period: int) -> str:
        return f"{self.keys.metrics}shards:{period}:{time // period}"

    def _read(self, prefixes: list[str], period: int, start: float, end: float, step: int) -> Steps:
        width = step // period
        stop, stride = math.ceil(end / step) * width, width * max(1, _PERIODS_PER_SCRIPT // width)
        steps: Steps = {}
        for first in range(int(start // step) * width, stop, stride):
            arguments = {"prefixes": prefixes, "first": first, "last": min(stop, first + stride) - 1, "width": width}
            found = _decode_steps(run_script(self.client, "read_periods", self.keys, arguments))
            steps.update((number * step, Counter(figures)) for number, figures in sorted(found.items()))
        return steps


def added_up(steps: Steps) -> Counter[str]:
    """Sum the counts of all steps, and keep the highest of each peak value."""
    total: Counter[str] = Counter()
    for figures in steps.values():
        for name, amount in figures.items():
            total[name] = max(total[name], amount) if name.startswith("max:") else total[name] + amount
    return total
