from tests.clients.conftest import bucket, cleanup, intake, s3, shared_redis  # noqa: F401
