import zlib
from dataclasses import replace

import pytest

from tests.servers import postgres  # noqa: F401
from tests.sources.postgres_changes.shop import Shop
from tests.support import Redis


@pytest.fixture(scope="package")
def ledger(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("ledger"), "--appendfsync", "no")
    yield server
    server.kill()


@pytest.fixture
def make_shop(postgres, ledger, tmp_path):  # noqa: F811
    shops = []

    def make(options=""):
        """Tests with the same options take turns in one database, since making and removing one is slow."""
        name = f"shop_{zlib.crc32(options.encode())}"
        if not postgres.execute(f"SELECT 1 FROM pg_database WHERE datname = '{name}'"):
            postgres.execute(f"CREATE DATABASE {name} {options}")
        shops.append(Shop(replace(postgres, name=name), ledger.url, tmp_path))
        return shops[-1]

    yield make
    for shop in shops:
        shop.close()


@pytest.fixture
def shop(make_shop):
    return make_shop()
