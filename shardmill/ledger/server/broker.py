"""The Celery settings that producers and workers share."""

import ssl
from functools import cached_property
from itertools import chain
from typing import Any
from urllib.parse import quote

from celery import Celery
from celery.backends.base import DisabledBackend
from kombu.entity import Exchange, Queue
from kombu.exceptions import OperationalError
from kombu.transport import TRANSPORT_ALIASES
from kombu.transport import redis as redis_transport
from redis import RedisError
from redis.connection import parse_url

from shardmill.ledger.keys import BROKER_PREFIX, SERVED_FORMATS, for_format
from shardmill.ledger.server.sentinel import Sentinels, sentinels_of

TASK = "shardmill.batch"
SERVED_QUEUES = {kind: [for_format(kind, format) for format in SERVED_FORMATS] for kind in ("live", "catch-up")}
"""Workers take from all of them in turn, so that backfills and replays cannot starve live jobs."""
LIVE_QUEUE, CATCH_UP_QUEUE = map(for_format, SERVED_QUEUES)
"""Where this release's producers send their batches."""
OUTAGES = (RedisError, OperationalError, ConnectionError)
"""What Celery meets while Redis is away."""

_CERTIFICATE_CHECKS = {"none": ssl.CERT_NONE, "optional": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
_SENTINEL_CONNECTIONS: dict[str, type] = {}
"""By the transport option `sentinels`. Workers send their options to Flower, so these hold no class and no password."""


class _Channel(redis_transport.Channel):
    """Forgets a message once a worker has taken it, since the producer sends lost batches again from the ledger.

    By default kombu keeps a copy in Redis until the task is acknowledged, and puts it back when the connection closes.
    If Redis is down by then, kombu tries this on a connection that it has already taken apart, and the AttributeError
    ends the worker.
    """

    ack_emulation = False
    do_restore = False
    sentinels = ""
    from_transport_options: Any = (*redis_transport.Channel.from_transport_options, "sentinels")

    @property
    def connection_class(self) -> Any:  # type: ignore[override]
        return _SENTINEL_CONNECTIONS.get(self.sentinels) or super().connection_class

    @property
    def connection_class_ssl(self) -> Any:  # type: ignore[override]
        return _SENTINEL_CONNECTIONS.get(self.sentinels) or super().connection_class_ssl


class Transport(redis_transport.Transport):
    Channel = _Channel
    # A worker reconnects after these errors and exits on any other. kombu raises OperationalError if Redis goes away
    # again while the worker is setting up its new connection.
    connection_errors = (*redis_transport.Transport.connection_errors, OperationalError)


# The transport is registered under the usual scheme names, because Flower and Celery's own messages depend on the
# scheme of the URL.
TRANSPORT_ALIASES.update(dict.fromkeys(("redis", "rediss", "sentinel"), f"{__name__}:Transport"))


class _App(Celery):  # type: ignore[misc]
    @cached_property
    def backend(self) -> DisabledBackend:
        """Results go to the ledger. To find this class by its name, Celery would read every package's entry points."""
        return DisabledBackend(self)


def make_app(redis_url: str) -> Celery:
    app = _App("shardmill", set_as_current=False, fixups=[])
    app.conf.update(
        _connection(redis_url),
        broker_transport_options={
            "global_keyprefix": BROKER_PREFIX,
            "socket_timeout": 30,
            "socket_connect_timeout": 5,
            "socket_keepalive": not redis_url.startswith("unix:"),
            **(_sentinel_options(sentinels) if (sentinels := sentinels_of(redis_url)) else {}),
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # A full or demoted Redis refuses commands, which would end the worker.
        task_queues=list(map(_queue, chain(*SERVED_QUEUES.values()))),
        task_default_queue=LIVE_QUEUE,
        task_publish_retry=False,  # The producer sends again from the ledger.
        task_ignore_result=True,
        # With these two settings a worker takes a message only when it can run it at once, so no batch waits in a busy
        # worker while another is idle.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_lost_wait=1,
        worker_pool_start_method="fork",
        worker_proc_alive_timeout=60,
        worker_send_task_events=True,
        task_send_sent_event=True,
        accept_content=["json"],
        timezone="UTC",
    )
    return app


def _queue(name: str) -> Queue:
    return Queue(name, Exchange(name), name)  # type: ignore[no-untyped-call]


def _connection(redis_url: str) -> dict[str, Any]:
    """Users give one URL, in the form of the Redis client; kombu spells sockets and TLS differently."""
    scheme = "redis"
    parts: dict[str, Any]
    if sentinels := sentinels_of(redis_url):
        # The address only shows in messages. kombu connects through the connection class.
        (host, port), scheme, uses_tls = sentinels.url.sentinels[0], "sentinel", sentinels.url.uses_tls
        parts = sentinels.url.primary | {"host": host, "port": port}
    else:
        parts, uses_tls = parse_url(redis_url), redis_url.startswith("rediss:")  # type: ignore[no-untyped-call]
    login = ":".join(quote(parts.get(name) or "", safe="") for name in ("username", "password"))
    login = "" if login == ":" else f"{login}@"
    if "path" in parts:
        return {"broker_url": f"redis+socket://{login}{parts['path']}?virtual_host={parts.get('db', 0)}"}
    host = parts.get("host", "localhost")
    address = f"{login}{f'[{host}]' if ':' in host else host}:{parts.get('port', 6379)}/{parts.get('db', 0)}"
    if not uses_tls:
        return {"broker_url": f"{scheme}://{address}"}
    # Left to itself, kombu would accept any certificate.
    tls = {name: value for name, value in parts.items() if name.startswith("ssl_")}
    tls["ssl_cert_reqs"] = _CERTIFICATE_CHECKS[tls.get("ssl_cert_reqs", "required")]
    return {"broker_url": f"{scheme if sentinels else 'rediss'}://{address}", "broker_use_ssl": tls}


def _sentinel_options(sentinels: Sentinels) -> dict[str, str]:
    name = f"{sentinels.url.name} at {', '.join(f'{host}:{port}' for host, port in sentinels.url.sentinels)}"
    _SENTINEL_CONNECTIONS[name] = sentinels.connection_class
    return {"sentinels": name}
