"""The `loki` target: events as JSON lines in the streams of Grafana Loki."""

from sinks.loki.target import Loki

__all__ = ["Loki"]
