from tests.clients.conftest import cleanup, intake, shared_redis  # noqa: F401
