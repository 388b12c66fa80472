"""Finds the primary of a Redis under Sentinel, and moves a process's connections when it changes.

The ledger's client and Celery's both connect through this, so they always use the same server.
"""

import math
import os
import re
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from weakref import WeakKeyDictionary

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

URL_FORM = "sentinel://:PASSWORD@HOST:26379,HOST:26379,HOST:26379/PRIMARY_NAME"
_URL = re.compile(
    r"sentinel://(?:(?P<login>[^/?#]*)@)?(?P<hosts>[^/?#@]+)/(?P<name>[^/?#]+)(?:/(?P<db>\d+))?/?(?:\?(.*))?"
)
_DEFAULT_PORT = 26379
_ASK_SECONDS = 1
_ANSWER_LASTS_SECONDS = 5
_WAIT_MILLISECONDS = 2000

Address = tuple[str, int]


class SentinelUrl(msgspec.Struct, frozen=True):
    sentinels: list[Address]
    name: str
    primary: dict[str, Any]
    """The client's settings for the primary, apart from its address."""
    sentinel_login: dict[str, str]
    uses_tls: bool

    @classmethod
    def parse(cls, url: str) -> "SentinelUrl":
        """Raise `ValueError` if it is not of `URL_FORM`."""
        if not (found := _URL.fullmatch(url)):
            raise ValueError(URL_FORM)
        options = dict(parse_qsl(found[5] or ""))
        login = {name: options.pop(f"sentinel_{name}", "") for name in ("username", "password")}
        uses_tls = options.pop("tls", "false").lower() in ("true", "yes", "1")
        hosts = [urlsplit(f"//{each.strip()}") for each in found["hosts"].split(",")]
        if not all(host.hostname for host in hosts) or not all(uses_tls and key.startswith("ssl_") for key in options):
            raise ValueError(URL_FORM)
        primary = parse_url(f"redis://{found['login'] or ''}@/{found['db'] or 0}")  # type: ignore[no-untyped-call]
        sentinels = [(host.hostname or "", host.port or _DEFAULT_PORT) for host in hosts]
        return cls(
            sentinels, unquote(found["name"]), primary | options, {k: v for k, v in login.items() if v}, uses_tls
        )

    @property
    def tls(self) -> dict[str, Any]:
        return {name: value for name, value in self.primary.items() if name.startswith("ssl_")}


class _Answer(NamedTuple):
    epoch: int
    """Each failover raises it, so the highest is the latest."""
    primary: Address
    replicas: int
    """How many of its replicas are up, and so might be promoted."""


class Sentinels:
    """Asks all Sentinels once a second, in a thread that each process starts when it first connects."""

    def __init__(self, url: SentinelUrl) -> None:
        self.url, self._pid = url, 0
        self._primary: Address | None = None
        self._error: redis.RedisError = redis.ConnectionError()
        self._replicas, self._counted_at = 1, -math.inf
        self._sockets: WeakKeyDictionary[socket.socket, Address] = WeakKeyDictionary()
        self.connection_class = self._make_connection_class()

    @property
    def replicas(self) -> int:
        """How many replicas could become the primary. It is 0 only while most Sentinels say so."""
        is_current = time.monotonic() < self._counted_at + _ANSWER_LASTS_SECONDS
        return self._replicas if is_current else max(1, self._replicas)

    def find_primary(self) -> Address:
        if self._pid != os.getpid():
            self._pid, url = os.getpid(), self.url
            settings = {"socket_timeout": _ASK_SECONDS, "socket_connect_timeout": _ASK_SECONDS, "ssl": url.uses_tls}
            options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2} | settings | url.tls
            options |= url.sentinel_login
            clients = [redis.Redis(host, port, **options) for host, port in url.sentinels]
            self._ask_all(clients)
            threading.Thread(target=self._watch, args=(clients,), daemon=True).start()
        if self._primary is None:
            raise self._error
        return self._primary

    def _watch(self, clients: list[Any]) -> None:
        while True:
            time.sleep(_ASK_SECONDS)
            self._ask_all(clients)

    def _ask_all(self, clients: list[Any]) -> None:
        began, answers = time.monotonic(), list(filter(None, map(self._ask, clients)))
        if answers:
            self._primary = max(answers).primary
        self._leave_former_primaries()
        counts = [answer.replicas for answer in answers if answer.primary == self._primary]
        if 2 * len(counts) > len(clients):
            self._replicas, self._counted_at = max(counts), began

    def _leave_former_primaries(self) -> None:
        """A primary that hangs, or whose host is gone, closes no connection. Whoever waits on one has to be woken."""
        for reference in self._sockets.keyrefs():
            if (opened := reference()) and self._sockets.get(opened) != self._primary:
                with suppress(OSError):
                    socket.socket.shutdown(opened, socket.SHUT_RDWR)

    def _ask(self, client: Any) -> _Answer | None:
        name = self.url.name
        try:
            # The address comes last, so that it is never older than the epoch.
            epoch, replicas = client.sentinel_master(name)["config-epoch"], client.sentinel_slaves(name)
            host, port = client.sentinel_get_master_addr_by_name(name, return_responses=True)
        except redis.AuthenticationError:
            self._error = redis.AuthenticationError(
                "a Sentinel refuses the login; add ?sentinel_password=... to the URL"
            )
        except redis.ResponseError as error:
            self._error = redis.ResponseError(f"a Sentinel cannot name the primary '{name}': {error}")
        except redis.RedisError as error:
            self._error = redis.ConnectionError(f"no Sentinel answers: {error}")
        else:
            return _Answer(int(epoch), (os.fsdecode(host), port), sum(map(_is_up, replicas)))
        return None

    def _make_connection_class(self) -> type:
        sentinels = self
        base: Any = redis.SSLConnection if self.url.uses_tls else redis.Connection

        class PrimaryConnection(base):  # type: ignore[misc]
            def _connect(self) -> socket.socket:
                """The client's abstract method that opens the socket."""
                self.host, self.port = address = sentinels.find_primary()
                opened: socket.socket = super()._connect()
                sentinels._sockets[opened] = address
                sentinels._leave_former_primaries()  # The primary may have changed while this was connecting.
                return opened

        return PrimaryConnection


def _is_up(replica: dict[str, Any]) -> bool:
    return not (replica["is_sdown"] or replica["is_disconnected"])


@cache
def sentinels_of(url: str) -> Sentinels | None:
    """Return None if the URL is that of a single Redis."""
    return Sentinels(SentinelUrl.parse(url)) if url.startswith("sentinel:") else None


class ReplicatedRedis(redis.Redis):
    """Redis answers before its replicas have a write, and a failover then undoes that write."""

    sentinels: Sentinels

    def confirmed(self, *command: object) -> Any:
        """Run a command, and return its reply once the replicas have all that the primary had by then.

        One replica is not enough. In a planned failover the old primary still takes writes after another has been
        promoted, and the remaining replicas confirm them for a moment.
        """
        pipeline: Any = self.pipeline(transaction=False)
        pipeline.execute_command(*command)
        # WAIT covers only what precedes this connection's last write. A message is a write that needs no disk.
        pipeline.publish("shardmill:replicated", "").wait(wanted := self.sentinels.replicas, _WAIT_MILLISECONDS)
        reply, _, confirmed = pipeline.execute()
        if confirmed < wanted:
            raise redis.ConnectionError(f"only {confirmed} of its {wanted} replicas have the latest writes")
        return reply
