"""The `http` source: text, JSON Lines or JSON, sent by POST to any path."""

from shardmill.sources.http.source import Http

__all__ = ["Http"]
