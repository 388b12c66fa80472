"""The settings of the `prometheus` target."""

from typing import Literal

import msgspec

from shardmill.batch import LIVE
from shardmill.clients.http import is_address
from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.job.units import byte_count
from sinks.endpoint import WebTarget
from sinks.prometheus.series import Naming, SeriesTable, label_name, metric_name
from sinks.protocol import Delivery, Draft, Placement
from sinks.spool import Spool

_Fields = list[str | dict[str, str]]


class Prometheus(WebTarget, frozen=True, kw_only=True):
    """At least once. Samples that the server already has are not sent again."""

    values: _Fields = msgspec.field(default_factory=list)
    """The fields that become samples, each as its name or as `{metric: field}`. By default, those that are numbers."""
    labels: _Fields | None = None
    """The fields that become labels, each as its name or as `{label: field}`. By default, all that are not samples."""
    static_labels: dict[str, str] = msgspec.field(default_factory=dict)
    """Labels for every series. An event's label of the same name wins."""
    prefix: str = ""
    """Goes before the name of each metric."""
    revisions: Literal["fail", "skip", "label"] = "fail"
    """Prometheus cannot change a sample. With `fail`, a rollup's revised row is a dead letter if its values differ.
    `skip` sends no revised row, and `label` gives every row the label `revision`."""
    tenant: str | None = None
    """Sent as `X-Scope-OrgID`."""
    query_url: str | None = None
    """Where `/api/v1/query` is served, to find out which samples are stored. By default, beside `/api/v1/write`."""
    keep_order: bool = True
    """Make the job `ordered`, since Prometheus by default refuses a sample that is older than its series' newest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        names = {
            "values": [metric_name(name) for name, _ in _pairs(self.values)],
            "labels": [label_name(name) for name, _ in _pairs(self.labels or [])],
        }
        for key, of_key in names.items():
            if not all(of_key) or len(set(of_key)) < len(of_key):
                raise BadSetting("each needs a name of its own", key)
        if bad := [name for name in self.static_labels if not name or label_name(name) != name]:
            advice = "use letters, digits and _, and do not begin with a digit or __"
            raise BadSetting(f"'{bad[0]}' cannot name a label; {advice}", "static_labels")
        if metric_name(self.prefix) != self.prefix:
            raise BadSetting("use letters, digits, _ and :, and do not begin with a digit", "prefix")
        if self.query_url and "${" not in self.query_url and not is_address(self.query_url):
            raise BadSetting("write an address such as https://host:port/path", "query_url")

    @property
    def needs_order(self) -> bool:
        return self.keep_order

    def check(self, placement: Placement) -> None:
        from sinks.prometheus.client import Client
        from sinks.prometheus.writer import is_stored

        client = Client(self, placement, self.tenant, self.query_url)
        if not is_stored(response := client.write([])):
            raise client.endpoint.failure(response)

    def stage(self, delivery: Delivery) -> Draft:
        from sinks.prometheus.client import Client
        from sinks.prometheus.samples import Samples
        from sinks.prometheus.writer import Writer

        naming = Naming(
            dict(_pairs(self.values)),
            None if self.labels is None else {label_name(name): field for name, field in _pairs(self.labels)},
            {name: expand(value) for name, value in self.static_labels.items()},
            self.prefix,
            self.revisions,
        )
        client = Client(self, delivery.placement, self.tenant, self.query_url)

        def send(spool: Spool) -> None:
            samples = Samples(spool, SeriesTable(naming, delivery.clock))
            writer = Writer(client, samples, may_be_repeat=delivery.attempt > 1 or delivery.lane != LIVE)
            for request in samples.requests(byte_count(self.max_bytes)):
                writer.write(request)
            spool.refuse_all(samples.refused)

        return Spool(delivery, send)


def _pairs(fields: _Fields) -> list[tuple[str, str]]:
    return [pair for each in fields for pair in (each.items() if isinstance(each, dict) else [(each, each)])]
