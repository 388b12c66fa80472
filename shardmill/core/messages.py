"""Output for people and programs. Results go to standard output, and messages to standard error."""

import json
import os
import re
import sys
from datetime import UTC, datetime

import msgspec

from shardmill.core.variables import hide_passwords

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MAX_MESSAGE_LENGTH = 2000


def say(message: str) -> None:
    """The message's level is `error` or `warning` if it begins with that word and a colon, and otherwise `info`."""
    level, _, rest = message.partition(": ")
    write_log(*((level, rest) if level in ("error", "warning") else ("info", message)))


def logs_json() -> bool:
    return os.environ.get("SHARDMILL_LOG_FORMAT", "").strip().lower() == "json"


def write_log(level: str, message: str, logger: str = "shardmill", traceback: str = "") -> None:
    message, traceback = abridged(message), hide_passwords(traceback)
    if logs_json():
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": level, "logger": logger, "pid": os.getpid(), "message": message}
        entry |= {"traceback": traceback} if traceback else {}
        line = json.dumps(entry) + "\n"
    else:
        line = printable(f"shardmill: {'' if level == 'info' else f'{level}: '}{message}\n{traceback}")
    sys.stderr.write(line)  # One write, so that the lines of several processes do not mix.
    sys.stderr.flush()


def abridged(message: str) -> str:
    """Hide passwords, and cut the middle out of a very long message, which keeps its location and its advice."""
    shown, kept = hide_passwords(message), _MAX_MESSAGE_LENGTH // 5
    if len(shown) <= _MAX_MESSAGE_LENGTH:
        return shown
    return f"{shown[:kept]}[… {len(shown) - 2 * kept:,} characters …]{shown[-kept:]}"


def describe_os_error(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.flush()


def printable(text: str) -> str:
    """Escape control characters, so that text from logs cannot send commands to a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def excerpt(text: str, length: int = 100) -> str:
    """Return the beginning of a text, on one line."""
    line = printable(text[: length + 1].replace("\n", "\\n").replace("\t", " "))
    return line if len(line) <= length else f"{line[: length - 1]}…"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_of(count: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if count < 1024:
            return f"{count:,.0f} {unit}" if unit == "bytes" else f"{count:,.1f} {unit}"
        count /= 1024
    return f"{count:,.1f} TB"
