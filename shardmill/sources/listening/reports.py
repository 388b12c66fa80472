"""What the listener's process tells the producer. It never waits for the producer to read."""

import os
import time
from contextlib import suppress

import msgspec

from shardmill.sources.listening.process import Status

_REPEAT_SECONDS = 60
_MOST_REASONS = 20
_REASON_CHARACTERS = 200
"""It keeps a status within the size up to which a pipe takes a write whole or not at all."""


class Refused(Exception):
    """A sender's request or connection is not accepted. The message is for both the sender and the operator."""

    def __init__(self, reason: str, status: int = 400) -> None:
        """`status` is the HTTP status that fits."""
        super().__init__(reason)
        self.status = status


class Reports:
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._sent, self._next = Status(), Status()
        self._warnings: list[str] = []
        self._recent: dict[str, float] = {}

    def refused(self, sender: str, reason: object) -> None:
        self.warn(f"refused {sender}: ", str(reason))

    def warn(self, lead: str, reason: str) -> None:
        """Each reason is reported once a minute at most, so that a sender cannot flood the job's log."""
        now, reason = time.monotonic(), reason[:_REASON_CHARACTERS].encode(errors="replace").decode()
        self._recent = {each: at for each, at in self._recent.items() if now - at < _REPEAT_SECONDS}
        if reason not in self._recent and max(len(self._recent), len(self._warnings)) < _MOST_REASONS:
            self._recent[reason] = now
            self._warnings.append(lead + reason)

    def lose(self, messages: int, size: int) -> None:
        self._next.lost_messages += messages
        self._next.lost_bytes += size

    def send(self, outage: str, *, is_listening: bool = True) -> None:
        """Send what is new. If the pipe is full, it is kept for the next call."""
        with suppress(BlockingIOError, BrokenPipeError):
            while True:
                status = self._next
                status.is_listening, status.outage, status.warning = is_listening, outage, "".join(self._warnings[:1])
                if status == self._sent:
                    return
                os.write(self._descriptor, msgspec.json.encode(status) + b"\n")
                del self._warnings[:1]
                self._sent, self._next = Status(is_listening, outage), Status()
