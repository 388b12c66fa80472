"""Waiting for a file descriptor. `select.select` fails for one numbered 1,024 or higher, so this uses `poll`."""

import select


def is_ready(descriptor: int, events: int, timeout: float | None) -> bool:
    """Wait for one of the `select.POLL*` events, or for an error or a hang-up. A `timeout` of None has no limit."""
    poll = select.poll()
    poll.register(descriptor, events)
    return bool(poll.poll(None if timeout is None else timeout * 1000))
