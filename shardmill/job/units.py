"""Durations, sizes and moments as people write them: `90s`, `8MB`, `2026-03-01 12:00`."""

import re
import time
from datetime import UTC, datetime, tzinfo

from shardmill.job.settings import BadSetting

_SECONDS: dict[str, float] = {
    name: length
    for length, names in {
        0.001: ("ms", "msec", "millisecond", "milliseconds"),
        1: ("", "s", "sec", "secs", "second", "seconds"),
        60: ("m", "min", "mins", "minute", "minutes"),
        3600: ("h", "hr", "hrs", "hour", "hours"),
        86400: ("d", "day", "days"),
        7 * 86400: ("w", "week", "weeks"),
    }.items()
    for name in names
}
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    name: 1024**power
    for power, prefix in enumerate(("kilo", "mega", "giga"), 1)
    for name in (*(prefix[0] + suffix for suffix in ("", "b", "i", "ib")), f"{prefix}byte", f"{prefix}bytes")
}
_NUMBER = r"\d{1,12}(?:\.\d+)?|\.\d+"
_AMOUNT = rf"({_NUMBER})\s?([a-z]*)"


def seconds(value: float | str, key: str = "") -> float:
    """The parts of `1h30m` add up."""
    text = str(value).strip()
    if re.search(r"\d\s?M\b", text):
        raise BadSetting(f"'{value}' could be minutes or months; write minutes as 5m, and months in days, as 90d", key)
    is_whole = re.fullmatch(rf"(?:{_NUMBER})|(?:(?:{_NUMBER})\s?[a-z]+\s?){{1,5}}", text.lower())
    parts = re.findall(_AMOUNT, text.lower())
    if not is_whole or any(unit not in _SECONDS for _, unit in parts):
        raise BadSetting(f"'{value}' is not a duration such as 500ms, 30s, 15m, 2h or 7d", key)
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def byte_count(value: int | str, key: str = "") -> int:
    found = re.fullmatch(_AMOUNT, str(value).strip().lower().replace("_", ""))
    if not found or found[2] not in _BYTES:
        raise BadSetting(f"'{value}' is not a size such as 512KB or 8MB", key)
    return int(float(found[1]) * _BYTES[found[2]])


def moment(text: str, zone: tzinfo = UTC) -> float:
    """Unix time from an ISO 8601 date or time, Unix seconds, `now`, or a duration that counts back from now."""
    text = text.strip()
    try:
        written = datetime.fromisoformat(text.upper()) if "-" in text[1:] or len(text) == 8 else None
    except ValueError:
        written = None
    if written:
        return written.replace(tzinfo=written.tzinfo or zone).timestamp()
    if re.fullmatch(r"\d{1,11}(\.\d+)?", text):
        return float(text)
    try:
        return time.time() - (0 if text.lower() == "now" else seconds(text.removeprefix("-")))
    except BadSetting:
        raise BadSetting(
            f"'{text}' is not a time; write 2026-03-01, 2026-03-01T12:00:00Z, Unix seconds, now, or 15m (ago)"
        ) from None
