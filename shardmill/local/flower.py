"""Serves Flower on a job's or a cluster's Redis."""

import signal
from urllib.parse import urlsplit

from flower.app import Flower
from flower.command import apply_env_options, extract_settings
from flower.options import options
from flower.urls import settings

from shardmill.core import garbage_collection
from shardmill.core.logs import log_like_messages
from shardmill.core.messages import say
from shardmill.errors import ShardmillError
from shardmill.ledger.server.broker import OUTAGES, make_app
from shardmill.ledger.server.connection import check_server, connect
from shardmill.ledger.server.sentinel import Sentinels, sentinels_of


class _Flower(Flower):  # type: ignore[misc]
    sentinels: Sentinels | None = None

    @property
    def broker_uri_with_password(self) -> str:
        """Where Flower reads the lengths of the queues. It would ask only the first Sentinel, which may be down."""
        uri: str = super().broker_uri_with_password
        if not self.sentinels:
            return uri
        (host, port), parts = self.sentinels.find_primary(), urlsplit(uri)
        login, at, _ = parts.netloc.rpartition("@")
        return f"redis://{login}{at}{f'[{host}]' if ':' in host else host}:{port}{parts.path}"


def serve_flower(redis_url: str, address: str, port: int, login: str | None) -> None:
    check_server(connect(redis_url), redis_url)
    options.tasks_columns = "name,uuid,state,args,result,received,runtime,worker,exception"
    options.purge_offline_workers = 600
    apply_env_options()
    options.address, options.port = address, port
    if login:
        options.basic_auth = [login]
    else:
        options.read_only = True  # Without a login, any web page in the user's browser could send it commands.
    extract_settings()
    log_like_messages(outages=OUTAGES)
    app = make_app(redis_url)
    app.conf.broker_pool_limit = None  # After an outage, each pooled connection would fail one request.
    flower = _Flower(capp=app, options=options, **settings)
    flower.sentinels = sentinels_of(redis_url)
    try:
        flower.start_http_server()
    except OSError as error:
        raise ShardmillError(f"cannot listen on {address}:{port}: {error.strerror}") from None
    say(f"Flower is at http://{address}:{port}/")
    for number in (signal.SIGINT, signal.SIGTERM):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.io_loop.stop)
    garbage_collection.settle()
    flower.start()
