"""Starts the dashboard: connects to Redis, opens the listening socket and runs the alert evaluator."""

import signal
import socket
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn
from redis import RedisError

from producer.job import load_job
from shardmill.alerts import evaluating
from shardmill.core import garbage_collection
from shardmill.core.logs import log_like_messages
from shardmill.core.messages import say
from shardmill.dashboard.app import make_app
from shardmill.dashboard.jobs import Jobs
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.ledger.server.connection import URL_VARIABLE, Client, connect, shared_url
from shardmill.local.redis_choice import existing_ledger, job_redis

_DRAIN_SECONDS = 3
_REDIS_SECONDS = 4


def serve_dashboard(path: Path | None, address: str, port: int, login: str | None, flower_url: str | None) -> None:
    if flower_url and (not flower_url.startswith(("http://", "https://")) or "@" in flower_url):
        raise InvalidInput("Flower's URL must begin with http:// or https://, and hold no login")
    # uvicorn re-raises SIGTERM after it has stopped. As a KeyboardInterrupt, that still lets us stop a private Redis.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(_listen(address.strip("[]"), port))
        jobs = _open_jobs(stack, path, flower_url)
        stack.enter_context(closing(jobs.replays))
        log_like_messages(outages=(RedisError,))
        config = uvicorn.Config(
            make_app(jobs, login),
            log_config=None,
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        host = f"[{address.strip('[]')}]" if ":" in address else address
        say(f"the dashboard is at http://{host}:{port}/")
        garbage_collection.settle()
        uvicorn.Server(config).run([listener])


def _open_jobs(stack: ExitStack, path: Path | None, flower_url: str | None) -> Jobs:
    if path is None and (url := shared_url()):
        stack.enter_context(evaluating(url))
        return Jobs(_client_with_short_timeout(url), flower_url=flower_url)
    if path is None and not Path("job.yaml").is_file():
        raise InvalidInput(f"there is no job.yaml here; name a job, or set {URL_VARIABLE} to see a cluster's jobs")
    job = load_job(path or Path("job.yaml"))
    server = stack.enter_context(job_redis(job))
    stack.enter_context(existing_ledger(job))  # Refuses a Redis that holds another job of this name.
    stack.enter_context(evaluating(server.url, job.name))
    return Jobs(
        _client_with_short_timeout(server.url), job.name, {job.name: job.document.path}, server.private, flower_url
    )


def _client_with_short_timeout(url: str) -> Client:
    """Someone is waiting for the page, so report a Redis that hangs within seconds."""
    client = connect(url, retries=1)
    client.connection_pool.connection_kwargs["socket_timeout"] = _REDIS_SECONDS
    return client


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise ShardmillError(
            f"cannot listen on {address}:{port}: {cause}; choose another --port or --address"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets this only on sockets that it made.
    return listener
