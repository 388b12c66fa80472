import json
import shutil
import time
from contextlib import closing

import pytest

from shardmill.testing.source_contract import BadRecordContract, SourceContract, SourceStore
from tests.sources.listening.listeners import Listening, forward_request, otlp_request
from tests.support import free_port


class Received(SourceStore):
    """A listener that runs only for the moment fills the job's spool."""

    def __init__(self, folder, kind):
        self._folder, self._kind = folder, kind
        self.section = {"type": kind, "port": free_port(), "format": "jsonl"}

    def add(self, events):
        with closing(Listening(self._folder, self._kind)) as listener:
            for start in range(0, len(events), 10):
                self._send(listener, events[start : start + 10])

    def _send(self, listener, events):
        if self._kind == "forward":
            assert listener.send(forward_request(events, chunk="1"))
        elif self._kind == "otlp":
            assert listener.post(otlp_request(events), "/v1/logs", Content_Type="application/x-protobuf").status == 200
        else:
            self._send_lines(listener, "\n".join(map(json.dumps, events)).encode())

    def _send_lines(self, listener, lines):
        if self._kind == "http":
            assert listener.post(lines).status == 200
        else:
            listener.send(lines + b"\n")
            while listener.server.spool.queued_bytes:
                time.sleep(0.001)

    def add_bad(self):
        with closing(Listening(self._folder, self._kind)) as listener:
            self._send_lines(listener, b'{"n": "\xff\xfe"}')

    def remove_all(self):
        shutil.rmtree(self._folder / ".shardmill/test/spool")


class _Contract(SourceContract):
    @pytest.fixture
    def store(self, tmp_path):
        return Received(tmp_path, type(self).__name__.removeprefix("Test").lower())


class TestSyslog(_Contract, BadRecordContract):
    pass


class TestHttp(_Contract, BadRecordContract):
    pass


class TestOtlp(_Contract):
    pass


class TestForward(_Contract):
    pass
