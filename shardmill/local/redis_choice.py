"""Finds the Redis that holds a job's ledger. Any other is refused, because the job would deliver everything again."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace
from redis import RedisError

from producer.job import Job, load_job
from shardmill.batch import LIVE
from shardmill.errors import InvalidInput, ShardmillError, Unavailable, suggestion
from shardmill.job.file import NAME_PATTERN
from shardmill.job.state import State, make_state_folder, new_host_id, read_state, target_marker, write_state
from shardmill.ledger import views
from shardmill.ledger.job import JobLedger, create_ledger, find_ledger, name_of_ledger
from shardmill.ledger.keys import JOBS, Keys
from shardmill.ledger.removal import is_retired
from shardmill.ledger.server.connection import URL_VARIABLE, Client, check_server, connect, required_url, shared_url
from shardmill.ledger.server.migration import copy_ledger, rename_ledger
from shardmill.local.addresses import source_addresses, target_addresses
from shardmill.local.earlier_state import refuse_if_state_is_elsewhere
from shardmill.local.private_redis import PrivateRedis


class RedisServer(msgspec.Struct, frozen=True):
    url: str
    client: Client
    private: PrivateRedis | None
    warnings: list[str]

    @property
    def kind(self) -> Literal["private", "shared"]:
        return "private" if self.private else "shared"


@contextmanager
def job_redis(job: Job) -> Iterator[RedisServer]:
    """The Redis at SHARDMILL_REDIS_URL, or else the job's private one."""
    refuse_if_state_is_elsewhere(job)
    url, state = shared_url(), read_state(job.state_folder)
    if state and state.redis == "private" and url:
        raise InvalidInput(
            f"job '{job.name}' keeps its ledger in its private Redis, and another would deliver everything again. "
            f"Unset {URL_VARIABLE}, or move the job with `shardmill migrate {job.document.path}`"
        )
    if state and state.redis == "shared" and not url:
        raise InvalidInput(f"job '{job.name}' keeps its ledger in a shared Redis; set {URL_VARIABLE} to that Redis")
    with shared_redis() if url else _private_redis(job) as server:
        yield server


@contextmanager
def shared_redis() -> Iterator[RedisServer]:
    with _reporting_outage(), closing(connect(url := required_url())) as client:
        yield RedisServer(url, client, None, check_server(client, url))


@contextmanager
def _private_redis(job: Job) -> Iterator[RedisServer]:
    with _reporting_outage(), PrivateRedis(job.state_folder) as private, closing(connect(private.url)) as client:
        yield RedisServer(private.url, client, private, check_server(client, private.url))


@contextmanager
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise Unavailable(f"Redis failed: {error}") from None


def job_or_name(argument: str) -> Job | str:
    """On a cluster, an argument that leads to no job file is a job's name."""
    is_file = os.path.isfile(argument) or os.path.isfile(os.path.join(argument, "job.yaml"))
    is_name = re.fullmatch(NAME_PATTERN, argument) and not argument.endswith((".yaml", ".yml"))
    return argument if is_name and shared_url() and not is_file else load_job(Path(argument))


@contextmanager
def named_ledger(name: str) -> Iterator[JobLedger]:
    """A cluster's job, not tied to any of its hosts."""
    with shared_redis() as server:
        if (id := find_ledger(server.client, name)) is None:
            names = [each.decode() for each in server.client.smembers(JOBS)]
            advice = suggestion(name, names) or "; `shardmill jobs` lists the jobs"
            raise InvalidInput(f"there is no job file '{name}', and this Redis has no job of that name{advice}")
        yield JobLedger(server.client, name, id, "")


def open_ledger(job: Job, server: RedisServer) -> JobLedger:
    """Open the job's ledger, creating it if the job is new, and register this state folder as one of its hosts."""
    state = matching_state(job, server)
    if state is None:
        _set_retired_state_aside(job, server)
        id = find_ledger(server.client, job.name) or create_ledger(server.client, job.name)
        state = State(host=new_host_id(job.state_folder), ledger=id, redis=server.kind, created=time.time())
        write_state(job.state_folder, _with_job_details(job, state))
        if planned := views.poll(server.client, Keys(job.name, state.host), LIVE).planned:
            server.warnings.append(
                f"{job.state_folder} is new, but Redis has the record of {planned:,} batches that were read from here, "
                f"and the job goes on after those. To start over, run `shardmill reset {job.document.path}`"
            )
        elif server.kind == "shared" and not job.settings.name:
            server.warnings.append(
                f"the job has no 'name', so it shares its ledger with any other job called '{job.name}'"
            )
    make_state_folder(job.state_folder)
    if not job.has_state_beside_it:  # It need not be hidden, and a source skips any folder with this file.
        (job.state_folder / target_marker(state.host)).touch()
    record_job(job)
    ledger = JobLedger(server.client, job.name, state.ledger, state.host)
    ledger.join()
    return ledger


def _set_retired_state_aside(job: Job, server: RedisServer) -> None:
    """The job was reset or deleted from another host. This host's dead letters are of the old job, but are kept."""
    if (state := read_state(job.state_folder)) is None:
        return
    aside = job.state_folder.with_name(f"{job.name}.retired-{state.ledger[:8]}")
    aside.mkdir(0o700, exist_ok=True)
    for entry in sorted(job.state_folder.iterdir(), key=lambda entry: entry.name == "state.json"):
        if entry.name != "redis":
            entry.rename(aside / entry.name)
    server.warnings.append(
        f"the job has been reset or deleted, and starts from the beginning. Its old state is in {aside}"
    )


def record_job(job: Job) -> State:
    """Record the job's current file name, name, source and targets in its state folder."""
    if (before := read_state(job.state_folder)) is None:
        raise ShardmillError(f"{job.state_folder} has been removed while the job was running")
    earlier_file = Path(before.job_folder or job.folder, before.job_file)
    if earlier_file != job.folder / job.document.path.name:
        _refuse_duplicate_name(job, earlier_file)
    if (state := _with_job_details(job, before)) != before:
        write_state(job.state_folder, state)
    return state


def _with_job_details(job: Job, state: State) -> State:
    sources, targets = source_addresses(job), target_addresses(job)
    place = {"job_file": job.document.path.name, "job_folder": "" if job.has_state_beside_it else str(job.folder)}
    return replace(state, **place, name=job.name, sources=sources, targets=targets)


@contextmanager
def existing_ledger(job: Job) -> Iterator[JobLedger | None]:
    """The job's ledger, for commands that only read. If the job has never run, it yields None and creates nothing."""
    if not shared_url() and read_state(job.state_folder) is None:
        refuse_if_state_is_elsewhere(job)
        yield None
        return
    with job_redis(job) as server:
        state, id = matching_state(job, server), find_ledger(server.client, job.name)
        host = state.host if state else new_host_id(job.state_folder)
        yield JobLedger(server.client, job.name, id, host) if id else None


def _refuse_duplicate_name(job: Job, other_file: Path) -> None:
    """Two jobs with one name would share their cursors, and each get only part of the source."""
    try:
        other = load_job(other_file) if other_file.is_file() else None
    except InvalidInput:
        return
    if (
        other
        and other.name == job.name
        and (other.folder, other.settings.targets) != (job.folder, job.settings.targets)
    ):
        shown = other_file.name if other.folder == job.folder else other_file
        cause = f"{shown} also has the name '{job.name}', with other targets; give each job its own name"
        raise InvalidInput(cause, str(job.document.path))


def matching_state(job: Job, server: RedisServer) -> State | None:
    """Read the job's state, if it has any, and raise unless its ledger is in this Redis."""
    state = read_state(job.state_folder)
    if state is None or find_ledger(server.client, job.name) == state.ledger:
        return state
    if is_retired(server.client, state.ledger):
        return None
    old_name = _name_in_redis(job, server, state)
    rename_ledger(server.client, old_name, job.name)  # The user has renamed the state folder along with the job.
    return state


def _name_in_redis(job: Job, server: RedisServer, state: State) -> str:
    """For a state whose ledger is not under the job's name. Return the name that it has, if it may be renamed."""
    old_name = name_of_ledger(server.client, state.ledger)
    if old_name is None:
        raise InvalidInput(
            f"this Redis does not hold the ledger of job '{job.name}', and running on it would deliver everything "
            f"again. Point {URL_VARIABLE} at the Redis that does or, to start from the beginning, move "
            f"{job.state_folder} away"
        )
    if not server.private:
        raise InvalidInput(
            f"{job.state_folder} belongs to job '{old_name}', and on a shared Redis a job keeps its name. Rename the "
            f"folder to '{old_name}', and write `name: {old_name}` in {job.document.path}"
        )
    return old_name


def migrate_job(job: Job) -> str:
    url, state = required_url(), read_state(job.state_folder)
    destination = connect(url)
    check_server(destination, url)
    existing = find_ledger(destination, job.name)
    if state is None:
        refuse_if_state_is_elsewhere(job)
        return f"job '{job.name}' has not run yet, so there is nothing to move"
    if state.redis == "shared":
        if existing == state.ledger:
            return f"job '{job.name}' is on this Redis already"
        raise InvalidInput(f"job '{job.name}' is on another shared Redis; use Redis's own tools to move that data")
    if existing not in (None, state.ledger):
        raise InvalidInput(f"this Redis has another job called '{job.name}'")
    with PrivateRedis(job.state_folder) as private, private.exclusively():
        try:
            source, keys = connect(private.url), Keys(job.name, state.host)
            matching_state(job, RedisServer(private.url, source, private, []))
            # A state folder that was restored from before the move must not overwrite the newer ledger.
            if not existing or views.poll(destination, keys, LIVE).planned < views.poll(source, keys, LIVE).planned:
                copy_ledger(source, destination, job.name)
        except RedisError as error:
            raise Unavailable(f"the job stays on its private Redis, as the copy failed: {error}") from None
        write_state(job.state_folder, replace(state, redis="shared"))
    return f"job '{job.name}' is now on the shared Redis; keep {URL_VARIABLE} set for it"
