"""The `otlp` source: OpenTelemetry logs, over HTTP and gRPC."""

from shardmill.sources.otlp.source import Otlp

__all__ = ["Otlp"]
