"""Names made from each event's time and fields, such as `dt={date}/service={service}`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from hashlib import blake2b
from string import Formatter
from urllib.parse import quote

from shardmill.core.settings import BadSetting
from shardmill.core.times.unix import UTC_EPOCH
from shardmill.core.variables import expand
from sinks.encoding.columns import field_texts
from sinks.encoding.columns import read_fields as read_fields
from sinks.encoding.times import read_time

TIME_FIELDS = ("__time__", "@timestamp")
_TIME_PARTS = {"date": "%Y-%m-%d", "year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}
_PLACEHOLDER = re.compile(r"(?<!\$)\{")
_VARIABLE = re.compile(r"\$\{\w+\}")
_WITHIN_AN_HOUR = re.compile(r"%[^YyGCmbBhdejaAuwUWVDFHIp]")
_HOUR = timedelta(hours=1)
_MAX_NAME_BYTES = 200

Escape = Callable[[str | None, str], str]
"""Makes a field's value safe to use in a name. It also gets the part of the name that precedes the value."""


def split_path(path: str, key: str) -> tuple[str, "Template"]:
    """Split a path before its first folder with a placeholder. Without a placeholder, the template is empty."""
    found = _PLACEHOLDER.search(path)
    start = path.rfind("/", 0, found.start()) + 1 if found else len(path)
    folders = [folder for folder in path[start:].split("/") if folder]
    if any(folder in (".", "..") for folder in folders):
        raise BadSetting("'.' and '..' cannot follow a placeholder", key)
    return path[:start], Template("/".join(folders), key)


def escape_folder(value: str | None, before: str) -> str:
    """Escape a value as Hive does. A leading `.` or `_` is escaped too, since readers skip such folders."""
    follows_key = before.endswith("=")
    if not value:
        return "__HIVE_DEFAULT_PARTITION__" if follows_key else "unknown"
    escaped = quote(value, safe="")
    return f"%{ord(escaped[0]):X}{escaped[1:]}" if escaped[0] in "._" and not follows_key else escaped


def event_time(clock: float, *candidates: str | None) -> datetime:
    """Return the first readable value of `TIME_FIELDS`, or else `clock`, the time at which the batch was planned."""
    for text in candidates:
        if text and len(text) < _MAX_NAME_BYTES:
            with suppress(ValueError):
                return read_time(text)
    return datetime.fromtimestamp(int(clock), UTC)


class Template:
    def __init__(self, text: str, key: str, escape: Escape = escape_folder, fold: Callable[[str], str] = str) -> None:
        """`key` is the setting that errors name. `fold`, such as `str.lower`, is applied to each finished name."""
        self.text, self._escape, self._fold = text, escape, fold
        self._pieces: list[tuple[str, str | None, str | None]] = []
        """Each piece is fixed text, followed by a field's name, a time format, or neither."""
        try:
            pieces = list(Formatter().parse(_VARIABLE.sub(lambda found: f"${{{found[0][1:]}}}", text)))
        except ValueError:
            raise BadSetting("there is an unmatched brace; write {name} for a field, and {{ for a brace", key) from None
        for fixed, name, rest, conversion in pieces:
            if self._pieces and self._pieces[-1][1:] == (None, None):  # The parser also stops at each doubled brace.
                fixed = self._pieces.pop()[0] + fixed
            if (
                name == ""
                or conversion
                or (name == "time" and rest and not re.fullmatch(r"(%[a-zA-Z]|[\w.=-])+", rest))
            ):
                raise BadSetting("write {date}, {hour}, {time:%Y.%m}, or a field's name in braces", key)
            if name in _TIME_PARTS and not rest:
                self._pieces.append((fixed, None, _TIME_PARTS[name]))
            elif name in ("time", "date") and rest:
                self._pieces.append((fixed, None, rest))
            else:
                self._pieces.append(
                    (fixed, rest if name == "field" and rest else f"{name}:{rest}" if rest else name, None)
                )
        self.fixed_texts = [fixed for fixed, _, _ in self._pieces]
        self._fields = [field for _, field, _ in self._pieces if field]
        formats = "".join(time_format or "" for _, _, time_format in self._pieces)
        self._period = (timedelta.resolution if _WITHIN_AN_HOUR.search(formats) else _HOUR) if formats else None
        """All the times within one such period give the same name."""

    def renderer(self, clock: float) -> Callable[[bytes | Sequence[object]], list[str]]:
        """Return a function that takes events, or their JSON Lines, and gives the name for each."""
        pieces = [(expand(fixed), field, time_format) for fixed, field, time_format in self._pieces]
        fields = (*self._fields, *(TIME_FIELDS if self._period else ()))

        @lru_cache(1024)
        def render(period: int, *values: str | None) -> str:
            name, remaining = "", iter(values)
            time = UTC_EPOCH + period * (self._period or _HOUR)
            for fixed, field, time_format in pieces:
                name += fixed
                name += (
                    self._escape(next(remaining), name) if field else time.strftime(time_format) if time_format else ""
                )
            return "/".join(map(_shortened, self._fold(name).split("/")))

        def name_of(*row: str | None) -> str:
            if not self._period:
                return render(0, *row)
            *values, first, second = row
            return render(_since_epoch(clock, first, second) // self._period, *values)

        def names(events: bytes | Sequence[object]) -> list[str]:
            if not fields:
                return [render(0)] * (events.count(b"\n") if isinstance(events, bytes) else len(events))
            columns = read_fields(events, fields) if isinstance(events, bytes) else field_texts(events, fields)
            return list(map(cache(name_of), *columns))

        return names


def _since_epoch(clock: float, first: str | None, second: str | None) -> timedelta:
    if first and len(first) == 10 and first.isascii() and first.isdigit():  # As `source.time` writes it.
        return timedelta(0, int(first))
    return event_time(clock, first, second) - UTC_EPOCH


def _shortened(name: str) -> str:
    """Cut a name that is too long for a file system, and add a hash so that different names stay different."""
    if len(encoded := name.encode()) <= _MAX_NAME_BYTES:
        return name
    kept = encoded[: _MAX_NAME_BYTES - 20].decode(errors="ignore")
    kept = re.sub(r"(%[0-9A-Fa-f]{0,2})+$", "", kept)  # Do not end in the middle of an escaped character.
    return f"{kept}-{blake2b(encoded, digest_size=8).hexdigest()}"
