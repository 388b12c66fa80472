"""Change capture beside PostgreSQL's own tools: python -m bench.changes [--rows N] [PART ...]

copy         the first run, beside `COPY` piped to `COPY` between two tables with the same primary key
changes      a run that catches up on inserts, updates and deletes, beside `pg_recvlogical` saving them undecoded
transaction  the memory that one transaction of as many inserts takes
latency      from a commit to its row being visible in the target, at 1,000 single-row transactions a second

Jobs have default settings, and go once to a keyed PostgreSQL target and once to files. Times are by the wall clock and
include start-up. Source and target are databases of one server, that of the tests, on loopback.
"""

import argparse
import inspect
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import yaml

from bench.measure import SHARDMILL, Cost, machine, measure
from tests.servers import Database, postgres

TABLE = """CREATE TABLE orders (
    id bigint PRIMARY KEY, customer int, total numeric(12,2), state text, note text, placed timestamptz
)"""
ROW = "g, g % 9973, g % 100000 / 100.0, 'new', CASE WHEN g % 3 > 0 THEN md5(g::text) END, clock_timestamp()"
CHECKSUM = "SELECT count(*), sum(hashtext(orders::text)) FROM orders"
RATE = 1000


class Bench:
    def __init__(self, server: Database, folder: Path, targets: list[str]) -> None:
        server.execute("CREATE DATABASE shop", "CREATE DATABASE copy")
        self.shop, self.copy = replace(server, name="shop"), replace(server, name="copy")
        self.folder, self.targets = folder, targets
        with closing(server.connect()) as connection:
            self._server = psutil.Process(psutil.Process(connection.info.backend_pid).ppid())
        self._server_cpu = 0.0

    def measure(self, command: list[str | Path]) -> Cost:
        self.shop.execute("CHECKPOINT")
        before = self._server_seconds()
        cost = measure(command, self.folder / "output")
        self._server_cpu = self._server_seconds() - before
        return cost

    def _server_seconds(self) -> float:
        time.sleep(0.2)  # The time of a session that has ended is added to the server's a moment later.
        try:
            return sum(sum(each.cpu_times()[:4]) for each in (self._server, *self._server.children()))
        except psutil.NoSuchProcess:
            return self._server_seconds()

    def show(self, name: str, rows: int, cost: Cost, reference: Cost) -> None:
        rate = f"{rows / cost.wall:>9,.0f} rows/s {reference.wall / cost.wall:>5.0%}"
        cpu = f"CPU {cost.cpu:4.1f} s in the client and {self._server_cpu:4.1f} s in the server"
        print(f"{name:<24} {rate}  {cost.wall:5.1f} s, {cpu}, {cost.peak_mb:3.0f} MB", flush=True)

    @contextmanager
    def jobs(self, targets: list[str]) -> Iterator[dict[str, Path]]:
        """Empty tables, and a job file for each target."""
        for database in (self.shop, self.copy):
            database.execute("DROP TABLE IF EXISTS orders", TABLE)
        sections = {
            "keyed": {"type": "postgres", "url": self.copy.url, "table": "orders", "key": ["id"]},
            "files": {"type": "files", "path": "out"},
        }
        source = {"type": "postgres_changes", "url": self.shop.url, "tables": ["orders"]}
        paths = {name: self.folder / f"{name}.yaml" for name in targets}
        for name, path in paths.items():
            path.write_text(yaml.safe_dump({"name": name, "source": source, "targets": {name: sections[name]}}))
        yield paths
        for path in paths.values():
            subprocess.run([SHARDMILL, "delete", path, "--yes"], check=True, capture_output=True)
        shutil.rmtree(self.folder / "out", ignore_errors=True)

    def run(self, name: str, job: Path) -> Cost:
        cost = self.measure([SHARDMILL, "run", job, "--json"])
        assert name != "keyed" or self.shop.execute(CHECKSUM) == self.copy.execute(CHECKSUM)
        return cost

    def copying(self, rows: int) -> None:
        with self.jobs(self.targets) as jobs:
            self.shop.execute(f"INSERT INTO orders SELECT {ROW} FROM generate_series(1, {rows}) g", "VACUUM ANALYZE")
            pipe = f"psql -X {self.shop.url} -c 'COPY orders TO STDOUT'"
            pipe += f" | psql -X {self.copy.url} -c 'COPY orders FROM STDIN'"
            reference = self.measure(["sh", "-c", pipe])
            self.copy.execute("TRUNCATE orders")
            self.show("copy: COPY | COPY", rows, reference, reference)
            for name, job in jobs.items():
                self.show(f"copy: {name}", rows, self.run(name, job), reference)

    def changes(self, rows: int) -> None:
        """A transaction has 10 changes: six inserts, three updates and a delete."""
        with self.jobs(self.targets) as jobs:
            for name, job in jobs.items():
                self.run(name, job)
            self.shop.execute(
                "CREATE PUBLICATION reference FOR TABLE orders",
                "SELECT pg_create_logical_replication_slot('reference', 'pgoutput')",
                f"""DO $$ BEGIN FOR n IN 0..{rows // 10 - 1} LOOP
                    INSERT INTO orders SELECT {ROW} FROM generate_series(6 * n, 6 * n + 5) g;
                    UPDATE orders SET state = 'paid' WHERE id IN (3 * n + 1, 3 * n + 2, 3 * n + 3);
                    DELETE FROM orders WHERE id = 3 * n;
                    COMMIT;
                END LOOP; END $$""",
                "VACUUM ANALYZE",
            )
            ((end,),) = self.shop.execute("SELECT pg_current_wal_flush_lsn()")
            options = ["-o", "proto_version=1", "-o", "publication_names=reference", "--endpos", end, "-f", "-"]
            command = ["pg_recvlogical", "-d", self.shop.url, "--slot", "reference", "--start", "--no-loop", *options]
            reference = self.measure(command)
            self.show("changes: pg_recvlogical", rows, reference, reference)
            for name, job in jobs.items():
                self.show(f"changes: {name}", rows, self.run(name, job), reference)
            self.shop.execute("SELECT pg_drop_replication_slot('reference')", "DROP PUBLICATION reference")

    def transaction(self, rows: int) -> None:
        with self.jobs(["keyed"]) as jobs:
            self.run("keyed", jobs["keyed"])
            self.shop.execute(f"INSERT INTO orders SELECT {ROW} FROM generate_series(1, {rows}) g")
            cost = self.run("keyed", jobs["keyed"])
        print(f"transaction: keyed, {rows:,} rows in {cost.wall:.1f} s; the largest process had {cost.peak_mb:.0f} MB")

    def latency(self, seconds: int) -> None:
        with (
            self.jobs(["keyed"]) as jobs,
            subprocess.Popen([SHARDMILL, "run", jobs["keyed"], "--follow"], stdout=subprocess.DEVNULL) as job,
        ):
            try:
                self._insert(range(-1, 0))
                self._delays(range(-1, 0))
                began, ids = time.monotonic(), range(RATE * seconds)
                (writer := threading.Thread(target=self._insert, args=[ids])).start()
                delays = sorted(self._delays(ids))
                writer.join()
            finally:
                job.send_signal(signal.SIGTERM)
        p50, p99, rate = (
            delays[len(delays) // 2],
            delays[len(delays) * 99 // 100],
            len(ids) / (time.monotonic() - began),
        )
        print(f"latency: keyed, at {rate:,.0f} changes/s: p50 {p50:.2f} s, p99 {p99:.2f} s, most {delays[-1]:.2f} s")

    def _insert(self, ids: range) -> None:
        with closing(self.shop.connect()) as connection:
            began = time.monotonic()
            for id in ids:
                time.sleep(max(0, began + id / RATE - time.monotonic()))
                connection.execute(f"INSERT INTO orders SELECT {ROW} FROM (VALUES ({id})) AS new (g)")

    def _delays(self, ids: range) -> list[float]:
        delays, first = dict[int, float](), ids.start
        query = "SELECT id, extract(epoch FROM clock_timestamp() - placed)::float8 FROM orders WHERE id >= %s"
        with closing(self.copy.connect()) as connection:
            while first < ids.stop:
                time.sleep(0.02)
                for id, delay in connection.execute(query, [first]):
                    delays.setdefault(id, delay)
                while first in delays:
                    first += 1
        return list(delays.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["copy", "changes", "transaction", "latency"])
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the copy; there are half as many changes")
    parser.add_argument("--seconds", type=int, default=15, help="of the latency test")
    parser.add_argument("--targets", nargs="+", default=["keyed", "files"])
    arguments = parser.parse_args()
    print(machine())
    with contextmanager(inspect.unwrap(postgres))() as server, tempfile.TemporaryDirectory() as folder:
        bench = Bench(server, Path(folder), arguments.targets)
        if "copy" in arguments.parts:
            bench.copying(arguments.rows)
        if "changes" in arguments.parts:
            bench.changes(arguments.rows // 2)
        if "transaction" in arguments.parts:
            bench.transaction(arguments.rows // 2)
        if "latency" in arguments.parts:
            bench.latency(arguments.seconds)


if __name__ == "__main__":
    main()
