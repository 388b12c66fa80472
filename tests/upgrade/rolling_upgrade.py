"""Upgrades a running cluster from an earlier release. After each step the output must be a clean run's.

python -m tests.upgrade.rolling_upgrade COMMAND [--workload archives] [--target redis_stream] [--ordered]

COMMAND is the earlier release's `shardmill`. This is a script because a checkout does not have that release.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

from tests.faults.checks import check
from tests.faults.cluster import Cluster
from tests.faults.workloads import LISTENER_WORKLOADS, WORKLOADS, clean_results, round_lines
from tests.support import wait_for

ROUNDS = 6
WORKER = ("worker", "--concurrency", "1")


class MixedCluster(Cluster):
    """Each process is of the release that `is_earlier` names when it starts."""

    def __init__(self, folder, workload, command, *, is_earlier):
        self._command, self.is_earlier = command, is_earlier
        super().__init__(folder, "follow", workload)

    def _start(self, *arguments):
        return self.job.start(*arguments, program=self._command) if self.is_earlier else super()._start(*arguments)

    def replace_worker(self, place, *, is_earlier):
        assert self.workers[place].stop() == 0
        self.is_earlier = is_earlier
        self.workers[place] = self._start(*WORKER)
        wait_for(lambda: self.server.client.zcard("shardmill:workers") >= 2 and self.workers[place].descendants())

    def upgrade_producer(self):
        assert self.producer.stop() == 0
        self.is_earlier = False
        self.revive()

    def has_held_batch(self):
        client = self.server.client
        return any(client.hget(key, "kind") for key in client.scan_iter("shardmill:job:test:*batch:*", count=1000))


def upgrade(folder, workload, command):
    """Yield the name of each step that has been delivered exactly."""
    is_listener = type(workload) in LISTENER_WORKLOADS.values()
    with closing(MixedCluster(folder, workload, command, is_earlier=not is_listener)) as cluster:
        expected, rounds = clean_results(folder, 1, ROUNDS), count()

        def deliver(while_held=None):
            number, processes = next(rounds), list(cluster.workers)
            restore = cluster.block_target() if while_held else None
            if is_listener:
                wait_for(lambda: workload.send(round_lines(1, number)), what=cluster.messages)
            else:
                workload.add(round_lines(1, number))
            if restore:
                wait_for(cluster.has_held_batch, what=cluster.messages)
                while_held()
                restore()
            check(cluster, Counter({key: n for key, n in expected.items() if key[0] <= number}), number + 1)
            assert "Traceback" not in cluster.messages() + processes[0].messages, cluster.messages()

        if not is_listener:
            deliver()
            yield "earlier producer, earlier workers"
            deliver(while_held=lambda: cluster.replace_worker(0, is_earlier=False))
            yield "earlier producer, both kinds of worker, held batches"
            cluster.replace_worker(1, is_earlier=False)
            deliver()
            yield "earlier producer, new workers"
        cluster.replace_worker(1, is_earlier=True)
        if not is_listener:
            deliver(while_held=cluster.upgrade_producer)
            yield "the producer is upgraded while batches are held"
        deliver()
        yield "new producer, both kinds of worker"
        deliver(while_held=lambda: None)
        yield f"the same with held batches; paths taken: {', '.join(sorted(cluster.paths_taken()))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path)
    parser.add_argument("--workload", choices=WORKLOADS, default="files")
    parser.add_argument("--target", choices=["files", "redis_stream"], default="files")
    parser.add_argument("--ordered", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workload = WORKLOADS[options.workload](Path(folder), options.target)
        if options.ordered:
            workload.job.append("job.yaml", "ordered: true\n")
        for step in upgrade(Path(folder), workload, options.command.absolute()):
            print(f"exact: {step}", flush=True)


if __name__ == "__main__":
    main()
