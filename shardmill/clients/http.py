"""One pool of HTTP connections for each process, for all the stores that speak HTTP."""

import logging
import os
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from shardmill.clients.failures import needs_extra
from shardmill.errors import MissingDependency

if TYPE_CHECKING:
    import httpx

_CONNECT_SECONDS = 10
_MAX_RESPONSE_BYTES = 32 << 20


class NoResponse(Exception):
    """The message is the driver's, and may hold secrets."""


class Response(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str] = MappingProxyType({})

    @property
    def is_truncated(self) -> bool:
        return len(self.body) > _MAX_RESPONSE_BYTES

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait according to `Retry-After`, which holds either a number or a date."""
        written = self.headers.get("retry-after", "").strip()
        if written.isascii() and written.isdigit():
            return float(written)
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(written):
                return max(0, mktime_tz(date) - time.time())
        return None


class Connections:
    def __init__(self, extra: str, timeout: float, ca_file: str = "") -> None:
        """`extra` is the package extra that installs the driver."""
        self._client, self._timeout = _client(os.getpid(), extra, ca_file), timeout

    def request(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Response:
        """Return the response, whatever its status. Redirects are not followed, since they could leak the login."""
        import httpx

        timeout = httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS))
        try:
            with self._client.stream(method, url, content=body, headers=headers, timeout=timeout) as response:
                received = bytearray()
                for piece in response.iter_bytes():
                    received += piece
                    if len(received) > _MAX_RESPONSE_BYTES:
                        break
                return Response(response.status_code, bytes(received), response.headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise NoResponse(str(error).strip() or type(error).__name__) from None


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@lru_cache(16)
def _client(process: int, extra: str, ca_file: str) -> "httpx.Client":
    """`process` keeps a forked worker from using its parent's connections."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    with needs_extra(extra):
        import httpx
    for library in ("httpx", "httpcore"):  # These log each request's URL, which may hold a token.
        logging.getLogger(library).setLevel(logging.WARNING)
    try:
        tls_context = ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise MissingDependency(f"cannot read the certificates in {ca_file}: {error.strerror}") from None
    # Jobs share the client, so stored cookies would leak from one job's requests into another's.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
    limits = httpx.Limits(max_keepalive_connections=20, keepalive_expiry=50)
    return httpx.Client(verify=tls_context, cookies=no_cookies, limits=limits, headers={"user-agent": "shardmill"})
