"""Converting sizes such as `1.5MB` and durations such as `90s`. Text that is neither gives NULL."""

import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import NamedTuple

__all__ = [
    "convert_data_size",
    "data_size_in",
    "duration_in",
    "format_data_size",
    "format_duration",
    "parse_data_size",
    "parse_duration",
    "to_most_succinct_time_unit",
]

_QUANTITY = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(\w+)\s*")


class _Units(NamedTuple):
    factors: Mapping[str, int]
    """From the smallest unit to the largest."""
    spelling: Callable[[str], str]

    def read(self, text: str) -> float | None:
        """Return a quantity in the smallest unit."""
        found = _QUANTITY.fullmatch(text)
        factor = found and self.factors.get(self.spelling(found[2]))
        return float(found[1]) * factor if found and factor else None

    def write(self, amount: float, unit: str = "") -> str:
        """Without a unit, use the largest in which the amount is at least 1."""
        fitting = [name for name, factor in self.factors.items() if factor <= max(abs(amount), 1)]
        unit = self.spelling(unit) if unit else fitting[-1]
        if unit not in self.factors:
            raise ValueError(f"the unit must be one of {', '.join(self.factors)}")
        return f"{amount / self.factors[unit]:.2f}".removesuffix(".00") + unit


_SIZES = _Units({f"{prefix}B": 1024**power for power, prefix in enumerate(["", *"KMGTPEZY"])}, str.upper)
_SECOND = 10**9
_DURATIONS = _Units(
    {"ns": 1, "us": 10**3, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND, "d": 86400 * _SECOND},
    lambda unit: unit.lower().replace("µ", "u"),
)
_SECONDS_IN = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}


def parse_data_size(text: str) -> int | None:
    return None if (size := _SIZES.read(text)) is None else int(size)


def convert_data_size(text: str, unit: str = "") -> str | None:
    return None if (size := _SIZES.read(text)) is None else _SIZES.write(size, unit)


def format_data_size(size: float, unit: str = "") -> str:
    return _SIZES.write(size, unit)


def data_size_in(unit: str, text: str) -> float | None:
    return None if (size := _SIZES.read(text)) is None else size / _SIZES.factors[unit]


def duration_in(unit: str, duration: str | timedelta) -> float | None:
    span = duration // timedelta.resolution * 1000 if isinstance(duration, timedelta) else _DURATIONS.read(duration)
    return None if span is None else span / _DURATIONS.factors[unit]


def parse_duration(text: str) -> timedelta | None:
    return None if (span := duration_in("ms", text)) is None else timedelta(milliseconds=int(span + 0.5))


def to_most_succinct_time_unit(text: str) -> str | None:
    return None if (span := _DURATIONS.read(text)) is None else _DURATIONS.write(span)


def format_duration(seconds: float) -> str:
    rest, parts = int(abs(seconds) + 0.5), []
    for name, length in _SECONDS_IN.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count} {name}{'s' * (count > 1)}")
    return ", ".join(parts) or "0 seconds"
