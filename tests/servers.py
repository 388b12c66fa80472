"""Real PostgreSQL, MariaDB and S3 (moto) servers on loopback, as session fixtures that each start on first use."""

import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

HOST = "127.0.0.1"
PASSWORD = "open-sesame-41"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def _program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")])
    return shutil.which(name, path=path) or pytest.fail(f"{name} is not installed")


@contextmanager
def _home():
    """A folder, and how to run programs in it. Database servers refuse to run as root."""
    with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        yield Path(folder), {"user": user, "cwd": folder}


@contextmanager
def _serving(command, probe, stop=signal.SIGKILL, **options):
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log, **options) as process:
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    probe()
                    break
                except Exception as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        pytest.fail(f"{command[0]} did not start: {error}\n{log.read().decode()}")
                    time.sleep(0.05)
            yield
        finally:
            process.send_signal(stop)


@dataclass
class Database:
    connector: str
    port: int
    name: str
    user: str = "tester"
    password: str = PASSWORD

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    @property
    def url(self):
        scheme = "postgresql" if self.connector == "pgsql" else "mysql"
        return f"{scheme}://{self.user}:{self.password}@{self.address}/{self.name}"

    def connect(self):
        if self.connector == "pgsql":
            import psycopg

            return psycopg.connect(self.url, autocommit=True)
        import pymysql

        return pymysql.connect(
            host=HOST, port=self.port, user=self.user, password=self.password, database=self.name, autocommit=True
        )

    def execute(self, *statements):
        """Run statements, and return the rows of the last."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []


@contextmanager
def postgres_cluster():
    """Yield a new database, the command that serves it, and the options with which to run that."""
    database = Database("pgsql", free_port(), "postgres")
    with _home() as (folder, options):
        (folder / "password").write_text(PASSWORD)
        setup = ["-D", "data", "-U", database.user, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"]
        subprocess.run([_program("initdb"), *setup, "--no-locale"], check=True, capture_output=True, **options)
        command = [_program("postgres"), "-D", "data", "-h", HOST, "-p", str(database.port), "-k", "", "-F"]
        yield database, [*command, "-c", "wal_level=logical", "-c", "max_replication_slots=50"], options


@pytest.fixture(scope="session")
def postgres():
    with (
        postgres_cluster() as (database, command, options),
        _serving(command, database.execute, signal.SIGQUIT, **options),
    ):
        yield database


@pytest.fixture(scope="session")
def mariadb():
    database = Database("mysql", free_port(), "tests")
    with _home() as (folder, options):
        settings = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        subprocess.run(
            [_program("mariadb-install-db"), *settings, "--skip-test-db"], check=True, capture_output=True, **options
        )
        (folder / "init.sql").write_text(
            f"CREATE DATABASE tests CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO tester@'{HOST}' IDENTIFIED BY '{PASSWORD}';\n"
        )
        listening = [f"--bind-address={HOST}", f"--port={database.port}", f"--socket={folder}/socket"]
        command = [_program("mariadbd"), *settings, *listening, "--skip-name-resolve", f"--init-file={folder}/init.sql"]
        with _serving(command, database.execute, **options):
            yield database


@dataclass
class ObjectStore:
    endpoint: str
    key_id: str = "test-key-id"
    key: str = PASSWORD
    is_moto: bool = True

    def client(self):
        import boto3

        return boto3.client(
            "s3", "us-east-1", endpoint_url=self.endpoint, aws_access_key_id=self.key_id, aws_secret_access_key=self.key
        )


@pytest.fixture(scope="session")
def s3():
    """moto, or the server that TEST_S3_ENDPOINT, TEST_S3_KEY_ID and TEST_S3_KEY name.

    That server must listen on loopback without TLS, because tests cut its connections with a relay. They leave their
    buckets in it.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # Even a faulty client then stays on loopback.
        if endpoint := os.environ.get("TEST_S3_ENDPOINT"):
            if not re.fullmatch(rf"http://{re.escape(HOST)}:\d+", endpoint):
                pytest.fail(f"TEST_S3_ENDPOINT must be http://{HOST}:PORT")
            yield ObjectStore(endpoint, os.environ["TEST_S3_KEY_ID"], os.environ["TEST_S3_KEY"], is_moto=False)
            return
        port = free_port()
        command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
        with _serving(command, lambda: socket.create_connection((HOST, port)).close()):
            yield ObjectStore(f"http://{HOST}:{port}")
