import pytest

from shardmill.local.private_redis import PrivateRedis
from tests.sources.rollup.support import Rollup


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    with PrivateRedis(tmp_path_factory.mktemp("ledger")) as redis:
        yield redis.url


@pytest.fixture
def rollup(redis_url, tmp_path):
    return Rollup(redis_url, tmp_path)
