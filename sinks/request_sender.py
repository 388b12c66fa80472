"""Sends a batch in HTTP requests to a receiver that refuses a whole request if one of its events is bad."""

from sinks.endpoint import Endpoint, Response
from sinks.spool import Chunk, Rejected, Spool, sift

_BAD_EVENT_STATUSES = (400, 413, 422)
_MIN_EQUAL_REFUSALS, _MAX_EQUAL_REFUSALS = 10, 100
"""The target's settings are suspected once this many events have been refused with the same reason: the whole batch,
but within these two bounds.
"""


class RequestSender:
    """Makes one attempt at one batch. A subclass provides `post`."""

    def __init__(self, endpoint: Endpoint, max_bytes: int) -> None:
        self.endpoint, self._max_bytes = endpoint, max_bytes
        self._refused = 0
        self._has_delivered = False
        self._reasons: set[str] = set()

    def post(self, spool: Spool, chunk: Chunk) -> Response:
        """Send the events, of which there may be none."""
        raise NotImplementedError

    def accept(self, spool: Spool, chunk: Chunk, response: Response) -> None:
        """Called for a response with a 2xx status. It may refuse events, or raise `Unavailable`."""

    def send(self, spool: Spool) -> None:
        def deliver(chunk: Chunk) -> None:
            response = self.post(spool, chunk)
            if response.status in _BAD_EVENT_STATUSES:
                raise Rejected(self.endpoint.describe(response))
            if not 200 <= response.status < 300:
                raise self.endpoint.failure(response)
            self.accept(spool, chunk, response)
            self._has_delivered = True

        def refuse(event: Chunk, reason: str) -> None:
            spool.refuse(event, reason)
            self._refused += 1
            if not self._has_delivered and self._refused <= _MAX_EQUAL_REFUSALS:
                self._reasons.add(reason)
                self._check_for_misconfiguration(spool)

        for chunk in spool.chunks(self._max_bytes):
            sift(chunk, deliver, refuse)

    def _check_for_misconfiguration(self, spool: Spool) -> None:
        """Raise `Unavailable` if the receiver refuses every request, whatever events it holds.

        Receivers also answer 400 to a missing header or parameter, and that must not turn every event into a dead
        letter. An empty request tells the cases apart. Since many receivers refuse empty requests anyway, it is sent
        only after a long run of refusals with the same reason.
        """
        threshold = max(_MIN_EQUAL_REFUSALS, min(_MAX_EQUAL_REFUSALS, spool.event_count))
        if self._refused == threshold and len(self._reasons) == 1:
            response = self.post(spool, Chunk([], []))
            if self.endpoint.describe(response) in self._reasons:
                raise self.endpoint.failure(response, "Misconfigured")
