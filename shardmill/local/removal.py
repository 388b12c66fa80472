"""`reset` and `delete`: what they would remove, and removing it."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from producer.job import Job
from shardmill.batch import LIVE, Shard, unpack
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.core.messages import count_of, size_of
from shardmill.errors import InvalidInput, MissingDependency, ShardmillError, Unavailable
from shardmill.job.spec import Spec
from shardmill.job.state import read_state
from shardmill.ledger import metrics, views
from shardmill.ledger.job import JobLedger, create_ledger
from shardmill.ledger.keys import Keys
from shardmill.ledger.removal import has_keys, is_retired, refuse_if_running, remove_ledger
from shardmill.ledger.server.connection import shared_url
from shardmill.local.redis_choice import RedisServer, job_redis, matching_state, shared_redis
from shardmill.sources import SOURCES
from shardmill.sources.protocol import Source

_BOOKKEEPING = ("state.json", "redis", "failed.sqlite", "oversize")
"""The entries of a state folder that hold no undelivered input."""


def remove_job(job: Job | str, approve: Callable[[str], None], *, is_reset: bool, leaves_source: bool) -> bool:
    """`approve` gets a description of what will go, and raises to prevent it. Return False if there was nothing."""
    name = job if isinstance(job, str) else job.name
    folder = job.state_folder if isinstance(job, Job) and job.state_folder.is_dir() else None
    state = read_state(folder) if folder else None
    if not (folder or shared_url()):
        return False
    with ExitStack() as stack:
        server = stack.enter_context(shared_redis() if isinstance(job, str) else job_redis(job))
        client = server.client
        if state and isinstance(job, Job) and not is_retired(client, state.ledger):
            matching_state(job, server)
        id = (client.hget(Keys(name, "").meta, "id") or b"").decode()
        if not (folder or has_keys(client, name)):
            if isinstance(job, str):
                raise InvalidInput(f"this Redis has no job '{name}'; `shardmill jobs` lists them")
            return False
        ledger = JobLedger(client, name, id, state.host if state else "")
        refuse_if_running(ledger)
        sources = [] if leaves_source else _sources(job, ledger)
        held = [each for source, shards in sources for each in source.holdings(shards)]
        approve(_describe(ledger, folder, held, is_reset=is_reset))
        try:
            for source, shards in sources:
                source.release(shards)
        except (Unavailable, MissingDependency) as error:
            raise ShardmillError(
                f"cannot drop {held[0]}: {error}. The job is kept; if that server is gone for good, add --leave-slot"
            ) from None
        _remove(ledger, server, folder, is_reset=is_reset)
    if server.private and folder and not is_reset:
        shutil.rmtree(folder)
    return True


def _sources(job: Job | str, ledger: JobLedger) -> list[tuple[Source, list[Shard]]]:
    """For each host, the source that it last ran with, and its shards. The job file's comes first if it is of that
    type, since its address may have been corrected.
    """
    found = []
    for host in ledger.hosts():
        if packed := host.client.hget(host.keys.specs, views.poll(host.client, host.keys, LIVE).spec):
            section = unpack(packed, Spec).source
            is_same = isinstance(job, Job) and job.settings.source["type"] == section["type"]
            with suppress(InvalidInput, MissingDependency):  # This machine lacks its plugin.
                found.append(
                    (job.source if isinstance(job, Job) and is_same else SOURCES.build(section), host.shards())
                )
    return found


def _remove(ledger: JobLedger, server: RedisServer, folder: Path | None, *, is_reset: bool) -> None:
    """The state folder goes last. If an interruption leaves it, the next run sees that its ledger is retired."""
    with ExitStack() as stack:
        if server.private and not is_reset:
            stack.enter_context(server.private.exclusively())
        remove_ledger(ledger, keep_alerts=is_reset)
        if is_reset:
            create_ledger(ledger.client, ledger.name)
    if folder and not server.private:
        shutil.rmtree(folder)
    elif folder:
        for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == "state.json"):
            if entry.name != "redis":
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _describe(ledger: JobLedger, folder: Path | None, held: list[str], *, is_reset: bool) -> str:
    totals, hosts = metrics.totals(ledger.client, ledger.keys), ledger.hosts()
    polled = [views.poll(host.client, host.keys, LIVE) for host in hosts]
    lines = [
        f"the record of what it has read ({count_of(totals['ingest'], 'event')}), "
        + ("so that it starts from the beginning" if is_reset else "so that a new run would start from the beginning"),
        "its metrics" if is_reset else "its metrics, alert rules and alert history",
        *held,
    ]
    if batches := sum(len(view.batches) + view.parked.count for view in polled):
        lines.append(f"the events that are not yet delivered, in {batches:,} open batches")
    if folder:
        ledger.collect_letters(store := DeadLetterStore(folder))
        lines.append(f"{count_of(store.count(), 'dead letter')} in {folder}")
        entries = (entry for entry in folder.iterdir() if entry.name not in _BOOKKEEPING and entry.name[0] != ".")
        if received := sum(
            each.stat().st_size for entry in entries for each in (entry, *entry.rglob("*")) if each.is_file()
        ):
            lines.append(f"up to {size_of(received)} of received input that waits there, and cannot be read again")
    notes = ["Its targets keep what they hold" + (", so they will get those events again." if is_reset else ".")]
    if others := sum(host.host != ledger.host for host in hosts):
        notes.append(
            f"The dead letters in {count_of(others, 'state folder')} elsewhere can no longer be replayed. "
            "Such a folder is moved aside when the job next runs from it."
        )
    action = "Resetting" if is_reset else "Deleting"
    return "\n".join([f"{action} job '{ledger.name}' removes:", *(f"  - {line}" for line in lines), *notes])
