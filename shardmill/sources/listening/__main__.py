"""The listener's process. `process.py` starts it."""

import asyncio
import fcntl
import os
import pickle
import resource
import signal
import sys
from contextlib import suppress

import uvloop

from shardmill.core.durable import make_folder
from shardmill.core.messages import describe_os_error
from shardmill.errors import ShardmillError
from shardmill.sources.listening.reports import Reports
from shardmill.sources.listening.segments import spool_folder, try_lock
from shardmill.sources.listening.server import Server
from shardmill.sources.listening.source import Listener
from shardmill.sources.protocol import Reading

_TICK_SECONDS = 0.1


async def _run(source: Listener, reading: Reading, reports: Reports) -> None:
    loop, stop, folder = asyncio.get_running_loop(), asyncio.Event(), spool_folder(reading.state_folder)

    def end() -> None:
        loop.remove_reader(0)
        stop.set()

    loop.add_reader(0, end)
    loop.add_signal_handler(signal.SIGTERM, end)
    make_folder(folder, 0o700)
    lock = os.open(folder, os.O_RDONLY)
    # The listener of an earlier producer may still be at work. This producer reads its segments meanwhile.
    while not try_lock(lock, fcntl.LOCK_EX):
        await asyncio.sleep(_TICK_SECONDS)
        if stop.is_set():
            return
    await Server(source, reading.job_folder, folder, reports).run(stop)


def main() -> int:
    for number in (signal.SIGINT, signal.SIGHUP):  # A terminal sends these to the producer too, which then stops us.
        signal.signal(number, signal.SIG_IGN)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    reports = Reports(sys.stdout.fileno())
    try:
        source, reading = pickle.load(sys.stdin.buffer)
        uvloop.run(_run(source, reading, reports))
    except (ShardmillError, OSError, EOFError) as error:
        reports.send(describe_os_error(error) if isinstance(error, OSError) else str(error), is_listening=False)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
