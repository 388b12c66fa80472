"""Measures the log that a job's replication slot retains while no producer does, which is when it grows unchecked."""

from contextlib import suppress

from shardmill.batch import LIVE
from shardmill.errors import ShardmillError
from shardmill.ledger import metrics
from shardmill.monitoring.monitor import Monitor


def measure_unattended_slots(monitor: Monitor) -> None:
    """The last figure stays if this process cannot reach the source, or lacks its variable."""
    for host in monitor.ledger.hosts():
        live = host.lane_reports().get(LIVE)
        if live and live.retained_bytes is not None and not live.is_owned(monitor.now()) and (spec := monitor.spec()):
            from shardmill.sources import SOURCES

            with suppress(ShardmillError):
                size = SOURCES.build(spec.source).retained_bytes(host.shards())
                host.note_retained_bytes(size)
                metrics.record(host.client, host.keys, LIVE, metrics.Report(peaks={"retained_wal": size}))
