"""The program's own log: plain lines on standard error, or JSON Lines if SHARDMILL_LOG_FORMAT is `json`."""

import logging
from traceback import format_exception

from shardmill.core.messages import write_log


class _Handler(logging.Handler):
    def __init__(self, outages: tuple[type[BaseException], ...]) -> None:
        super().__init__()
        self._outages = outages

    def emit(self, record: logging.LogRecord) -> None:
        message, error = record.getMessage().strip(), record.exc_info and record.exc_info[1]
        is_expected = isinstance(error, self._outages)
        if is_expected and str(error) not in message:
            message = f"{message} ({error})"
        traceback = "".join(format_exception(error)) if error and not is_expected else ""
        write_log(record.levelname.lower(), " ".join(message.split()), record.name, traceback)


def log_like_messages(level: int | str = logging.WARNING, outages: tuple[type[BaseException], ...] = ()) -> None:
    """Make libraries log as `say` does. An error of the types in `outages` is expected, and gets no traceback."""
    logging.basicConfig(level=level, handlers=[_Handler(outages)], force=True)
    logging.captureWarnings(True)
