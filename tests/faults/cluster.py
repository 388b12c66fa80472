"""A real Redis, producer and two workers, and the faults that can strike them."""

import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import redis

from shardmill.ledger.attempt import LEASE_SECONDS
from tests.support import ROOT, Redis, wait_for

FAULTS = {
    "kill_child": 0,
    "kill_worker": 0,
    "kill_producer": 0,
    "kill_redis": 1,
    "kill_everything": 0,
    "pause_past_lease": LEASE_SECONDS + 2,
    "drop_connections": 0,
    "fill_disk": 2,
    "fill_redis": 2,
    "block_target": 2,
    "start_second_producer": 1.5,
}
"""With the seconds that each lasts."""


class Cluster:
    def __init__(self, folder, mode, workload, server=None):
        self.server, self.workload = server or Redis(folder / "redis"), workload
        self.job = workload.job.use(self.server)
        self.traps = Path(tempfile.mkdtemp())
        (self.traps / "taken").mkdir()
        self.job.env |= {"PYTHONPATH": str(ROOT), "TRAPS": str(self.traps)}
        self.job.env |= {"LOW_THRESHOLDS": "1"} if workload.paths else {}
        self._produce = ["produce", "job.yaml", *(["--follow"] if mode == "follow" else [])]
        self.producer = self._start(*self._produce)
        self.workers = [self._start("worker", "--concurrency", "1") for _ in range(2)]
        self.second_producer = self.frozen = None
        self.is_redis_held_down = False

    def revive(self):
        """What a service manager would do. A finite producer is also started again, as by cron."""
        if self.server.process.popen.poll() is not None and not self.is_redis_held_down:
            self.server.start()
        if self.producer.popen.poll() is not None:
            self.producer = self._start(*self._produce)
        for place, worker in enumerate(self.workers):
            if worker.popen.poll() is not None:
                self.workers[place] = self._start("worker", "--concurrency", "1")

    def arm(self, step):
        (self.traps / step).touch()

    def wait_for_trap(self):
        (sprung,) = wait_for(lambda: self.revive() or list(self.traps.glob("sprung-*")), what=self.messages)
        sprung.unlink()
        self.frozen = psutil.Process(int(sprung.name.removeprefix("sprung-")))
        wait_for(lambda: self.frozen.status() == psutil.STATUS_STOPPED)

    def wait_until_watching(self, files):
        """What is rotated away before a job's first run is not its input."""
        wait_for(lambda: self.revive() or len(self.job.status()["shards"]) >= files, what=self.messages)

    def thaw(self):
        _send(filter(None, [self.frozen]), signal.SIGCONT)

    def totals(self):
        self.revive()
        with suppress(redis.RedisError):
            return Counter(
                {k.decode(): int(v) for k, v in self.server.client.hgetall("shardmill:job:test:totals").items()}
            )
        return Counter()

    def is_idle(self):
        with suppress(redis.RedisError):
            return not any(self.server.client.scan_iter("shardmill:job:test:*batch:*", count=1000))
        return False

    def paths_taken(self):
        """Return the names of the code paths that batches have taken since the last call."""
        notes = list((self.traps / "taken").iterdir())
        for note in notes:
            note.unlink()
        return {note.name for note in notes}

    def messages(self):
        return "\n".join(each.messages[-2000:] for each in (self.producer, *self.workers))

    def close(self):
        self.workload.close()
        self.server.kill()
        shutil.rmtree(self.traps)

    def begin(self, fault):
        """Strike, and return a function that ends the fault."""
        return getattr(self, fault)() or (lambda: None)

    def kill_child(self):
        for child in self._struck_worker().descendants():
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def kill_worker(self):
        self._struck_worker().kill_all()

    def kill_producer(self):
        self.producer.kill_all()

    def kill_listener(self):
        _send(self.producer.descendants(), signal.SIGKILL)

    def stop_producer(self):
        self.producer.popen.terminate()

    def kill_redis(self):
        self.server.kill()
        self.is_redis_held_down = True
        return partial(setattr, self, "is_redis_held_down", False)

    def kill_everything(self):
        for process in (self.server.process, self.producer, *self.workers):
            process.kill_all()

    def pause_past_lease(self):
        """The paused processes stay so until others have done their work, and then go on as if nothing had happened."""
        worker, frozen = self._struck_worker(), self.frozen
        paused = [psutil.Process(worker.pid), *([] if frozen else worker.descendants())] if worker.descendants() else []
        self.frozen = None
        _send(paused, signal.SIGSTOP)
        self.start_second_producer()
        return partial(_send, [*paused, *filter(None, [frozen])], signal.SIGCONT)

    def drop_connections(self):
        for _ in range(5):
            with suppress(redis.RedisError):
                for kind in ("normal", "pubsub"):
                    self.server.client.client_kill_filter(_type=kind)
            self.thaw()
            time.sleep(0.1)

    def fill_disk(self):
        """A small file system is really filled. On any other, every process is forbidden to write."""
        if shutil.disk_usage(self.job.folder).total < 1 << 30:
            ballast = self.job.folder / "ballast"
            with suppress(OSError), ballast.open("wb", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            return partial(ballast.unlink, missing_ok=True)
        self._limit_file_size(0)
        return partial(self._limit_file_size, resource.RLIM_INFINITY)

    def fill_redis(self):
        def limit(size):
            with suppress(redis.RedisError):  # A server that is down comes back without a limit.
                self.server.client.config_set("maxmemory", size)

        limit(100_000)
        return partial(limit, 0)

    def block_target(self):
        target = self.job.folder / "audit"
        away = target.replace(target.with_name("away"))
        target.symlink_to("job.yaml")

        def restore():
            target.unlink()
            away.replace(target)

        return restore

    def start_second_producer(self):
        self.stop_second_producer()
        self.second_producer = self._start(*self._produce)

    def stop_second_producer(self):
        if self.second_producer:
            self.second_producer.kill_all()

    def _limit_file_size(self, size):
        for process in (self.server.process, self.producer, *self.workers):
            for pid in [process.pid] * (process.popen.poll() is None) + [each.pid for each in process.descendants()]:
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def _struck_worker(self):
        self.workers.reverse()
        return next((each for each in self.workers if self.frozen in each.descendants()), self.workers[0])

    def _start(self, *arguments):
        return self.job.start("-m", "tests.faults.trapped", *arguments, program=sys.executable)


def _send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
