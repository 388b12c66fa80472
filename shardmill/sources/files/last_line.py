"""Whether the last record of a file is complete although nothing follows it, not even a line ending."""

from math import inf

import msgspec

from shardmill.sources.files.writers import ends_on_a_block

SETTLE_SECONDS = 1.0
_FOLLOWED_SECONDS = 30
"""A script may open and close a log for each part of a line."""
_ROTATED_SECONDS = 10
_LIVE_LOG_SECONDS = 3600


class Signs(msgspec.Struct, frozen=True):
    has_writer: bool | None
    """None where the system will not say."""
    size: int
    has_grown: bool
    """It has been written to since the job first saw it."""
    is_rotated: bool
    is_followed: bool


def quiet_needed(signs: Signs) -> float:
    """For how many seconds the file must have been unchanged."""
    if signs.has_writer:
        return inf
    if signs.has_writer is None and (signs.has_grown or ends_on_a_block(signs.size)):
        return _ROTATED_SECONDS if signs.is_rotated else _LIVE_LOG_SECONDS
    if signs.is_followed:
        return SETTLE_SECONDS if signs.is_rotated else _FOLLOWED_SECONDS
    return 0 if signs.has_writer is False else SETTLE_SECONDS
