"""The `http` target: JSON Lines in POST requests."""

from typing import Literal

from shardmill.job.units import byte_count
from sinks.endpoint import Endpoint, Response, WebTarget
from sinks.protocol import Delivery, Draft, Placement
from sinks.spool import Chunk, Rejected, Spool, sift

_BAD_EVENT_STATUSES = (400, 413, 422)
_MIN_EQUAL_REFUSALS, _MAX_EQUAL_REFUSALS = 10, 100
"""The target's settings are suspected once this many events have been refused with the same reason: the whole batch,
but within these two bounds.
"""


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


class _Sender:
    def __init__(self, target: Http, endpoint: Endpoint) -> None:
        self._target, self._endpoint = target, endpoint
        self._refused = 0
        self._has_delivered = False
        self._reasons: set[str] = set()

    def send(self, spool: Spool) -> None:
        def post(chunk: Chunk) -> None:
            response = self._post(b"".join(chunk.lines), chunk.key(spool.delivery))
            if response.status in _BAD_EVENT_STATUSES:
                raise Rejected(self._endpoint.describe(response))
            if not 200 <= response.status < 300:
                raise self._endpoint.failure(response)
            self._has_delivered = True

        def refuse(event: Chunk, reason: str) -> None:
            spool.refuse(event, reason)
            self._refused += 1
            if not self._has_delivered and self._refused <= _MAX_EQUAL_REFUSALS:
                self._reasons.add(reason)
                self._check_for_misconfiguration(spool)

        for chunk in spool.chunks(byte_count(self._target.max_bytes)):
            sift(chunk, post, refuse)

    def _check_for_misconfiguration(self, spool: Spool) -> None:
        """Raise `Unavailable` if the receiver refuses every request, whatever events it holds.

        Receivers also answer 400 to a missing header or parameter, and that must not turn every event into a dead
        letter. An empty request tells the cases apart. Since many receivers refuse empty requests anyway, it is sent
        only after a long run of refusals with the same reason.
        """
        threshold = max(_MIN_EQUAL_REFUSALS, min(_MAX_EQUAL_REFUSALS, spool.event_count))
        if self._refused == threshold and len(self._reasons) == 1:
            response = self._post(b"", f"{spool.delivery.batch_key}empty")
            if self._endpoint.describe(response) in self._reasons:
                raise self._endpoint.failure(response, "Misconfigured")

    def _post(self, body: bytes, key: str) -> Response:
        return self._endpoint.post(body, self._target.compression, headers={"idempotency-key": key})
