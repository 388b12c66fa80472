"""Where in the source a batch's events came from, as texts that a keyed target compares to find the later record."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from urllib.parse import quote

SHARD_CHARACTERS, PLACE_CHARACTERS = 16, 30
"""A position ends with its shard and then its place in that shard. Positions of one shard are ordered by their places.
Those of different shards are ordered as whole texts, which is by when the shards were written and then by their names.
"""


def shard_prefix(shard: str, name: str, written: float) -> str:
    digest = blake2b(shard.encode(), digest_size=SHARD_CHARACTERS // 2).hexdigest()
    return f"{max(0, round(written * 1e6)):020d}{quote(name, errors='replace')}!{digest}"


class RecordPositions:
    """The positions of one batch's events at one target, by their ordinals."""

    def __init__(self) -> None:
        self._templates: list[str] = []
        self._starts: list[int] = []
        self._numbers = array("Q")

    def add(self, prefix: str, offsets: Iterable[int], piece: int | None = None) -> None:
        """`offsets` are in the shard, or else in the content of the piece that begins at `piece`."""
        place = "{:020d}0000000000" if piece is None else f"{piece:020d}{{:010d}}"
        self._templates.append(prefix + place)
        self._starts.append(len(self._numbers))
        self._numbers.extend(offsets)

    def select(self, ordinals: Sequence[int]) -> list[str]:
        """Return the positions of the events with these ordinals, which ascend."""
        found: list[str] = []
        while len(found) < len(ordinals):
            run = bisect_right(self._starts, ordinals[len(found)])
            end = bisect_left(ordinals, self._starts[run]) if run < len(self._starts) else len(ordinals)
            found += map(self._templates[run - 1].format, map(self._numbers.__getitem__, ordinals[len(found) : end]))
        return found
