"""A separate DuckDB database for each query, which can open only the given files and has time and memory limits."""

import glob
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.resources import files as package_files

import duckdb

from shardmill.query.errors import OverLimit
from shardmill.query.rows import literal
from shardmill.query.sql.statement import DEFAULT_ROWS


@dataclass(frozen=True)
class Limits:
    seconds: float = 55
    memory: int = 640 << 20
    """Bytes for DuckDB. The rows of the result may take about half as much again."""
    rows: int | None = DEFAULT_ROWS
    """How many rows a query without LIMIT gives. None is for all."""
    threads: int = 4
    spill_folder: str = ""
    """Where DuckDB may put what does not fit in its memory."""


@contextmanager
def locked_database(files: Sequence[str], zone: str, limits: Limits) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open the database. DuckDB would allow writes to `files`, but `parse_select` refuses every writing statement."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_community_extensions": False,
        "threads": min(os.cpu_count() or 1, limits.threads),
        "memory_limit": f"{limits.memory}B",
        "temp_directory": limits.spill_folder,
    }
    # A timestamp without a zone is formatted many times faster, and in UTC both kinds mean the same.
    moment = "make_timestamp((seconds::DOUBLE * 1e6)::BIGINT)" if zone == "UTC" else "to_timestamp(seconds)"
    clock = "make_timestamp(epoch_us(instant))" if zone == "UTC" else "instant::TIMESTAMP"
    allowed = ", ".join(map(literal, {*files, *map(glob.escape, files)}))
    with closing(duckdb.connect(config=config)) as database:
        database.execute(f"""
            SET python_enable_replacements = false;
            SET enable_progress_bar = false;
            SET enable_external_file_cache = false;
            SET TimeZone = {literal(zone)};
            CREATE MACRO number_time(seconds) AS {moment};
            CREATE MACRO wall_clock(instant) AS {clock};
            {(package_files(__package__) / "macros.sql").read_text()}
            SET allowed_paths = [{allowed}];
            SET enable_external_access = false;
            SET lock_configuration = true;
        """)
        done = threading.Event()
        watch = threading.Thread(target=_interrupt_after, args=(database, done, limits.seconds), daemon=True)
        watch.start()
        try:
            yield database
        except duckdb.InterruptException:
            raise OverLimit(f"the query took more than {limits.seconds:g} s; try a shorter time range") from None
        except duckdb.OutOfMemoryException:
            raise OverLimit(
                f"the query needs more than {limits.memory >> 20} MB of memory; try a shorter range or fewer groups"
            ) from None
        finally:
            done.set()
            watch.join()


def _interrupt_after(database: duckdb.DuckDBPyConnection, done: threading.Event, seconds: float) -> None:
    while not done.wait(seconds):
        database.interrupt()
        seconds = 0.02  # Keep interrupting, because an interrupt between two statements is lost.
