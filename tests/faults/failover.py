"""Fails over a Redis under Sentinel while a job runs. After each failover the output must be a clean run's.

python -m tests.faults.failover [--failovers 50] [--workload archives] [--target redis_stream] [--down-after 5]
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import cycle, islice, product
from pathlib import Path

import redis

from tests.faults.checks import check
from tests.faults.cluster import Cluster
from tests.faults.workloads import WORKLOADS, clean_results, round_lines
from tests.support import Process, Redis, free_port, wait_for

NAME, PASSWORD = "ledger", "p@ss/word"
FAILOVERS = ["kill", "kill_ahead_of_replicas", "hang", "switch_over"]


class Replicated:
    """A primary, its replicas and three Sentinels. It stands in for `Redis`, as whichever server is the primary."""

    def __init__(self, folder, down_after, replicas=2):
        login = [
            "--user",
            "replica",
            "on",
            ">copy",
            "+@all",
            "~*",
            "&*",
            "--masteruser",
            "replica",
            "--masterauth",
            "copy",
        ]
        settings = [*login, "--repl-diskless-sync-delay", "0"]
        self.servers = [Redis(folder / f"redis-{place}", *settings) for place in range(1 + replicas)]
        for server in self.servers[1:]:
            server.client.replicaof("127.0.0.1", self.servers[0].port)
        wait_for(lambda: self.servers[0].client.info()["connected_slaves"] == replicas)
        self._ports = [free_port() for _ in range(3)]
        self._sentinels = [self._start_sentinel(folder, port, down_after) for port in self._ports]
        self._clients = [redis.Redis(port=port, password=PASSWORD, protocol=2) for port in self._ports]
        hosts = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        self.url = f"sentinel://{hosts}/{NAME}?sentinel_password=p%40ss%2Fword"
        self.wait_until_whole()

    @property
    def primary(self):
        port = self._clients[0].sentinel_get_master_addr_by_name(NAME, return_responses=True)[1]
        return next(server for server in self.servers if server.port == port)

    @property
    def client(self):
        return self.primary.client

    @property
    def process(self):
        return self.primary.process

    def wait_until_whole(self):
        def is_whole():
            with suppress(redis.RedisError):
                primaries = [client.sentinel_master(NAME) for client in self._clients]
                replicas = [each for client in self._clients for each in client.sentinel_slaves(NAME)]
                return (
                    {(each["flags"], each["port"], each["num-other-sentinels"]) for each in primaries}
                    == {("master", self.primary.port, 2)}
                    and [each["flags"] for each in replicas] == ["slave"] * 3 * (len(self.servers) - 1)
                    and self.client.info()["connected_slaves"] == len(self.servers) - 1
                )

        wait_for(is_whole, 120)
        time.sleep(2)  # Until every process has asked the Sentinels again.

    def switch_over(self):
        def has_begun():
            with suppress(redis.ResponseError):  # No replica is fit yet.
                return self._clients[0].sentinel_failover(NAME)

        wait_for(has_begun)

    def bring_back(self, server):
        if server.process.popen.poll() is None:
            server.process.popen.send_signal(signal.SIGCONT)
        else:
            server.start()
            server.client.replicaof("127.0.0.1", self.primary.port)  # Sentinel would do so after ten seconds.

    def kill(self):
        for process in (*self._sentinels, *(server.process for server in self.servers)):
            process.kill_all()

    def _start_sentinel(self, folder, port, down_after):
        (config := folder / f"sentinel-{port}.conf").write_text(
            f'port {port}\nbind 127.0.0.1\nrequirepass "{PASSWORD}"\n'
            f"sentinel monitor {NAME} 127.0.0.1 {self.servers[0].port} 2\n"
            f"sentinel down-after-milliseconds {NAME} {int(down_after * 1000)}\n"
            f"sentinel failover-timeout {NAME} 5000\n"
        )
        return Process(["redis-server", config, "--sentinel"], folder, None)


def fail_over(cluster, kind):
    """Strike the primary while a process is frozen at some step. Return the server, and when it was struck."""
    replicated, primary = cluster.server, cluster.server.primary
    if kind == "kill_ahead_of_replicas":
        primary.client.execute_command("ACL", "SETUSER", "replica", "off")
        primary.client.client_kill_filter(_type="replica")
        cluster.thaw()
        time.sleep(1.5)
    if kind == "switch_over":
        replicated.switch_over()
    elif kind == "hang":
        primary.process.popen.send_signal(signal.SIGSTOP)
    else:
        primary.kill()
    cluster.thaw()
    return primary, time.monotonic()


def failovers(folder, seed, workload, cases, down_after, replicas=2):
    """Run (kind, step) pairs, one to a round. Yield for each the seconds until its round had been delivered."""
    replicated = Replicated(folder, down_after, replicas)
    with closing(Cluster(folder, "follow", workload, replicated)) as cluster:
        cluster.is_redis_held_down = True
        expected = clean_results(folder, seed, len(cases))
        for number, (kind, step) in enumerate(cases):
            replicated.wait_until_whole()
            workload.lead_to(step, round_lines(seed, number), cluster)
            cluster.wait_for_trap()
            processes = [cluster.producer, *cluster.workers]
            struck, struck_at = fail_over(cluster, kind)
            wait_for(lambda: replicated.primary is not struck, 120)  # noqa: B023
            check(cluster, Counter({key: count for key, count in expected.items() if key[0] <= number}), number + 1)
            assert processes == [cluster.producer, *cluster.workers], "a process has exited"
            assert "Traceback" not in cluster.messages() and "warning" not in cluster.producer.messages
            yield time.monotonic() - struck_at
            replicated.bring_back(struck)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failovers", type=int, default=50)
    parser.add_argument("--workload", choices=WORKLOADS, default=next(iter(WORKLOADS)))
    parser.add_argument("--target", choices=["files", "redis_stream"], default="files")
    parser.add_argument("--down-after", type=float, default=5, help="Sentinel's down-after-milliseconds, in seconds")
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workload = WORKLOADS[options.workload](Path(folder), options.target)
        random.Random(options.seed).shuffle(cases := list(product(FAILOVERS, workload.steps)))
        cases = list(islice(cycle(cases), options.failovers))
        rounds = failovers(Path(folder), options.seed, workload, cases, options.down_after, options.replicas)
        for number, ((kind, step), seconds) in enumerate(zip(cases, rounds, strict=True), 1):
            print(f"{number:3} {kind:23} {step:21} exact after {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
