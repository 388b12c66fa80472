"""Prints a job's status."""

import math
import time
from collections.abc import Callable
from typing import Any

from shardmill.api.summary import describe_misses, describe_warnings
from shardmill.cli.views.summary import describe_figures
from shardmill.core.messages import count_of, printable, say, size_of
from shardmill.monitoring.formatting import duration_of, time_of

WATCH_SECONDS = 1
_SHOWN_SHARDS = 10
_SHOWN_HOSTS = 3
_SPARKS = " ▁▂▃▄▅▆▇█"


def print_status(status: dict[str, Any]) -> None:
    print(*_lines(status), sep="\n")


def print_jobs(jobs: list[dict[str, Any]]) -> None:
    if not jobs:
        return say("this Redis has no jobs")
    rows = [["JOB", "STATE", "READ", "DELIVERED", "FAILED", "WAITING", "LAG", "HOSTS"]]
    for job in jobs:
        counts = [f"{job[name]:,}" for name in ("ingest", "deliver", "failed")]
        is_known = job["backlog_is_known"]
        lag = duration_of(job["lag_seconds"]) if is_known or job["lag_seconds"] else "unknown"
        behind = [size_of(job["backlog_bytes"]) if is_known else "unknown", lag]
        hosts = ", ".join(job["hosts"]) if len(job["hosts"]) <= _SHOWN_HOSTS else count_of(len(job["hosts"]), "host")
        rows.append([job["job"], job["state"], *counts, *behind, printable(hosts)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return None


def watch_status(read: Callable[[], dict[str, Any]]) -> None:
    """Show the status until interrupted. On a terminal it is redrawn in place, and elsewhere printed repeatedly."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console()
    if not console.is_terminal:
        while True:
            print(*_lines(read()), "", sep="\n", flush=True)
            time.sleep(WATCH_SECONDS)
    with Live(console=console, auto_refresh=False, vertical_overflow="ellipsis") as live:
        while True:
            status = read()
            headline, *rest = _lines(status)
            is_healthy = status["state"] in ("running", "idle", "new") and not status["alerts"]
            text = Text.assemble(
                (headline, "bold green" if is_healthy else "bold red"), (f"  {time.strftime('%X')}", "dim")
            )
            live.update(text.append("\n" + "\n".join(rest)), refresh=True)
            time.sleep(WATCH_SECONDS)


def _lines(status: dict[str, Any]) -> list[str]:
    lines = [f"{status['job']}: {status['state']}", *describe_figures(status, {})]
    rates, latency = status["rates"], status["latencies"]["total"]
    if rates["ingest"]:
        read, delivered, failed = (f"{rates[name]:,.1f}" for name in ("ingest", "deliver", "failed"))
        lines.append(f"Rate: {read} read, {delivered} delivered, {failed} failed a second")
    if peak := max(status["read_by_minute"], default=0):
        sparks = "".join(_SPARKS[math.ceil(count / peak * 8)] for count in status["read_by_minute"])
        lines.append(f"Last {len(sparks)} minutes: |{sparks}| at most {peak:,} read a minute")
    if latency["p50"] is not None:
        lines.append("Latency: " + ", ".join(f"{rank} {seconds:.2f} s" for rank, seconds in latency.items()))
    if status["backlog_bytes"]:
        waiting = f"{size_of(status['backlog_bytes'])}, the oldest for {status['lag_seconds']:,.0f} s"
        lines.append(f"Waiting: {waiting}; {status['open_batches']} open batches")
    elif status["lag_seconds"]:
        lines.append(f"Lag: {duration_of(status['lag_seconds'])}")
    if not status["backlog_is_known"] and status["state"] != "new":
        lines.append("What has arrived since the source was last checked is not known")
    if status["retained_wal_bytes"] is not None:
        lines.append(f"Retained WAL: {size_of(status['retained_wal_bytes'])}")
    if status["workers"]:
        lines.append(f"Worker processes: {status['workers']}")
    if status["dead_letters"]:
        lines.append(f"Dead letters: {status['dead_letters']:,}; see `shardmill failed list`")
    if status["lost_bytes"]:
        lines.append(f"Lost: {size_of(status['lost_bytes'])} vanished from the source before they were read")
    lines += [f"Problem: {printable(problem)}" for problem in status["problems"]]
    lines += [f"Target '{printable(name)}' is slow or does not answer" for name in status["slow_targets"]]
    lines += [f"Alert {each['rule']} ({each['severity']}): {printable(each['title'])}" for each in status["alerts"]]
    if status["advice"]:
        lines.append(f"What to do: {printable(status['advice'])}")
    lines += describe_misses("script", status["misses"])
    lines += describe_warnings("script", status["warnings"])
    for each in status["backfills"]:
        progress = "" if each["state"] == "done" else f", {each['progress']:.0%}"
        lines.append(f"Backfill {time_of(each['from'])} to {time_of(each['to'])}: {each['state']}{progress}")
    return lines + _shard_lines(status["shards"])


def _progress(shard: dict[str, Any]) -> str:
    if "copy_progress" in shard:
        return f"{math.floor(shard['copy_progress'] * 100)}% copied"
    if "computed_at" in shard:
        return f"last computed at {time_of(shard['computed_at'])}" if shard["computed_at"] else "no window computed yet"
    return f"delivered up to offset {shard['checkpoint']:,}"


def _shard_lines(shards: list[dict[str, Any]]) -> list[str]:
    if not shards:
        return []
    shown = sorted(shards, key=lambda shard: -shard["backlog_bytes"])[:_SHOWN_SHARDS]
    return [
        f"{count_of(len(shards), 'shard')}{', of which furthest behind' if len(shards) > len(shown) else ''}:",
        *(
            f"  {printable(shard['name'])}: {_progress(shard)}"
            + (f", {size_of(shard['backlog_bytes'])} waiting" if shard["backlog_bytes"] else "")
            + (f", {duration_of(shard['lag_seconds'])} behind" if shard["lag_seconds"] >= 1 else "")
            for shard in shown
        ),
    ]
