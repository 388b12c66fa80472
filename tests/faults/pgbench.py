"""Strikes change capture, and both of its databases, while pgbench writes to the source.

The keyed tables must end with the source's checksums, and a `files` target must have each event once, and all
that it takes to work out the same rows.
"""

import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from operator import itemgetter

import psutil
import psycopg

from tests.faults.cluster import FAULTS, Cluster
from tests.faults.storm import rage
from tests.servers import _program, postgres_cluster
from tests.sources.postgres_changes.shop import LARGE, applied
from tests.support import Job, Process, wait_for

CAPTURE_FAULTS = {
    **{name: seconds for name, seconds in FAULTS.items() if name.startswith(("kill", "pause", "drop"))},
    "kill_source": 0,
    "kill_copy": 0,
}
FAULTS_PER_JOB = 40
"""Each job begins with a copy of its own, so that faults strike several."""
SECONDS_BETWEEN_FAULTS = 2.0
KEYS = {
    "documents": "id",
    "pgbench_accounts": "aid",
    "pgbench_branches": "bid",
    "pgbench_tellers": "tid",
    "pgbench_history": "hid",
}
_CHANGING = dict(zip(KEYS, ("edits", "abalance", "bbalance", "tbalance", "delta"), strict=True))
DOCUMENTS = "CREATE TABLE documents (id int PRIMARY KEY, name int UNIQUE, edits numeric, body text NOT NULL)"
# pgbench's own transaction only updates and appends. This one also deletes, changes keys, moves unique values between
# rows, and leaves TOASTed values unchanged. Its first statement keeps the clients from conflicting.
EDITS = r"""
\set a random(1, 200)
\set b random(1, 200)
\set c random(1, 200)
BEGIN;
SELECT pg_advisory_xact_lock(1);
INSERT INTO documents SELECT :a, :b, 0, string_agg(md5(random()::text), '') FROM generate_series(1, 100)
    ON CONFLICT DO NOTHING;
UPDATE documents SET edits = edits + 0.10 WHERE id = :b;
UPDATE documents SET name = :a WHERE id = :c AND NOT EXISTS (SELECT FROM documents WHERE name = :a);
UPDATE documents SET id = :c WHERE id = :b AND NOT EXISTS (SELECT FROM documents WHERE id = :c);
DELETE FROM documents WHERE name = :c AND :a < 100;
END;
"""


class Server:
    """A PostgreSQL server that can be killed with all its processes."""

    def __init__(self, stack):
        self.database, self._command, self._options = stack.enter_context(postgres_cluster())
        self._process = None
        self.revive()
        stack.callback(self._stop)
        wait_for(self.answers, what=lambda: self._process.messages)

    def revive(self):
        if not self._process or self._process.popen.poll() is not None:
            self._process = Process(self._command, self._options["cwd"], None, user=self._options["user"])

    def answers(self):
        self.revive()
        with suppress(psycopg.OperationalError):
            return self.database.execute("SELECT 1")

    def kill(self):
        """The server is stopped first, so that it starts no process that would be missed."""
        with suppress(psutil.NoSuchProcess):
            psutil.Process(self._process.pid).suspend()
        self._process.kill_all()

    def checksums(self):
        query = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {} t".format
        return {table: self.database.execute(query(table)) for table in KEYS}

    def _stop(self):
        """A server that is killed leaves its shared memory behind, until it is started again."""
        wait_for(self.answers)
        self._process.stop(signal.SIGQUIT)


class Bank:
    """The tables of pgbench in both databases, and the job that copies them."""

    paths = frozenset()

    def __init__(self, folder, source, copy, accounts):
        self.job, self.source, self.copy = Job(folder / "job"), source, copy
        for server, steps in ((source, "dtgp"), (copy, "dtp")):
            command = [_program("pgbench"), "--initialize", "--init-steps", steps, server.database.url]
            subprocess.run(command, check=True, capture_output=True)
            history = "ALTER TABLE pgbench_history ADD hid bigserial PRIMARY KEY"
            server.database.execute(history, "DROP TABLE IF EXISTS documents", DOCUMENTS)
        source.database.execute(
            f"DELETE FROM pgbench_accounts WHERE aid > {accounts}",
            f"INSERT INTO documents SELECT n, n, 0, {LARGE} FROM generate_series(1, {accounts // 500}) n",
            "VACUUM ANALYZE",
        )
        targets = {
            table: {"type": "postgres", "url": copy.database.url, "table": table, "key": [key]}
            for table, key in KEYS.items()
        }
        routes = (f'e_if(v("__table__") == "public.{table}", e_coutput("{table}"))\n' for table in KEYS)
        self.job.write("edits.sql", EDITS)
        self.job.configure(
            "".join(routes),
            source={"type": "postgres_changes", "url": source.database.url, "tables": list(KEYS)},
            targets={"default": {"type": "files", "path": "out"}, **targets},
            batch={"max_bytes": "256KB"},
        )

    def start_pgbench(self):
        """Each start truncates pgbench_history."""
        scripts = ["--builtin", "tpcb-like@3", "--file", "edits.sql@1"]
        load = ["--client", "3", "--rate", "150", "--time", "3600"]
        return self.job.start(*scripts, *load, self.source.database.url, program=_program("pgbench"))

    def close(self):
        self.job.close()


class CaptureCluster(Cluster):
    def __init__(self, folder, bank, struck):
        super().__init__(folder, "follow", bank)
        self.pgbench, self._struck = bank.start_pgbench(), struck

    def revive(self):
        super().revive()
        self.workload.source.revive()
        self.workload.copy.revive()
        if self.pgbench and self.pgbench.popen.poll() is not None and self.workload.source.answers():
            self.pgbench = self.workload.start_pgbench()

    def begin(self, fault):
        self._struck[fault] += 1
        return super().begin(fault)

    def kill_source(self):
        self.workload.source.kill()

    def kill_copy(self):
        self.workload.copy.kill()

    def kill_everything(self):
        super().kill_everything()
        self.kill_source()
        self.kill_copy()

    def check(self):
        """Stop pgbench, wait until the job has caught up, and return how many changes there have been."""
        source, copy = self.workload.source, self.workload.copy
        self.pgbench.kill_all()
        self.pgbench = None
        self.stop_second_producer()
        wait_for(lambda: source.answers() and copy.answers())
        wait_for(lambda: not source.database.execute("SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"))
        source.database.execute("INSERT INTO pgbench_history (hid, delta) VALUES (0, 0)")
        expected = source.checksums()

        def has_caught_up():
            time.sleep(0.2)
            self.revive()
            return copy.database.execute("SELECT 1 FROM pgbench_history WHERE hid = 0") and self.is_idle()

        wait_for(has_caught_up, seconds=180, what=self.messages)
        totals, events = self.totals(), self.job.events()
        assert not totals["failed"], [str(letter)[:400] for letter in self.job.letters()[:5]]
        assert copy.checksums() == expected, f"{copy.checksums()} in the copy, and {expected} in the source"
        identities = Counter((each["__lsn__"], each["__table__"], *_keys(each)) for each in events)
        assert max(identities.values()) == 1, f"repeated: {identities.most_common(3)}"
        for table, key in KEYS.items():
            history = sorted(
                (each for each in events if each["__table__"] == f"public.{table}"), key=itemgetter("__lsn__")
            )
            column = _CHANGING[table]
            found = {id: str(row[column]) for id, row in applied(history, key).items()}
            assert found == dict(source.database.execute(f"SELECT {key}, {column}::text FROM {table}")), table
        assert (totals["deliver"], totals["bytes_lost"]) == (2 * totals["ingest"], 0), totals
        # A range that is read again under a later snapshot may have more or fewer rows than the part that was written.
        if surplus := len(events) - totals["ingest"]:
            assert "stored copy" in self.paths_taken(), f"{len(events)} events, but {totals}"
            print(f"ranges were read again, and the files have {surplus:+} events beside those counted", flush=True)
        return sum(each["__op__"] != "snapshot" for each in events)


def _keys(event):
    return map(event.get, KEYS.values())


def strike_capture(folder, seed, count, faults=CAPTURE_FAULTS, accounts=100_000):
    """Yield the faults by kind and the number of changes so far, whenever the copy has been found equal."""
    chance, struck, changes = random.Random(seed), Counter(), 0
    with ExitStack() as stack:
        source, copy = Server(stack), Server(stack)
        while struck.total() < count:
            (own := folder / str(struck.total())).mkdir()
            with closing(CaptureCluster(own, Bank(own, source, copy, accounts), struck)) as cluster:
                rage(cluster, chance, faults, min(FAULTS_PER_JOB, count - struck.total()), SECONDS_BETWEEN_FAULTS)
                changes += cluster.check()
                cluster.producer.stop()
                cluster.job.command("delete", "job.yaml", "--yes")
            assert not source.database.execute("SELECT slot_name FROM pg_replication_slots")
            yield struck, changes
