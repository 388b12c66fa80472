"""Measures a rollup: a month of one-minute windows beside one grouped DuckDB query, and how soon rows follow.

python bench/rollups.py [--events 20000000] [--days 30] [--queries counts latency top] [--folder DIR]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import duckdb
from measure import SHARDMILL, machine, measure

from shardmill.logstore.layout import LONG, TEXT, TIME
from shardmill.logstore.manifest import StagedPart, create_store, open_manifest, staging_folder
from shardmill.logstore.parquet import seconds_in, write_part
from shardmill.logstore.partitions import split_by_time
from sinks.logstore import Logstore
from sinks.protocol import Delivery, Placement

START = 1_772_323_200
EVENTS_PER_PART = 80_000
KINDS = {"ip": TEXT, "path": TEXT, "status": LONG, "seconds": TEXT}
EVENTS = """
    SELECT {start} + n * {seconds} // {events} AS __time__, '10.0.' || bits % 256 || '.7' AS ip,
        '/items/' || (bits >> 8) % 50 AS path, ['200', '200', '200', '302', '404', '500'][(1 + (bits >> 16) % 6)::INT]
        AS status, ((bits >> 24) % 3000 / 1000)::VARCHAR AS seconds
    FROM (SELECT range AS n, hash(range) AS bits FROM range({first}, {end}))
"""
QUERIES = {
    "counts": (
        "* | select status, count(*) as n group by status",
        "SELECT __time__ // 60 * 60, status::INT, count(*) FROM {} GROUP BY ALL",
    ),
    "latency": (
        "* | select status, count(*) as n, approx_percentile(seconds, 0.95) as p95 group by status",
        "SELECT __time__ // 60 * 60, status::INT, count(*), quantile_disc(seconds::DOUBLE, 0.95) FROM {} GROUP BY ALL",
    ),
    "top": (
        "* | select path, count(*) as n group by path order by n desc, path limit 3",
        "SELECT __time__ // 60 * 60 AS start, path, count(*) AS n FROM {} GROUP BY 1, 2"
        " QUALIFY row_number() OVER (PARTITION BY start ORDER BY n DESC, path) <= 3",
    ),
}


def fill_store(folder: Path, events: int, seconds: int) -> None:
    """Write parts like those of a job, without the time that a job would take."""
    create_store(folder)
    with open_manifest(folder) as manifest, duckdb.connect() as database:
        manifest.add_columns(dict.fromkeys(KINDS, len(KINDS)))
        for first in range(0, events, EVENTS_PER_PART):
            end = min(events, first + EVENTS_PER_PART)
            sql = EVENTS.format(start=START, seconds=seconds, events=events, first=first, end=end)
            for name, table in split_by_time(database.sql(sql).to_arrow_table(), hourly=False):
                contents = write_part(path := staging_folder(folder) / uuid.uuid4().hex, [table], KINDS)
                with manifest.transaction():
                    manifest.append_parts([StagedPart(path, name, contents, False, None, seconds_in(table[TIME]))])
        manifest.update_links()


def write_job(folder: Path, name: str, target: str, **source: str) -> Path:
    job = {"source": {"type": "rollup", **source}, "targets": {"default": {"type": target, "path": name}}}
    (path := folder / f"{name}.yaml").write_text(json.dumps(job))
    return path


def measure_month(folder: Path, name: str) -> None:
    (query, sql), files = QUERIES[name], f"'{folder}/events/*/*.parquet'"
    with duckdb.connect() as database:
        began = time.perf_counter()
        database.execute(f"CREATE TABLE expected AS {sql.format(files)}")
        alone = time.perf_counter() - began
        job = write_job(folder, name, "logstore", path="events", every="1m", query=query)
        cost = measure([SHARDMILL, "run", job, "--json"], folder / "summary.json")
        found = f"SELECT * EXCLUDE (__revision__, __json__) FROM '{folder}/{name}/*/*.parquet'"
        database.execute(f"CREATE TABLE found AS FROM expected LIMIT 0; INSERT INTO found {found}")
        # DuckDB's percentile of a few values may be the neighbour of Presto's, so it is not compared.
        ours, theirs = (database.sql(f"SELECT #1, #2, #3 FROM {name} ORDER BY ALL") for name in ("found", "expected"))
        if ours.fetchall() != theirs.fetchall():
            sys.exit(f"{name}: the rows differ")
    rows = json.loads((folder / "summary.json").read_text())["deliver"]
    print(
        f"{name:8} {rows:9,} rows {cost.wall:5.1f} s {cost.cpu:5.1f} CPU-s {cost.peak_mb:4.0f} MB;"
        f" DuckDB alone {alone:.2f} s (goal: {3 * alone + 10:.1f} s, 200 MB)"
    )


def measure_delay(folder: Path, windows: int = 5) -> None:
    """Follow a store with the default settings of a `files` target, and note when each window's row is there."""
    target, placement = Logstore(path="live"), Placement(folder, ".bench")
    target.prepare(placement)
    first = int(time.time()) // 2 * 2 + 4
    with closing(target.begin(Delivery(placement, "default", "batch", 1, time.time()))) as draft:
        draft.add([{TIME: first + 2 * number} for number in range(windows)])
        draft.publish()
    job = write_job(folder, "followed", "files", path="live", every="2s", delay="0s", query="* | select count(*) as n")
    delays: dict[int, float] = {}
    with subprocess.Popen([SHARDMILL, "run", job, "--follow"], stdout=subprocess.DEVNULL) as process:
        while len(delays) < windows and process.poll() is None:
            for line in (line for part in folder.glob("followed/[!.]*") for line in part.read_text().splitlines()):
                start = int(json.loads(line)[TIME])
                delays.setdefault(start, time.time() - start - 2)
            time.sleep(0.02)
        process.terminate()
    print(f"rows appeared at most {max(delays.values()):.2f} s after they were due (goal: 5 s)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--queries", nargs="*", choices=QUERIES, default=list(QUERIES))
    parser.add_argument("--folder", help="where to work; it takes about 10 bytes an event")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        fill_store(Path(name, "events"), options.events, options.days * 86400)
        for query in options.queries:
            measure_month(Path(name), query)
        measure_delay(Path(name))


if __name__ == "__main__":
    main()
