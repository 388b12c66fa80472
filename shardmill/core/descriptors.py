"""Waiting for a file descriptor. `select.select` fails for one numbered 1,024 or higher, so this uses `poll`."""

import select


def wait_until_writable(descriptor: int) -> None:
    """It also returns once the other end has been closed, which the next write then reports."""
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    poll.poll()
