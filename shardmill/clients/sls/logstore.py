"""The four requests that shardmill makes to a Logstore, signed with the service's signature version 1."""

import hashlib
import hmac
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import formatdate
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec

from shardmill.clients.failures import Kind, needs_extra, outage
from shardmill.clients.http import Connections, NoResponse, Response, is_address
from shardmill.clients.retries import Busy, Retries
from shardmill.clients.sls.log_groups import message_classes
from shardmill.core.settings import BadSetting, Inline
from shardmill.core.variables import expand
from shardmill.errors import MissingDependency, Unavailable

MAX_PULLED_GROUPS = 1000
_MAX_GROUP_BYTES, _MAX_PULLED_BYTES = 32 << 20, 12 << 20
"""The vendor's SDK writes groups of up to 30 MB. Several groups are decoded at once only if they are far smaller."""
_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_HAS_NO_SUBDOMAINS = re.compile(r"[\d.]+|\[.*\]|localhost")
_DEFAULT_KEYS = ("${ALIBABA_CLOUD_ACCESS_KEY_ID}", "${ALIBABA_CLOUD_ACCESS_KEY_SECRET}")
_DEFAULT_TOKEN = "ALIBABA_CLOUD_SECURITY_TOKEN"
_BAD_LOGIN = re.compile("Unauthorized|AccessKey|Signature|SecurityToken|RequestTime(Expired|TooSkewed)")
_OVER_RATE = re.compile("(Read|Write)QuotaExceed")
"""These come with the status 403, like a refused login."""
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"


class SlsSettings(Inline, frozen=True, kw_only=True):
    endpoint: str
    """The region's endpoint, such as `cn-hangzhou.log.aliyuncs.com`. HTTPS is used unless it begins with `http://`."""
    project: str
    """The project's name."""
    logstore: str
    """The Logstore's name. It must exist."""
    access_key_id: str = ""
    """Without the two keys, the login comes from `ALIBABA_CLOUD_ACCESS_KEY_ID`, `ALIBABA_CLOUD_ACCESS_KEY_SECRET` and,
    if it is set, `ALIBABA_CLOUD_SECURITY_TOKEN`."""
    access_key_secret: str = ""
    """Goes with `access_key_id`."""
    security_token: str = ""
    """For temporary keys from STS."""

    def __post_init__(self) -> None:
        if "${" not in self.endpoint and not is_address(_with_scheme(self.endpoint)):
            raise BadSetting("write an endpoint such as cn-hangzhou.log.aliyuncs.com", "endpoint")
        for key, name in (("project", self.project), ("logstore", self.logstore)):
            if "${" not in name and not _NAME.fullmatch(name):
                raise BadSetting("write the name alone, in letters, digits, - and _", key)
        if bool(self.access_key_id) != bool(self.access_key_secret):
            missing = "access_key_secret" if self.access_key_id else "access_key_id"
            raise BadSetting(f"the key '{missing}' is missing; give both keys or neither")


class Login(NamedTuple):
    key_id: str
    secret: str
    token: str


class Refused(Unavailable):
    """The service has answered with an error, which a caller may know better what to do about."""

    def __init__(self, message: str, status: int, code: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Pulled(NamedTuple):
    data: bytes
    """An encoded list of log groups."""
    end: int
    """The cursor that follows the last of the groups."""
    next: int
    """The cursor to go on from."""


class _Error(msgspec.Struct, rename="camel"):
    error_code: str
    error_message: str = ""


class _Shard(msgspec.Struct):
    number: int = msgspec.field(name="shardID")


class _Cursor(msgspec.Struct):
    cursor: str


class Logstore:
    """A cursor is the base64 of a number that counts a shard's log groups, and the vendor's SDKs compute with it. The
    methods take and give that number.
    """

    def __init__(self, settings: SlsSettings, timeout: float, *, always_waits: bool = False) -> None:
        """`always_waits` is passed to `Retries`."""
        endpoint = _with_scheme(expand(settings.endpoint))
        project, logstore = expand(settings.project).strip(), expand(settings.logstore).strip()
        if not (is_address(endpoint) and _NAME.fullmatch(project) and _NAME.fullmatch(logstore)):
            raise MissingDependency("the variable in 'endpoint', 'project' or 'logstore' does not give a valid one")
        parts = urlsplit(endpoint)
        address = parts.netloc.rpartition("@")[2]
        host = address.removesuffix(f":{parts.port}")
        self.name, self._settings, self._path = f"{project}/{logstore}", settings, f"/logstores/{logstore}/shards"
        self._host = f"{project}.{host}"
        self._url = f"{parts.scheme}://{address if _HAS_NO_SUBDOMAINS.fullmatch(host) else f'{project}.{address}'}"
        with needs_extra("sls"):
            import lz4.block
        self._lz4, self._connections = lz4.block, Connections("sls", timeout)
        self._retries = Retries((self._url, self.name), timeout, always_waits=always_waits)
        self._login()

    def shards(self) -> list[int]:
        """The numbers of all shards, including those that a split or merge has left read-only."""
        with self._reading_response():
            return sorted(each.number for each in msgspec.json.decode(self._request("GET").body, type=list[_Shard]))

    def cursor(self, shard: int, start: str | int) -> int:
        """`start` is `begin`, `end`, or the Unix time from which the service received the logs."""
        response = self._request("GET", f"/{shard}", {"type": "cursor", "from": str(start)}, {"content-type": _JSON})
        with self._reading_response():
            return _number_of(msgspec.json.decode(response.body, type=_Cursor).cursor)

    def pull(self, shard: int, start: int, end: int, count: int) -> Pulled:
        """Read at most `count` log groups. Raise `OverflowError` if they would take too much memory."""
        query = {"type": "log", "cursor": _cursor_of(start), "count": str(count), "end_cursor": _cursor_of(end)}
        response = self._request("GET", f"/{shard}", query, {"accept-encoding": "lz4", "accept": _PROTOBUF})
        with self._reading_response():
            headers, data = response.headers, response.body
            size, following = int(headers["x-log-bodyrawsize"]), _number_of(headers["x-log-cursor"])
            if response.is_truncated or size > (_MAX_PULLED_BYTES if count > 1 else _MAX_GROUP_BYTES):
                raise OverflowError
            if size > 0 and headers.get("x-log-compresstype") == "lz4":
                data = self._lz4.decompress(data, uncompressed_size=size)
            last = headers.get("x-log-read-last-cursor", "")
            return Pulled(data if size > 0 else b"", int(last) + 1 if last.isdigit() else following, following)

    def groups_in(self, data: bytes) -> tuple[Any, bool]:
        """Return the groups of a pull, and whether all their keys and values are UTF-8."""
        as_text, as_bytes = message_classes().group_list, message_classes("bytes").group_list
        from google.protobuf.message import DecodeError

        for kind in (as_text, as_bytes):
            try:
                return kind.FromString(data).groups, kind is as_text
            except DecodeError:
                continue
        raise self.failure("Unavailable", "the response is not a list of log groups")

    def put(self, group: bytes) -> None:
        """Write one encoded log group to whichever shard the service chooses."""
        headers = {"x-log-bodyrawsize": str(len(group)), "content-type": _PROTOBUF, "x-log-compresstype": "lz4"}
        response = self._request("POST", "/lb", None, headers, self._lz4.compress(group, store_size=False))
        if "x-log-requestid" not in response.headers:  # Some other web server has answered 200.
            raise self.failure("Misconfigured", "the response is not one of the service")

    def failure(self, kind: Kind, cause: object) -> Unavailable:
        return outage(kind, f"{self.name} at {self._host}", cause, self._login())

    @contextmanager
    def _reading_response(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, self._lz4.LZ4BlockError) as error:
            raise self.failure("Unavailable", f"the response cannot be read ({error})") from None

    def _login(self) -> Login:
        """It is read for each request, so that temporary keys can be renewed in the files that `NAME_FILE` names."""
        settings = self._settings
        keys, token = (settings.access_key_id, settings.access_key_secret), settings.security_token
        if not settings.access_key_id:
            has_token = _DEFAULT_TOKEN in os.environ or f"{_DEFAULT_TOKEN}_FILE" in os.environ
            keys, token = _DEFAULT_KEYS, token or f"${{{_DEFAULT_TOKEN}}}" * has_token
        login = Login(*(expand(each).strip() for each in (*keys, token)))
        if not (login.key_id and login.secret and all(each.isascii() and each.isprintable() for each in login)):
            raise MissingDependency("an SLS access key is empty, or holds a line break or a character outside ASCII")
        return login

    def _request(
        self,
        method: str,
        path: str = "",
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Response:
        path, query = self._path + path, query or {}
        url = f"{self._url}{path}{'?' if query else ''}{urlencode(query)}"
        plain = {"host": self._host, "x-log-bodyrawsize": "0", "accept-encoding": "identity", **(headers or {})}

        def attempt() -> Response:
            signed = sign(self._login(), method, path, query, plain, body, formatdate(usegmt=True))
            try:
                response = self._connections.request(method, url, body, signed)
            except NoResponse as error:
                raise self.failure("Unreachable", error) from None
            if response.status != 200:
                raise self._error_of(response)
            return response

        return self._retries.run(attempt)

    def _error_of(self, response: Response) -> Unavailable:
        status, error = response.status, _Error("", response.body[:1000].decode(errors="replace"))
        with suppress(ValueError):
            error = msgspec.json.decode(response.body, type=_Error)
        code = error.error_code
        cause = " ".join(filter(None, (f"answered {status}", code and f"{code}:", error.error_message)))
        if status >= 500 or status == 429 or _OVER_RATE.search(code):
            return Busy(str(self.failure("Unavailable" if status >= 500 else "Throttled", cause)), response.retry_after)
        is_login = status in (401, 403) or _BAD_LOGIN.search(code)
        kind: Kind = "Unauthorized" if is_login else "Missing store" if status == 404 else "Misconfigured"
        return Refused(str(self.failure(kind, cause)), status, code)


def sign(
    login: Login,
    method: str,
    path: str,
    query: Mapping[str, str],
    headers: Mapping[str, str],
    body: bytes | None,
    date: str,
) -> dict[str, str]:
    """Return `headers`, whose names must be in lower case, with those that authenticate the request."""
    headers = {**headers, "x-log-apiversion": "0.6.0", "x-log-signaturemethod": "hmac-sha1", "date": date}
    if login.token:
        headers["x-acs-security-token"] = login.token
    if body:
        headers["content-md5"] = hashlib.md5(body, usedforsecurity=False).hexdigest().upper()
    own = [f"{name}:{value}" for name, value in sorted(headers.items()) if name.startswith(("x-log-", "x-acs-"))]
    resource = path + "?" * bool(query) + "&".join(f"{name}={value}" for name, value in sorted(query.items()))
    text = "\n".join([method, headers.get("content-md5", ""), headers.get("content-type", ""), date, *own, resource])
    signature = b64encode(hmac.digest(login.secret.encode(), text.encode(), "sha1")).decode()
    # Some proxies drop `date`, so the service also takes it from `x-log-date`, which is not signed.
    return headers | {"authorization": f"LOG {login.key_id}:{signature}", "x-log-date": date}


def _with_scheme(endpoint: str) -> str:
    return endpoint.strip() if "://" in endpoint else f"https://{endpoint.strip()}"


def _number_of(cursor: str) -> int:
    return int(b64decode(f"{cursor}=="))


def _cursor_of(number: int) -> str:
    return b64encode(b"%d" % number).decode()
