"""A store of events, and a rollup of it whose batches a test runs one by one."""

import json
import uuid

from shardmill.logstore.manifest import open_manifest
from shardmill.testing.stepped_job import SteppedJob
from tests.logstore.support import NOON, Store

COUNTS = "* | select status, count(*) as n group by status"
LOGSTORE = {"type": "logstore", "path": "rows"}


class Rollup:
    def __init__(self, redis_url, folder):
        self.url, self.folder, self.name = redis_url, folder, uuid.uuid4().hex
        self.store = Store(folder)

    def add(self, *events):
        """Each is its seconds after noon and its status."""
        self.store.write([{"__time__": NOON + seconds, "status": status} for seconds, status in events])

    def start(self, query=COUNTS, source=(), **options):
        section = {"type": "rollup", "path": "store", "every": "1m", "query": query, **dict(source)}
        return SteppedJob(self.url, self.name, self.folder, section, **options)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).run()

    def expire(self, before):
        with open_manifest(self.store.folder) as manifest:
            manifest.retire_partitions(NOON + before)

    def stored(self):
        """The rows in the logstore target."""
        return brief(map(json.loads, Store(self.folder, "rows").lines().splitlines()))


def brief(rows):
    """Each row as its window's seconds after noon, its revision and its other values, in sorted order."""
    return sorted((int(row.pop("__time__")) - NOON, *row.values()) for row in rows)
