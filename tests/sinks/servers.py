"""OpenSearch, ClickHouse and Prometheus on loopback, for the tests and the benchmark."""

import os
import shutil
import socket
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import httpx

from tests.servers import HOST, PASSWORD, _home, _program, _serving, free_port
from tests.support import ROOT

CLICKHOUSE_LOGIN = f"tester:{PASSWORD}"


@contextmanager
def opensearch_server():
    """Gives its port. `OPENSEARCH_HOME` names the installation, unless `opensearch` is on PATH."""
    program = shutil.which("opensearch")
    installed = os.environ.get("OPENSEARCH_HOME") or (program and Path(program).resolve().parent.parent)
    assert installed, "OpenSearch is not installed: put `opensearch` on PATH, or set OPENSEARCH_HOME"
    port = free_port()
    with _home() as (folder, options):
        (folder / "config").mkdir()
        (folder / "config/log4j2.properties").write_text(
            "appender.out.type = Console\nappender.out.name = out\n"
            "rootLogger.level = warn\nrootLogger.appenderRef.out.ref = out\n"
        )
        (folder / "config/opensearch.yml").write_text(
            f"network.host: {HOST}\nhttp.port: {port}\ntransport.port: {free_port()}\ndiscovery.type: single-node\n"
            f"path.data: {folder}/data\npath.logs: {folder}/logs\nhttp.max_content_length: 2mb\n"
            "cluster.routing.allocation.disk.threshold_enabled: false\n"
        )
        # A home of its own with only what the tests need starts sooner, and any user can read it.
        for needed in ("lib", "modules/transport-netty4", "modules/ingest-common", "modules/lang-painless"):
            shutil.copytree(f"{installed}/{needed}", folder / needed)
        for empty in ("plugins", "bin"):
            (folder / empty).mkdir()
        if options["user"]:
            shutil.chown(folder / "config", options["user"])
        command = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.security.manager=allow"]
        command += [f"-Dopensearch.path.home={folder}", f"-Dopensearch.path.conf={folder}/config"]
        command += ["-Dopensearch.distribution.type=tar", "-Dlog4j2.disable.jmx=true", f"-Djava.io.tmpdir={folder}"]
        command += ["-cp", f"{folder}/lib/*", "org.opensearch.bootstrap.OpenSearch"]
        with _serving(
            command, lambda: httpx.get(f"http://{HOST}:{port}/_cluster/health").raise_for_status(), **options
        ):
            yield port


@contextmanager
def clickhouse_server():
    """Gives its port. It has a process of its own, since the engine takes much memory and many threads."""
    port = free_port()
    with _home() as (folder, _):
        command = [sys.executable, "-m", "tests.sinks.clickhouse_server", folder, str(port), CLICKHOUSE_LOGIN]
        with _serving(command, lambda: socket.create_connection((HOST, port)).close(), cwd=ROOT):
            yield port


@contextmanager
def prometheus_server(configuration=""):
    """Gives its port. It takes remote writes, and scrapes nothing."""
    port = free_port()
    with _home() as (folder, options):
        (folder / "prometheus.yml").write_text(configuration)
        command = [_program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += [f"--web.listen-address={HOST}:{port}", "--web.enable-remote-write-receiver"]
        with _serving(command, lambda: urlopen(f"http://{HOST}:{port}/-/ready").close(), **options):
            yield port
