"""Times two of the dashboard's pages in Chromium.

python -m bench.dashboard                              the 30-day overview of a job with 1,000 shards
python -m bench.dashboard query [--events 10000000]    the Query page on a logstore
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright

from bench.monitoring import fill
from bench.query import write_input
from tests.dashboard.conftest import OFFLINE_FLAGS
from tests.support import Job, Redis, free_port

VISITS = 6


@contextmanager
def browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS.split())
        yield browser.new_page()


def start_dashboard(job: Job) -> str:
    port = free_port()
    job.start("dashboard", "--port", str(port)).wait_for_message(str(port))
    time.sleep(2)
    return f"http://127.0.0.1:{port}"


def visit(page: Page, url: str, last_drawn: str) -> tuple[float, float]:
    """Return the seconds until the first paint, and until the element `last_drawn` is on the screen."""
    page.goto("about:blank")
    time.sleep(1)
    began = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.wait_for_function("() => performance.getEntriesByName('first-contentful-paint').length")
    painted = time.perf_counter() - began
    page.wait_for_function("selector => document.querySelector(selector)", arg=last_drawn)
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return painted, time.perf_counter() - began


def measure_overview(job: Job) -> None:
    server = Redis(job.folder / "redis", "--appendonly", "no")
    try:
        fill(server.client, 30, 1000)
        url = f"{start_dashboard(job.use(server))}/jobs/bench?range=30d"
        with browser_page() as page:
            first, *later = (visit(page, url, ".main-svg .trace") for _ in range(VISITS))
    finally:
        server.kill()
    figures, graphs = map(statistics.median, zip(*later, strict=True))
    print(f"first visit: figures after {first[0]:.2f} s, graphs after {first[1]:.2f} s")
    print(f"later visits: figures after {figures:.2f} s, graphs after {graphs:.2f} s")


def measure_query(job: Job, events: int) -> None:
    write_input(job.folder / "in/events.jsonl", events)
    job.configure(source={"format": "jsonl"}, targets={"out": {"type": "logstore", "path": "store"}}).run()
    url = f"{start_dashboard(job)}/jobs/test/query"
    with browser_page() as page:
        for query, visits in (("*", VISITS), ("status >= 500", 3), ("method: POST", 3), ("u77", 2)):
            first, *later = (visit(page, f"{url}?{urlencode({'query': query})}", "#help")[1] for _ in range(visits))
            found = page.inner_text("#total")
            print(f"{query:14} {found:>18}: first visit {first:.2f} s, later visits {statistics.median(later):.2f} s")
    print("goal: the first screen of * over 10 million events in under 1.5 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("page", nargs="?", choices=["overview", "query"], default="overview")
    parser.add_argument("--events", type=int, default=10_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Job(Path(folder, "job"), max_wait=None)) as job:
        if options.page == "query":
            measure_query(job, options.events)
        else:
            measure_overview(job)


if __name__ == "__main__":
    main()
