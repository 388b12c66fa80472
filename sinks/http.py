"""The `http` target: JSON Lines in POST requests."""

from typing import Literal

from shardmill.job.units import byte_count
from sinks.endpoint import Endpoint, Response, WebTarget
from sinks.protocol import Delivery, Draft, Placement
from sinks.request_sender import RequestSender
from sinks.spool import Chunk, Spool


class Http(WebTarget, frozen=True, kw_only=True):
    """At least once: a request that is sent again has the same `Idempotency-Key`. `--again` sends with new keys."""

    compression: Literal["none", "gzip"] = "none"
    """The `Content-Encoding` of requests."""

    def check(self, placement: Placement) -> None:
        """Send HEAD and no event. Receivers answer HEAD in many ways, so only a refused login fails the check."""
        endpoint = self._endpoint(placement)
        if (response := endpoint.request("HEAD")).status == 401:
            raise endpoint.failure(response)

    def stage(self, delivery: Delivery) -> Draft:
        return Spool(delivery, _Sender(self, self._endpoint(delivery.placement)).send)

    def _endpoint(self, placement: Placement) -> Endpoint:
        return Endpoint(self, placement, "http", {"content-type": "application/x-ndjson"})


class _Sender(RequestSender):
    def __init__(self, target: Http, endpoint: Endpoint) -> None:
        super().__init__(endpoint, byte_count(target.max_bytes))
        self._compression = target.compression

    def post(self, spool: Spool, chunk: Chunk) -> Response:
        key = chunk.key(spool.delivery) if chunk.lines else f"{spool.delivery.batch_key}empty"
        return self.endpoint.post(b"".join(chunk.lines), self._compression, headers={"idempotency-key": key})
