"""Parses the query parameters that pages share: time ranges, choices, numbers and paging."""

import math
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from shardmill.errors import InvalidInput
from shardmill.job.units import moment, seconds
from shardmill.ledger.history import KEPT_SECONDS

RANGES = ("1h", "6h", "12h", "1d", "2d", "4d", "7d", "14d", "30d")
_DEFAULT_RANGE = "1h"
_MAX_TIME = 4_102_444_800  # The year 2100.
_Row = TypeVar("_Row")


@dataclass(frozen=True)
class TimeRange:
    start: float
    end: float
    name: str | None
    """Such as `6h` for a range that ends now, and None for one with fixed ends."""
    is_shortened: bool = False

    def shortened(self) -> "TimeRange":
        """Return the range, or its last 31 days if it is longer than figures are kept."""
        end = min(self.end, max(time.time(), self.start + KEPT_SECONDS))
        return TimeRange(end - KEPT_SECONDS, end, None, True) if self.end - self.start > KEPT_SECONDS else self


def parse_time_range(params: Mapping[str, str]) -> TimeRange:
    """Read the parameter `range`, or else `from` and `to`."""
    start, end, name = params.get("from"), params.get("to"), params.get("range")
    if name and (start or end):
        raise InvalidInput("give either 'range', or 'from' and 'to'")
    if end and not start:
        raise InvalidInput("'to' needs 'from'")
    if start:
        span = TimeRange(parse_time(start), parse_time(end or "now"), None)
    else:
        now = time.time()
        span = TimeRange(_check_bounds(now - seconds(name or _DEFAULT_RANGE, "range")), now, name or _DEFAULT_RANGE)
    if span.start >= span.end:
        raise InvalidInput("the range must start before it ends")
    return span


def parse_time(text: str) -> float:
    return _check_bounds(moment(text))


def _check_bounds(when: float) -> float:
    if not 0 <= when <= _MAX_TIME:
        raise InvalidInput("a time must lie between the years 1970 and 2100")
    return when


def choice(params: Mapping[str, str], name: str, choices: Collection[str]) -> str:
    """The first choice is the default."""
    value = params.get(name) or next(iter(choices))
    if value not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}, not '{value[:50]}'")
    return value


def whole_number(params: Mapping[str, str], name: str, default: int, maximum: int) -> int:
    text = params.get(name) or str(default)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= maximum:
        raise InvalidInput(f"{name} must be a whole number from 1 to {maximum:,}, not '{text[:50]}'")
    return int(text)


@dataclass(frozen=True)
class Paging:
    page: int
    pages: int
    size: int
    total: int

    @property
    def first(self) -> int:
        return (self.page - 1) * self.size


@dataclass(frozen=True)
class Page(Paging, Generic[_Row]):
    rows: Sequence[_Row]


def paging_of(params: Mapping[str, str], total: int, size: int) -> Paging:
    """A page number past the end gives the last page, because a list may shrink while someone pages through it."""
    size = whole_number(params, "size", size, 1000)
    pages = max(1, math.ceil(total / size))
    return Paging(min(whole_number(params, "page", 1, 999_999_999), pages), pages, size, total)


def page_of(params: Mapping[str, str], rows: Sequence[_Row], size: int = 25) -> Page[_Row]:
    paging = paging_of(params, len(rows), size)
    return Page(**vars(paging), rows=rows[paging.first : paging.first + paging.size])
