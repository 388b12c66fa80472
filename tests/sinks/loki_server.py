"""A local stand-in for Loki's push API, with the checks, answers and default limits of its distributor and ingester."""

import json
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.sinks.receiver import Receiver

SECOND = 10**9


def _date(nanoseconds):
    return datetime.fromtimestamp(nanoseconds // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class LokiServer:
    def __init__(self, now=None):
        self.streams = defaultdict(dict)
        """By the labels' items: the entries, of which equal ones are kept once."""
        self.requests, self._newest, self._lock = [], defaultdict(int), threading.Lock()
        self.now, self.tenant, self.judge = now, None, lambda request: None
        self._receiver = Receiver(self._answer)
        self.port = self._receiver.port

    def close(self):
        self._receiver.__exit__()

    def entries(self):
        """Each as its time, labels and decoded line, in the order of time."""
        found = [(at, dict(labels), json.loads(line)) for labels, some in self.streams.items() for at, line in some]
        return sorted(found, key=lambda entry: entry[0])

    def _answer(self, request):
        self.requests.append(request)
        if request.path != "/loki/api/v1/push":
            return 404, b"404 page not found"
        if self.tenant and request.headers["x-scope-orgid"] != self.tenant:
            return 401, b"no org id"
        if answer := self.judge(request):
            return answer
        if not (streams := json.loads(request.body)["streams"]):
            return 422, b"error at least one valid stream is required for ingestion"
        invalid, behind = [], []
        with self._lock:
            for stream in streams:
                labels = tuple(sorted(stream["stream"].items()))
                for written, line in stream["values"]:
                    if error := self._validate(labels, at := int(written), line):
                        invalid.append(error)
                    elif at < (cutoff := self._newest[labels] - 3600 * SECOND):
                        times = f"entry timestamp is: {_date(at)}, oldest acceptable timestamp is: {_date(cutoff)}"
                        behind.append(f"entry with timestamp {at} ignored, reason: 'entry too far behind, {times}',")
                    else:
                        self.streams[labels][at, line] = None
                        self._newest[labels] = max(self._newest[labels], at)
        errors = behind[:10] or invalid  # An ingester's error hides those of the distributor.
        return (400, "\n".join(errors).encode()) if errors else (204, b"")

    def _validate(self, labels, at, line):
        now = int(self.now or time.time()) * SECOND
        if not labels:
            return "error at least one label pair is required per stream"
        if any(len(value.encode()) > 2048 for _, value in labels):
            return f"stream '{labels}' has label value too long"
        if at < (oldest := now - 7 * 86400 * SECOND):
            times = f"{_date(at)}, oldest acceptable timestamp is: {_date(oldest)}"
            return f"entry for stream '{labels}' has timestamp too old: {times}"
        if at > now + 600 * SECOND:
            return f"entry for stream '{labels}' has timestamp too new: {_date(at)}"
        if len(line.encode()) > 256 << 10:
            return f"max entry size '262144' bytes exceeded for stream '{labels}' while adding an entry"
        return None
