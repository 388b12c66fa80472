"""Connects to Redis, and refuses one that cannot hold a ledger."""

import os
from functools import cache
from importlib.resources import files
from typing import Any, cast

import msgspec
import redis
from redis.backoff import ExponentialBackoff
from redis.commands.core import Script
from redis.retry import Retry

from shardmill.core.variables import hide_passwords
from shardmill.errors import InvalidInput, Unavailable
from shardmill.ledger.keys import Keys
from shardmill.ledger.server.failover import following_failovers
from shardmill.ledger.server.sentinel import URL_FORM, ReplicatedRedis, sentinels_of

URL_VARIABLE = "SHARDMILL_REDIS_URL"

Client = Any
"""A `redis.Redis`. Its annotations cover the async client too, and would need a cast around every reply."""


def shared_url() -> str | None:
    url = os.environ.get(URL_VARIABLE, "").strip()
    return url.replace("redis+socket:", "unix:", 1).replace("virtual_host=", "db=") or None


def required_url() -> str:
    if url := shared_url():
        return url
    raise InvalidInput(f"set {URL_VARIABLE} to the cluster's Redis, as in redis://:password@host:6379/0")


def connect(url: str, *, retries: int = 3) -> Client:
    """Return a client that repeats a command after a dropped connection or a failover.

    That is safe because every script of the ledger gives the same result when it runs twice.
    """
    retry = Retry(ExponentialBackoff(cap=1, base=0.05), retries)
    settings: dict[str, Any] = {"protocol": 2, "socket_timeout": 30, "socket_connect_timeout": 5, "retry": retry}
    try:
        if sentinels := sentinels_of(url):
            pool = redis.ConnectionPool(sentinels.connection_class, **settings, **sentinels.url.primary)
            client: Client = ReplicatedRedis.from_pool(pool)
            client.sentinels = sentinels
        else:
            client = redis.Redis.from_url(url, **settings)
    except ValueError:
        # The client's message may quote part of a password.
        form = (
            f"write {URL_FORM}"
            if url.startswith("sentinel:")
            else "it begins with redis://, rediss://, unix:// or sentinel://"
        )
        raise InvalidInput(
            f"{URL_VARIABLE} is not a valid URL: {form}, and %-encode special characters in a password"
        ) from None
    pool = client.connection_pool
    pool.connection_class = following_failovers(pool.connection_class)
    return client


def check_server(client: Client, url: str) -> list[str]:
    """Raise if the server would lose the ledger in normal operation. Return warnings about what a crash would lose."""
    try:
        info = client.info()
    except redis.RedisError as error:
        raise Unavailable(f"cannot use the Redis at {hide_passwords(url)}: {error}") from None
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise InvalidInput(
            f"this Redis may evict keys (maxmemory-policy {policy}), which would lose or repeat events; "
            "set maxmemory-policy to noeviction"
        )
    if tuple(map(int, str(info["redis_version"]).split(".")[:2])) < (6, 2) or info.get("cluster_enabled"):
        raise InvalidInput("shardmill needs Redis 6.2 or later, with one primary rather than Redis Cluster")
    if not info.get("aof_enabled"):
        return ["this Redis keeps no append-only file, so its restart loses the ledger; set appendonly to yes"]
    return []


def server_time(client: Client) -> float:
    """Return Redis's clock. Leases and figures use it, because the clocks of hosts may differ."""
    seconds, microseconds = client.time()
    return float(seconds + microseconds / 1e6)


def run_script(client: Client, name: str, keys: Keys, arguments: dict[str, Any], *blobs: bytes) -> Any:
    return _script(name)(args=[keys.for_scripts, msgspec.json.encode(arguments), *blobs], client=client)


def run_confirmed(client: Client, name: str, keys: Keys, arguments: dict[str, Any], *blobs: bytes) -> Any:
    """Like `run_script`, for a caller that acts on the reply outside Redis. No failover undoes what the script saw."""
    if not isinstance(client, ReplicatedRedis):
        return run_script(client, name, keys, arguments, *blobs)
    script, rest = _script(name), (0, keys.for_scripts, msgspec.json.encode(arguments), *blobs)
    try:
        return client.confirmed("EVALSHA", script.sha, *rest)
    except redis.exceptions.NoScriptError:
        return client.confirmed("EVAL", script.script, *rest)


def confirm(client: Client) -> None:
    """Return once no failover can undo the writes so far."""
    if isinstance(client, ReplicatedRedis):
        client.confirmed("PING")


@cache
def _script(name: str) -> Script:
    folder = files("shardmill.ledger") / "lua"
    source = (folder / "prelude.lua").read_bytes() + (folder / f"{name}.lua").read_bytes()
    return Script(cast(Any, None), source)
