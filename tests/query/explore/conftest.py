import json
from itertools import count

import pytest

from shardmill.query.stores import FileRows, LogstoreRows
from tests.logstore.support import Store


class Target:
    """A logstore or a folder of JSON Lines, to which tests add batches."""

    def __init__(self, kind, folder):
        self.store = Store(folder) if kind == "logstore" else None
        self.rows = LogstoreRows(self.store.folder) if self.store else FileRows(folder, ("-out.jsonl",))
        self._folder, self._names = folder, count(999, -1)  # A later part may well have an earlier name.

    def write(self, events):
        if self.store:
            self.store.write(events)
        else:
            (self._folder / f"{next(self._names)}-out.jsonl").write_text("\n".join(map(json.dumps, events)))


@pytest.fixture(params=["logstore", "files"])
def target(request, tmp_path):
    return Target(request.param, tmp_path)
