"""A real listener on loopback in a thread of the test, and senders for each protocol."""

import asyncio
import http.client
import json
import os
import socket
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import msgpack
import uvloop
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from shardmill.core.events import parse_event
from shardmill.formats.otlp import log_record_of, resource_logs_of
from shardmill.sources import SOURCES
from shardmill.sources.listening.reports import Reports
from shardmill.sources.listening.segments import spool_folder
from shardmill.sources.listening.server import Server
from shardmill.sources.message_format import Framed
from shardmill.sources.protocol import Reading
from tests.support import free_port, wait_for


class Listening:
    def __init__(self, folder, kind, **settings):
        self.folder, self.port = Path(folder), free_port()
        self.section = {"type": kind, "port": self.port, **settings}
        self.source = SOURCES.build(self.section, "source")
        self._state = self.folder / ".shardmill/test"
        self.spool = spool_folder(self._state)
        self.spool.mkdir(parents=True, exist_ok=True)
        self._pipe, self._statuses, self.errors = os.pipe(), [], []
        os.set_blocking(self._pipe[0], False)
        self._thread = threading.Thread(target=lambda: uvloop.run(self._run()), daemon=True)
        self._thread.start()
        while not self.statuses:
            assert self._thread.is_alive()
            time.sleep(0.002)

    async def _run(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        self._loop.set_exception_handler(lambda _, context: self.errors.append(context))
        self.server = Server(self.source, self.folder, self.spool, Reports(self._pipe[1]))
        await self.server.run(self._stop)

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
        assert self.errors == []
        return self

    def close(self):
        self.stop()
        for end in self._pipe:
            os.close(end)

    @property
    def statuses(self):
        with suppress(BlockingIOError):
            self._statuses += map(json.loads, os.read(self._pipe[0], 1 << 20).splitlines())
        return self._statuses

    @property
    def warnings(self):
        return "\n".join(status["warning"] for status in self.statuses if "warning" in status)

    @property
    def lost(self):
        return sum(status.get("lost_messages", 0) for status in self.statuses)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def send(self, data):
        """Send on a connection of its own, and return all that is answered before the listener closes it."""
        with self.connect() as connection, suppress(ConnectionError):
            connection.sendall(data)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()
        return b""

    def send_datagrams(self, datagrams):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for datagram in datagrams:
                sender.sendto(datagram, ("127.0.0.1", self.port))

    def post(self, body, path="/", **options):
        return post(self.port, body, path, **options)

    def results(self):
        """What a worker finds in the spool: the events, and each failure as its reason and its record."""
        events, failures = [], []
        with closing(self.source.open(Reading(self.folder, self._state, follow=False))) as reader:
            for shard in reader.survey({}, thorough=True).changed:
                cut = reader.cut(shard, 0, 1 << 30, None, False)
                for block in self.source.unpack_messages(cut.piece, cut.data) if cut else ():
                    framed, form = (
                        Framed(cut.piece, block.payload, stamped=False),
                        self.source.record_format(cut.piece.layout),
                    )
                    for offset, record in form.records(framed.data):
                        try:
                            events.append(_plain(form.decode(record)))
                        except ValueError as error:
                            failures.append((str(error), framed.message_at(offset)[1]))
        return events, failures

    @property
    def events(self):
        events, failures = self.results()
        assert failures == []
        return events

    @property
    def messages(self):
        return [event["message"] for event in self.events]

    def wait_for(self, count):
        wait_for(lambda: sum(map(len, self.results())) >= count, 30, lambda: (self.results(), self.warnings))
        return self


def _plain(decoded):
    event = {name: column[0] for name, column in decoded.items()} if isinstance(decoded, dict) else decoded[0]
    return {name: value if isinstance(value, str) else json.loads(bytes(value)) for name, value in event.items()}


def post(port, body, path="/", *, method="POST", tls=None, **headers):
    """Return the response, with its content in `text`."""
    options = {"context": tls} if tls else {}
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    with closing(kind("127.0.0.1", port, timeout=20, **options)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
        return response


def otlp_request(events):
    request = LogsData()
    for event in events:
        origin, record = log_record_of(parse_event(json.dumps(event)))
        request.resource_logs.append(resource_logs_of(origin))
        request.resource_logs[-1].scope_logs[0].log_records.append(record)
    return request.SerializeToString()


def forward_request(events, **options):
    return msgpack.packb(["app", [[1772366400, event] for event in events], options])


def make_certificates(folder):
    """Write `ca`, and signed by it `server` and `client`, each as NAME.pem and NAME.key."""
    for name in ("ca", "server", "client"):
        signer = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        usage = ["-addext", "keyUsage=keyCertSign"] if name == "ca" else []
        command = ["openssl", "req", "-x509", "-days", "2", "-out", f"{name}.pem", *key, *names, *signer, *usage]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
