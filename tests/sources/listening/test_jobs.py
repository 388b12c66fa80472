"""Listeners through the installed command."""

import shutil
import signal
import socket

import pytest

from shardmill.core.settings import BadSetting
from shardmill.job.state import read_state
from shardmill.sources import SOURCES
from tests.sources.listening.listeners import post
from tests.support import ROOT, free_port, numbered, text, wait_for

TLS = {"cert_file": "a.pem", "ca_file": "ca.pem"}


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        *(({"type": kind, "address": "0.0.0.0"}, "anyone who") for kind in ("syslog", "http", "otlp", "forward")),
        ({"type": "http", "address": "::", "tls": {"cert_file": "a.pem"}}, "anyone who"),
        ({"type": "syslog", "address": "192.0.2.1", "tls": TLS, "protocol": "both"}, "anyone who"),
        ({"type": "syslog", "allow": ["10.0.0/8"]}, "write 192.0.2.7"),
        ({"type": "syslog", "encoding": "utf-16"}, "cannot carry"),
        ({"type": "http", "address": "example.com"}, "not an IP address"),
        ({"type": "http", "max_size": "21MB"}, "20MB"),
        ({"type": "http", "port": 70000}, "65535"),
        ({"type": "otlp", "grpc_port": 8088}, "must differ"),
    ],
)
def test_unsafe_or_impossible_settings_are_refused(section, cause):
    with pytest.raises(BadSetting, match=cause):
        SOURCES.build({"port": 8088, **section})


@pytest.mark.parametrize("restriction", [{"token": "${TOKEN}"}, {"tls": TLS}, {"allow": "10.0.0.0/8"}])
def test_any_restriction_of_senders_permits_another_address(restriction):
    assert SOURCES.build({"type": "syslog", "port": 514, "address": "0.0.0.0", **restriction}).host() == "0.0.0.0"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"address": "${ADDRESS}"}, "anyone who"),
        ({"address": "${ADDRESS}", "token": "${EMPTY}"}, "is empty"),
        ({"tls": {"cert_file": "missing.pem"}}, "cannot read"),
        ({"tls": {"cert_file": __file__}}, "does not hold a certificate"),
    ],
)
def test_variables_and_certificates_are_checked_before_a_run(settings, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("ADDRESS", "0.0.0.0")
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(BadSetting, match=cause):
        SOURCES.build({"type": "http", "port": 8088, **settings}).check_settings(tmp_path)


def test_check_and_preview_need_no_port_and_a_run_says_that_it_is_taken(job):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        job.configure(source={"type": "syslog", "port": (port := taken.getsockname()[1])})
        job.write("sample.log", "<38>Mar  2 10:00:04 web1 sshd[812]: closed\r\n")
        assert f"syslog on 127.0.0.1:{port} (TCP and UDP)" in job.command("check", "job.yaml").stdout
        assert '"program":"sshd"' in job.command("preview", "job.yaml", "sample.log", "--json").stdout
        refused = job.command("run", "job.yaml", "--workers", "1", status=1)
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in refused.stderr


def test_the_example_listens_without_follow_and_delivers_all_that_came_before_it_is_stopped(job):
    example, port = ROOT / "examples/syslog-aggregator", free_port()
    for name in ("job.yaml", "job.test.yaml", "rules.dsl"):
        job.write(name, (example / name).read_text().replace("5514", str(port)))
    job.command("test", "job.yaml")
    run = job.start("run", "job.yaml", "--workers", "1")
    run.wait_for_message("listening for syslog")
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(text([*numbered(0, 20_000, "<11>line"), "<15>debug", "<14>fine"]).encode())
        assert run.stop(signal.SIGINT) == 0
    urgent = job.events("out/urgent")
    assert sorted(event["message"] for event in urgent) == sorted(numbered(0, 20_000))
    assert urgent[0]["host"] == "127.0.0.1" and "Traceback" not in run.messages
    assert list(job.folder.glob(".shardmill/*/spool/*")) == []


def test_two_hosts_feed_one_job_whose_worker_sees_neither_spool(make_job, server, tmp_path):
    hosts, ports = [make_job(name).use(server) for name in "ab"], [free_port(), free_port()]
    worker, targets = make_job("worker").use(server), {"default": {"type": "files", "path": str(tmp_path / "out")}}
    producers = [
        host.configure(source={"type": "http", "port": port}, targets=targets).start("produce", "job.yaml")
        for host, port in zip(hosts, ports, strict=True)
    ]
    for host, port, producer in zip(hosts, ports, producers, strict=True):
        producer.wait_for_message("listening for http")
        assert post(port, text(numbered(0, 50, host.folder.name))).status == 200
        wait_for(lambda host=host: list(server.client.scan_iter(f"*{_host_id(host)}*batch:*")))
        shutil.rmtree(host.folder / ".shardmill/test/spool")
    worker.start("worker", "--concurrency", "1")
    worker.wait_for_events(100, tmp_path / "out")
    assert sorted(worker.messages(tmp_path / "out")) == sorted(numbered(0, 50, "a") + numbered(0, 50, "b"))


def _host_id(job):
    return read_state(job.folder / ".shardmill/test").host
