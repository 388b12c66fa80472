"""The program's own log: plain lines on standard error, or JSON Lines if SHARDMILL_LOG_FORMAT is `json`."""

import logging
from traceback import format_exception

from shardmill.core.messages import write_log

_OUTAGE_GAP_SECONDS = 60
"""Libraries log each attempt to reconnect, at most 30 s apart. A message after a longer pause is of a new outage."""


class _Handler(logging.Handler):
    def __init__(self, outages: tuple[type[BaseException], ...]) -> None:
        super().__init__()
        self._outages = outages
        self._last_outage: tuple[object, float] = None, 0

    def emit(self, record: logging.LogRecord) -> None:
        if self._repeats_outage(record):
            return
        message, error = record.getMessage().strip(), record.exc_info and record.exc_info[1]
        is_expected = isinstance(error, self._outages)
        if is_expected and str(error) not in message:
            message = f"{message} ({error})"
        traceback = "".join(format_exception(error)) if error and not is_expected else ""
        write_log(record.levelname.lower(), " ".join(message.split()), record.name, traceback)

    def _repeats_outage(self, record: logging.LogRecord) -> bool:
        errors = [each for each in (*(record.exc_info or ()), *(record.args or ())) if isinstance(each, self._outages)]
        if not errors:
            return False
        outage, (before, logged_at) = (record.msg, str(errors[0])), self._last_outage
        self._last_outage = outage, record.created
        return outage == before and 0 <= record.created - logged_at < _OUTAGE_GAP_SECONDS


def log_like_messages(level: int | str = logging.WARNING, outages: tuple[type[BaseException], ...] = ()) -> None:
    """Make libraries log as `say` does.

    An error of the types in `outages` is expected. It gets no traceback, and is logged once for as long as it lasts.
    """
    logging.basicConfig(level=level, handlers=[_Handler(outages)], force=True)
    logging.captureWarnings(True)
