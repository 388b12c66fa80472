import json
import logging
import ssl
import subprocess
import sys

import pytest

from shardmill.errors import InvalidInput, MissingDependency, Unavailable
from shardmill.testing import TargetContract, TargetStore
from shardmill.testing.target_contract import sample
from shardmill.testing.writing import build, check, write
from tests.sinks.receiver import Receiver
from tests.support import numbered, text, wait_for


class Collector(TargetStore):
    """Keeps one request for each idempotency key, as a careful receiver does, and so gets each event once."""

    def __init__(self):
        self.requests, self.accepted = [], {}
        self.judge = lambda request: 204

    def answer(self, request):
        self.requests.append(request)
        status = self.judge(request)
        if status == 204 and request.method == "POST":
            assert self.accepted.setdefault(request.headers["idempotency-key"], request.body) == request.body
        return status, b"" if status == 204 else f"{request.path} {request.headers['authorization']}".encode()

    def events(self):
        return [json.loads(line) for body in list(self.accepted.values()) for line in body.splitlines()]


@pytest.fixture
def store(relay_to):
    collector = Collector()
    with Receiver(collector.answer) as receiver:
        collector.relay = relay_to(receiver.port)
        collector.section = {"type": "http", "url": f"http://127.0.0.1:{collector.relay.port}/in"}
        yield collector


class TestHttp(TargetContract):
    pass


def test_requests_keep_to_their_size_and_carry_the_settings(store, tmp_path):
    settings = {"max_bytes": "1KB", "compression": "gzip", "headers": {"X-Team": "a"}, "username": "u", "password": "p"}
    write(store.section | settings, tmp_path, sample(100))
    assert store.events() == sample(100)
    assert 900 < max(len(request.body) for request in store.requests) <= 1024
    names = ("content-type", "content-encoding", "x-team", "authorization")
    assert [store.requests[0].headers[name] for name in names] == ["application/x-ndjson", "gzip", "a", "Basic dTpw"]


@pytest.mark.parametrize("status", [400, 422])
def test_a_poison_record_is_found_by_halving(store, tmp_path, status):
    store.judge = lambda request: status if b'"line 77"' in request.body else 204
    ((event, reason),) = write(store.section, tmp_path, sample(1000))
    assert event["n"] == "77" and str(status) in reason
    assert store.events() == sample(77) + sample(922, 78) and len(store.requests) <= 21


def test_a_request_that_is_too_large_is_halved_and_an_event_that_is_becomes_a_dead_letter(store, tmp_path):
    store.judge = lambda request: 413 if len(request.body) > 2000 else 204
    large = sample(1, 100, padding=3000)
    assert [event for event, _ in write(store.section, tmp_path, sample(100) + large)] == large
    assert store.events() == sample(100)


@pytest.mark.parametrize("count", [10, 5000])
def test_a_receiver_that_refuses_any_request_alike_holds_the_batch(store, tmp_path, count):
    store.judge = lambda request: 204 if request.headers["x-tenant"] else 400
    with pytest.raises(Unavailable, match=r"^Misconfigured: .*400"):
        write(store.section, tmp_path, sample(count))
    assert len(store.requests) < 250
    assert write(store.section | {"headers": {"X-Tenant": "a"}}, tmp_path, sample(count), attempt=2) == []
    assert store.events() == sample(count)


@pytest.mark.parametrize("answer_to_nothing", [(204, b""), (400, b"no data")])
def test_a_batch_of_nothing_but_bad_events_gives_dead_letters(tmp_path, answer_to_nothing):
    with Receiver(lambda request: (400, b"bad event") if request.body else answer_to_nothing) as receiver:
        refused = write({"type": "http", "url": receiver.url}, tmp_path, sample(120))
    assert [event for event, _ in refused] == sample(120)


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (401, "Unauthorized"),
        (403, "Unauthorized"),
        (404, "Missing store"),
        (429, "Throttled"),
        (409, "Unavailable"),
        (500, "Unavailable"),
        (503, "Unavailable"),
        (302, "Misconfigured"),
        (415, "Misconfigured"),
    ],
)
def test_other_answers_hold_the_batch_and_show_no_secret(store, tmp_path, caplog, status, kind):
    caplog.set_level(logging.DEBUG)
    store.judge = lambda request: status
    url = f"{store.section['url']}/hush-path?key=hush-query"
    with pytest.raises(Unavailable, match=f"^{kind}: .*{status}") as raised:
        write(store.section | {"url": url, "headers": {"Authorization": "Bearer hush"}}, tmp_path, sample(9))
    assert len(store.requests) == 1 and "hush" not in f"{raised.value}{caplog.text}"


def test_a_server_that_never_answers_holds_the_batch(store, tmp_path):
    with store.relay.frozen(), pytest.raises(Unavailable, match=r"^Unreachable: .*timed out"):
        write(store.section | {"timeout": "200ms"}, tmp_path, sample(1))


def test_a_certificate_is_trusted_only_if_its_signer_is(tmp_path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "ca.pem"]
    create = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    subprocess.run([*create, *subject], cwd=tmp_path, check=True, capture_output=True)
    tls, collector = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), Collector()
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key")
    with Receiver(collector.answer, tls) as receiver:
        with pytest.raises(Unavailable, match=r"^Unreachable: .*CERTIFICATE_VERIFY_FAILED"):
            check({"type": "http", "url": receiver.url}, tmp_path)
        write({"type": "http", "url": receiver.url, "ca_file": "ca.pem"}, tmp_path, sample(1))
    assert collector.events() == sample(1)


def test_variables_are_put_into_parsed_values_and_only_in_braces(store, tmp_path, monkeypatch):
    section = store.section | {"headers": {"X-Key": "$1 $KEY ${KEY}"}}
    with pytest.raises(MissingDependency, match="KEY is not set"):
        write(section, tmp_path, sample(1))
    monkeypatch.setenv("KEY", "a: 'b' #${c}\n")
    write(section, tmp_path, sample(1))
    assert store.requests[0].headers["x-key"] == "$1 $KEY a: 'b' #${c}"
    monkeypatch.setenv("KEY", "hush\r\nX-Other: 1")
    with pytest.raises(MissingDependency, match=r"^the header 'x-key' holds a line break"):
        write(section, tmp_path, sample(1))


@pytest.mark.parametrize(
    "settings",
    [{"url": "host/path"}, {"url": "file:///x"}, {"headers": {"a b": "c"}}, {"password": "p"}, {"max_bytes": "1GB"}],
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(InvalidInput):
        build({"type": "http", "url": "${URL}", **settings})


def test_building_and_preparing_targets_loads_no_driver(tmp_path):
    script = """if True:
        import pathlib, sys, sinks
        for section in [
            {"type": "files", "path": "out/{date}", "format": "parquet", "types": {"a": "int"}},
            {"type": "postgres", "url": "${URL}", "table": "t"},
            {"type": "clickhouse", "url": "${URL}", "table": "t"},
            {"type": "elasticsearch", "url": "${URL}", "index": "t"},
            *({"type": kind, "url": "${URL}"} for kind in ("http", "otlp", "loki", "prometheus")),
            {"type": "sls", "endpoint": "${URL}", "project": "p", "logstore": "l"},
        ]:
            sinks.TARGETS.build(section).prepare(sinks.protocol.Placement(pathlib.Path(), ".marker"))
        print({"pyarrow", "psycopg", "httpx", "google.protobuf", "lz4"} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_a_refused_login_holds_one_target_shows_its_kind_and_loses_nothing(job, store, server):
    store.judge = lambda request: 401
    job.use(server).env["TOKEN"] = "hush-token"
    hook = store.section | {"headers": {"Authorization": "Bearer ${TOKEN}"}}
    job.configure('e_coutput("hook")', targets={"default": {"type": "files", "path": "out"}, "hook": hook})
    job.write("in/a.log", text(numbered(0, 50)))
    running = job.follow()
    job.wait_for_events(50)
    (part,) = (job.folder / "out").glob("*.jsonl")
    written = part.stat()
    job.append("in/a.log", text(numbered(50, 60)))
    job.wait_for_events(60)
    running.wait_for_message("target 'hook': Unauthorized")
    held = job.status()
    assert "target 'hook': Unauthorized" in json.dumps(held) and held["deliver"] == held["failed"] == 0
    assert held["backlog_bytes"] > 0 and [shard["name"] for shard in held["shards"]] == [f"{job.folder}/in/a.log"]
    assert b"hush-token" not in b"".join(path.read_bytes() for path in server.folder.rglob("*.aof"))

    store.judge = lambda request: 204
    wait_for(lambda: len(store.events()) == 60)
    assert running.stop() == 0
    assert sorted(event["message"] for event in store.events()) == sorted(job.messages()) == sorted(numbered(0, 60))
    assert (part.stat().st_ino, part.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert "hush-token" not in running.messages + json.dumps(held)
    done = job.status()
    assert (done["ingest"], done["targets"]) == (60, {"default": 60, "hook": 60})
    assert done["backlog_bytes"] == done["failed"] == done["dropped"] == 0
