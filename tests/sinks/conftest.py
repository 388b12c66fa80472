from contextlib import ExitStack, closing

import pytest

from shardmill.testing import Relay
from shardmill.testing.writing import processes
from tests.servers import postgres  # noqa: F401
from tests.sinks.servers import clickhouse_server, opensearch_server

# The contract suite starts many writer processes. Importing the drivers once, before they fork, keeps it quick.
processes.set_forkserver_preload(
    ["shardmill.testing", "httpx", "psycopg", "shardmill.logstore.arrow", "pyarrow.compute"]
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"opensearch", "clickhouse"} & set(item.fixturenames):
            item.add_marker("large_store")


@pytest.fixture(scope="module")
def opensearch():
    with opensearch_server() as port:
        yield port


@pytest.fixture(scope="module")
def clickhouse():
    with clickhouse_server() as port:
        yield port


@pytest.fixture
def relay_to():
    with ExitStack() as relays:
        yield lambda port: relays.enter_context(closing(Relay(port)))
