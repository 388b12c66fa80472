"""The `forward` source: the protocol of Fluentd and Fluent Bit."""

from shardmill.sources.forward.source import Forward

__all__ = ["Forward"]
