"""The template filters that format values. An unknown value is shown as a dash."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec
from markupsafe import Markup

from shardmill.core.messages import count_of, printable, size_of
from shardmill.monitoring.formatting import amount_of

_UNKNOWN = "–"


def number(value: float | None) -> str:
    if value is None:
        return _UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def compact(value: float) -> str:
    """A round number on an axis, such as 20K."""
    size, suffix = next(each for each in ((1e9, "B"), (1e6, "M"), (1e3, "K"), (1, "")) if max(value, 1) >= each[0])
    return f"{value / size:g}{suffix}"


def size(value: float | None) -> str:
    return _UNKNOWN if value is None else size_of(value)


def percent(value: float | None) -> str:
    """Never rounds to 0% or 100%, so that a few failures among many events stay visible."""
    if value is None:
        return _UNKNOWN
    if 0 < value < 0.001 or 0.999 < value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value * 100:,.1f}".removesuffix(".0") + "%"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _UNKNOWN
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    length, unit = next(
        each for each in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if max(seconds, 1) >= each[0]
    )
    return f"{seconds / length:,.1f}".removesuffix(".0") + f" {unit}"


def moment(seconds: float | None) -> str:
    """A <time> element in UTC, which static/times.js converts to the browser's zone."""
    if seconds is None:
        return _UNKNOWN
    return Markup('<time datetime="{0:%Y-%m-%dT%H:%M:%SZ}">{0:%Y-%m-%d %H:%M:%S}</time>').format(
        datetime.fromtimestamp(seconds, UTC)
    )


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def text(value: object, max_length: int = 4000) -> str:
    """Text from logs, with control characters and right-to-left overrides escaped."""
    whole = value if isinstance(value, str) else as_json(value)
    return printable(whole[:max_length]) + ("…" if len(whole) > max_length else "")


def prose(message: str, max_length: int = 4000) -> str:
    """A message, with the parts between backticks shown as code."""
    parts = re.split("`([^`]+)`", text(message, max_length))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def setting(value: object) -> str:
    """A setting's value for a form field, as a user would type it."""
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (number, compact, size, percent, duration, moment, as_json, text, prose, setting, count_of, amount_of)
}
