"""What the HTTP-based targets share: their settings, requests with the login, and error reporting."""

import base64
import copy
import io
import re
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from shardmill.clients.http import Connections, NoResponse, Response, is_address
from shardmill.clients.retries import Busy, Retries
from shardmill.core.compression import gzip_writer
from shardmill.core.settings import BadSetting
from shardmill.core.variables import VARIABLE, expand, resolve_path
from shardmill.errors import MissingDependency, Unavailable
from shardmill.job.units import byte_count, seconds
from sinks.protocol import Placement, Target

__all__ = ["Endpoint", "Response", "WebTarget"]

_BUSY_STATUSES = (429, 502, 503, 504)
_QUOTED_CHARACTERS = 400
_KINDS = {401: "Unauthorized", 403: "Unauthorized", 407: "Unauthorized", 404: "Missing store", 410: "Missing store"}
_HEADER_NAME = re.compile(r"[-\w!#$%&'*+.^`|~]+", re.ASCII)
_RESERVED_HEADERS = ("content-length", "content-encoding", "transfer-encoding", "idempotency-key")


class WebTarget(Target, frozen=True, kw_only=True):
    url: str
    """The `http://` or `https://` address."""
    username: str | None = None
    """For basic authentication. The login may also be part of `url`."""
    password: str | None = None
    """The password for `username`."""
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    """Sent with each request."""
    ca_file: str | None = None
    """A file of CA certificates with which to verify the server, in place of the system's."""
    timeout: float | str = "60s"
    """How long the server may stay silent, or busy, before the request fails and the batch is retried."""
    max_bytes: int | str = "1MB"
    """How many bytes of events go into one request, at most 16MB."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if "${" not in self.url and not is_address(self.url):
            raise BadSetting("write an address such as https://host:port/path", "url")
        if not seconds(self.timeout, "timeout"):
            raise BadSetting("must be more than zero", "timeout")
        if not 0 < byte_count(self.max_bytes, "max_bytes") <= 16 << 20:
            raise BadSetting("must be between 1 byte and 16MB", "max_bytes")
        if self.password is not None and self.username is None:
            raise BadSetting("give the 'username' that it belongs to", "password")
        for name in self.headers:
            if not _HEADER_NAME.fullmatch(name) or name.lower() in _RESERVED_HEADERS:
                raise BadSetting(f"'{name}' is not a header that can be set", "headers", name)


class Endpoint:
    """Sends requests to one server with the target's login, and keeps secrets out of error messages."""

    def __init__(self, target: WebTarget, placement: Placement, extra: str, headers: Mapping[str, str]) -> None:
        """`extra` is the package extra that installs the driver, and `headers` are defaults that the target's own
        `headers` override. Both kinds of header may hold `${NAME}`.
        """
        if not is_address(url := expand(target.url).strip()):
            raise MissingDependency("the variable in 'url' does not give an address such as https://host:port/path")
        parts = urlsplit(url)
        self.host = parts.netloc.rpartition("@")[2]
        self._url = parts._replace(netloc=self.host, fragment="")
        unexpanded = {name.lower(): value for name, value in (*headers.items(), *target.headers.items())}
        self._headers = {name: expand(value).strip() for name, value in unexpanded.items()}
        for name, value in self._headers.items():
            if not (value.isascii() and value.isprintable()):
                raise MissingDependency(f"the header '{name}' holds a line break, or a character outside ASCII")
        user = unquote(parts.username or "") if target.username is None else expand(target.username)
        password = unquote(parts.password or "") if target.password is None else expand(target.password)
        if user or password:
            self._headers.setdefault(
                "authorization", f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
            )
        variables = VARIABLE.findall(" ".join((target.url, *unexpanded.values())))
        self._secrets = _longest_first(
            password,
            *map(expand, variables),
            *(value.rpartition(" ")[2] for name, value in self._headers.items() if name != "content-type"),
            *(text for text in (*parts.path.split("/"), *dict(parse_qsl(parts.query)).values()) if len(text) >= 8),
        )
        ca_file = str(resolve_path(target.ca_file, placement.job_folder)) if target.ca_file else ""
        self._connections = Connections(extra, seconds(target.timeout), ca_file)
        self._retries = Retries((url, *self._headers.values()), seconds(target.timeout))

    @property
    def path(self) -> str:
        return self._url.path.rstrip("/")

    def with_path(self, path: str) -> "Endpoint":
        """The same server and login, at another path."""
        other = copy.copy(self)
        other._url = self._url._replace(path=path)
        return other

    def request(
        self,
        method: str,
        path: str = "",
        query: str = "",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Return the response, whatever its status."""
        url = self._url._replace(
            path=self.path + path if path else self._url.path,
            query="&".join(filter(None, (self._url.query, query))),
        ).geturl()
        try:
            return self._connections.request(method, url, body, {**self._headers, **(headers or {})})
        except NoResponse as error:
            raise Unavailable(f"Unreachable: {self.host}: {self.sanitize(str(error))}") from None

    def post(self, body: bytes, compression: str, path: str = "", headers: Mapping[str, str] | None = None) -> Response:
        """Send events, and wait as `Retries` describes while the server is busy. Raise `Unavailable` if it stays so."""
        if compression == "gzip":
            with gzip_writer(packed := io.BytesIO()) as writer:
                writer.write(body)
            body, headers = packed.getvalue(), {**(headers or {}), "content-encoding": "gzip"}

        def attempt() -> Response:
            response = self.request("POST", path, body=body, headers=headers)
            if response.status in _BUSY_STATUSES:
                raise Busy(str(self.failure(response)), response.retry_after)
            return response

        return self._retries.run(attempt)

    def failure(self, response: Response, kind: str | None = None) -> Unavailable:
        """Return the error to raise for a response that is not caused by any event."""
        status = response.status
        is_temporary = status >= 500 or status in (408, 409, 423, 425)
        default_kind = "Throttled" if status == 429 else "Unavailable" if is_temporary else "Misconfigured"
        return Unavailable(f"{kind or _KINDS.get(status, default_kind)}: {self.describe(response)}")

    def describe(self, response: Response) -> str:
        phrase = next((f" {each.phrase}" for each in HTTPStatus if each == response.status), "")
        text = self.sanitize(response.body[: 1 << 16].decode(errors="replace"))
        return f"{self.host} answered {response.status}{phrase}{text and ': '}{text}"

    def sanitize(self, text: str) -> str:
        """Make the server's text fit for a message: short, on one line, and without secrets that it has echoed."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())[:_QUOTED_CHARACTERS]))


def _longest_first(*secrets: str) -> Iterable[str]:
    return sorted({secret.strip() for secret in secrets if len(secret.strip()) >= 4}, key=len, reverse=True)
