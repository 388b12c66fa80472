"""Serves Flower on a job's or a cluster's Redis."""

import signal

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
    flower = Flower(capp=make_app(redis_url), options=options, **settings)
    try:
        flower.start_http_server()
    except OSError as error:
        raise ShardmillError(f"cannot listen on {address}:{port}: {error.strerror}") from None
    say(f"Flower is at http://{address}:{port}/")
    for number in (signal.SIGINT, signal.SIGTERM):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.io_loop.stop)
    garbage_collection.settle()
    flower.start()
