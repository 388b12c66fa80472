"""The `prometheus` target: the numbers of events as samples, sent by remote write."""

from sinks.prometheus.target import Prometheus

__all__ = ["Prometheus"]
