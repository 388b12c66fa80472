"""The two requests that the target makes: a remote write, and a query for the samples that the server has."""

from collections.abc import Collection, Iterable
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from shardmill.errors import Unavailable
from sinks.endpoint import Endpoint, Response, WebTarget
from sinks.prometheus.series import NAME, Series
from sinks.prometheus.wire import request_body
from sinks.protocol import Placement

Values = list[tuple[int, float]]
"""Times in milliseconds, each with its value."""

_WRITE_PATH = "/api/v1/write"
_HEADERS = {"content-type": "application/x-protobuf", "x-prometheus-remote-write-version": "0.1.0"}
_NAMES_IN_A_QUERY = 40
_YEAR = 366 * 86_400_000


class Stored(NamedTuple):
    values: dict[Series, Values]
    """Within the times that were asked for."""
    continued: set[Series]
    """The series that also have later samples."""


class _Result(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: list[_Result]


class _Answer(msgspec.Struct):
    data: _Data


class Client:
    def __init__(self, target: WebTarget, placement: Placement, tenant: str | None, query_url: str | None) -> None:
        tenant_header = {"x-scope-orgid": tenant} if tenant else {}
        self.endpoint = Endpoint(target, placement, "prometheus", _HEADERS | tenant_header)
        self._write_path = "" if self.endpoint.path else _WRITE_PATH
        self._queries: Endpoint | None = None
        if query_url:
            settings = msgspec.structs.replace(target, url=query_url)
            self._queries = Endpoint(settings, placement, "prometheus", tenant_header)
        elif (path := self.endpoint.path or _WRITE_PATH).endswith(_WRITE_PATH):
            self._queries = self.endpoint.with_path(path.removesuffix(_WRITE_PATH))

    def write(self, samples: Iterable[tuple[Series, bytearray]]) -> Response:
        return self.endpoint.post(request_body(samples), "none", self._write_path, {"content-encoding": "snappy"})

    def stored(self, series: Collection[Series], first: int, last: int) -> Stored:
        """Return what the server has of these series between two times, or nothing if it does not answer queries."""
        stored = Stored({}, set())
        names = sorted({dict(each)[NAME] for each in series})
        for start in range(0, len(names), _NAMES_IN_A_QUERY):
            selector = f'{{{NAME}=~"{"|".join(names[start : start + _NAMES_IN_A_QUERY])}"}}'
            # Prometheus 2 includes the start of a range, and Prometheus 3 does not.
            for labels, values in self._query(f"{selector}[{last - first + 1}ms]", last):
                found = ((round(time * 1000), float(value)) for time, value in values)
                stored.values[labels] = [each for each in found if each[0] >= first]
            later = self._query(f"last_over_time({selector}[{_YEAR}ms])", last + 1 + _YEAR)
            stored.continued.update(labels for labels, _ in later)
        return stored

    def _query(self, query: str, time: int) -> list[tuple[Series, list[tuple[float, str]]]]:
        if not self._queries:
            return []
        try:
            response = self._queries.request("GET", "/api/v1/query", urlencode({"query": query, "time": time / 1000}))
            answer = msgspec.json.decode(response.body, type=_Answer)
        except (Unavailable, msgspec.DecodeError):  # A receiver may be one that only takes writes.
            self._queries = None
            return []
        return [(tuple(sorted(each.metric.items())), each.values) for each in answer.data.result]
