"""Removes a job's keys from Redis, for `reset` and `delete`."""

import time
from itertools import islice

import msgspec

from shardmill.batch import LIVE
from shardmill.errors import ShardmillError
from shardmill.ledger import views
from shardmill.ledger.attempt import LEASE_SECONDS
from shardmill.ledger.job import JobLedger
from shardmill.ledger.keys import RETIRED, Keys
from shardmill.ledger.server.connection import Client, confirm, run_confirmed


def is_retired(client: Client, ledger_id: str) -> bool:
    """Whether the ledger was removed on purpose, and not lost."""
    return bool(client.sismember(RETIRED, ledger_id))


def has_keys(client: Client, job: str) -> bool:
    """Whether there is a job of this name, or what an interrupted removal has left of it."""
    return bool(client.exists(Keys(job, "").meta))


def refuse_if_running(ledger: JobLedger) -> None:
    lanes = (lane for host in ledger.hosts() for lane in host.lanes().values())
    if running := next((lane for lane in lanes if lane["owned"]), None):
        raise _still_running(ledger.name, running["hostname"])


def remove_ledger(ledger: JobLedger, *, keep_alerts: bool) -> None:
    """If it is interrupted, the job refuses to run until this has been called again."""
    client, keys, hosts = ledger.client, ledger.keys, ledger.hosts()
    arguments = {"job": ledger.name, "hosts": [host.keys.host for host in hosts]}
    if hostname := run_confirmed(client, "retire", keys, arguments):
        raise _still_running(ledger.name, msgspec.json.decode(hostname))
    _wait_for_workers(hosts)
    # The batches go first. A worker that is late finds its batch closed, and so writes no key that goes after them.
    _remove(client, f"{keys.job}host:*:batch:*", kept=())
    _remove(client, f"{keys.job}*", kept=(keys.meta.encode(), *[keys.alerts.encode()] * keep_alerts))
    client.delete(keys.meta)
    confirm(client)


def _wait_for_workers(hosts: list[JobLedger]) -> None:
    """Let the batches that are being written finish, so that their events do not arrive after the command has ended."""
    deadline = time.monotonic() + 4 * LEASE_SECONDS
    while time.monotonic() < deadline:
        batches = (state for host in hosts for state in views.poll(host.client, host.keys, LIVE).batches)
        if not any(state.status == "running" and not state.is_due for state in batches):
            return
        time.sleep(0.1)


def _remove(client: Client, pattern: str, kept: tuple[bytes, ...]) -> None:
    names = (name for name in client.scan_iter(pattern, count=1000) if not name.startswith(kept))
    while group := list(islice(names, 1000)):
        client.unlink(*group)


def _still_running(job: str, hostname: str) -> ShardmillError:
    return ShardmillError(f"job '{job}' has a producer running on {hostname}; stop it first")
