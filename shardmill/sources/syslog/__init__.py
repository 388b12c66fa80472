"""The `syslog` source: messages of RFC 3164 and RFC 5424, over UDP, TCP and TLS."""

from shardmill.sources.syslog.source import Syslog

__all__ = ["Syslog"]
