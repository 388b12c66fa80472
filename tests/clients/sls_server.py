"""A local stand-in for one Logstore of SLS, written from the service's API reference and the vendor's SDKs.

test_sls_sdk.py has the vendor's SDK write to it and read from it, which shows that the two agree on the protocol.
"""

import hashlib
import hmac
import json
import subprocess
import time
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import lz4.block

from shardmill.clients.sls.log_groups import message_classes
from tests.sinks.receiver import Receiver
from tests.support import ROOT

KEY_ID, SECRET = "the-key-id", "hush-key-secret"
SDK_PYTHON = ROOT / ".venv/sls-sdk/bin/python"
RESERVED_KEYS = {b"__time__", b"__source__", b"__topic__", b"__partition_time__", b"__extract_others__"}


def start_sdk(server, script, *arguments):
    """Start a script with the variable `client`, the SDK's `LogClient` for the server.

    The SDK puts the project's name before any address that has a port. So it is given the server as its HTTP proxy,
    and never has to resolve that name.
    """
    assert SDK_PYTHON.exists(), "the vendor's SDK is missing; run: make .venv/sls-sdk/installed"
    url = f"http://127.0.0.1:{server.port}"
    login = f"{KEY_ID!r}, {SECRET!r}, {server.token!r}"
    start = f"import sys, aliyun.log\nclient = aliyun.log.LogClient({url!r}, {login}, source='test')\n"
    command = [SDK_PYTHON, "-c", start + script, *map(str, arguments)]
    return subprocess.Popen(command, env={"http_proxy": url}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Failure(Exception):
    """Its arguments are the status, the error code and the message."""


@dataclass
class Shard:
    begin: int = field(default_factory=time.time_ns)
    groups: list = field(default_factory=list)
    """Each is when it was received, and its bytes."""
    status: str = "readwrite"

    @property
    def end(self):
        return self.begin + len(self.groups)

    def expire(self, count=None):
        gone = len(self.groups[:count])
        self.begin, self.groups = self.begin + gone, self.groups[gone:]


def group_of(logs, topic="", source="", tags=None):
    """`logs` are pairs of a time and fields, which may be text or bytes."""

    def pairs(fields):
        return [{"key": as_bytes(name), "value": as_bytes(value)} for name, value in fields.items()]

    def as_bytes(value):
        return value.encode() if isinstance(value, str) else value

    logs = [{"time": at, "contents": pairs(fields)} for at, fields in logs]
    group = message_classes("bytes").group(
        logs=logs, topic=topic.encode(), source=source.encode(), tags=pairs(tags or {})
    )
    return group.SerializeToString()


class SlsServer:
    def __init__(self, shards=1):
        self.shards = {number: Shard() for number in range(shards)}
        self.requests, self.token, self._turn = [], None, count()
        self.judge = lambda request: None
        """May raise `Failure`."""
        self.refuses_expired_cursors = self.checks_times = False
        self._receiver = Receiver(self._answer)
        self.port = self._receiver.port

    def section(self, port=None):
        login = {"access_key_id": KEY_ID, "access_key_secret": SECRET}
        return {
            "type": "sls",
            "endpoint": f"http://127.0.0.1:{port or self.port}",
            "project": "p",
            "logstore": "l",
        } | login

    def close(self):
        self._receiver.__exit__()

    def add(self, group, shard=None, received=None):
        writable = [each for each in self.shards.values() if each.status == "readwrite"]
        chosen = writable[next(self._turn) % len(writable)] if shard is None else self.shards[shard]
        chosen.groups.append((received or time.time(), group))

    def reshard(self, old, new):
        """A split or a merge."""
        for number in old:
            self.shards[number].status = "readonly"
        self.shards = self.shards | {number: Shard() for number in new}

    def groups(self):
        parse = message_classes().group.FromString
        return [parse(group) for shard in self.shards.values() for _, group in list(shard.groups)]

    def _answer(self, request):
        self.requests.append(request)
        try:
            body, headers = self._serve(request)
        except Failure as failure:
            status, code, message = failure.args
            return status, json.dumps({"errorCode": code, "errorMessage": message}).encode(), ("x-log-requestid", "1")
        return 200, body, ("x-log-requestid", "1"), *headers.items()

    def _serve(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        self._authenticate(request, url.path, query)
        self.judge(request)
        if not request.headers["host"].startswith("p."):
            raise Failure(404, "ProjectNotExist", "The Project does not exist")
        _, _, logstore, _, *rest = url.path.split("/")
        if logstore != "l":
            raise Failure(404, "LogStoreNotExist", f"logstore {logstore} does not exist")
        if not rest:
            keys = {"inclusiveBeginKey": "0" * 32, "exclusiveEndKey": "f" * 32, "createTime": 1}
            listed = [{"shardID": number, "status": each.status, **keys} for number, each in self.shards.items()]
            return json.dumps(listed).encode(), {}
        if rest == ["lb"]:
            return self._put(request)
        if not (shard := self.shards.get(int(rest[0]))):
            raise Failure(400, "ShardNotExist", f"Shard {rest[0]} does not exist")
        return self._cursor(shard, query["from"]) if query["type"] == "cursor" else self._pull(shard, query)

    def _authenticate(self, request, path, query):
        headers = {name.lower(): value for name, value in request.headers.items()}
        if headers.get("x-acs-security-token") != self.token:
            raise Failure(401, "SecurityTokenExpired", f"the token {headers.get('x-acs-security-token')} has expired")
        lines = [request.method, hashlib.md5(request.body).hexdigest().upper() if request.body else ""]
        lines += [headers.get("content-type", ""), headers.pop("x-log-date")]
        lines += sorted(f"{name}:{value}" for name, value in headers.items() if name[:6] in ("x-log-", "x-acs-"))
        lines += ["?".join(filter(None, (path, "&".join(f"{name}={query[name]}" for name in sorted(query)))))]
        signature = b64encode(hmac.digest(SECRET.encode(), "\n".join(lines).encode(), "sha1")).decode()
        if headers["authorization"] != f"LOG {KEY_ID}:{signature}":
            raise Failure(401, "SignatureNotMatch", "signature not match")

    def _put(self, request):
        data = lz4.block.decompress(request.body, uncompressed_size=int(request.headers["x-log-bodyrawsize"]))
        logs = message_classes("bytes").group.FromString(data).logs
        if len(data) > 3 << 20 or len(logs) > 4096:
            raise Failure(400, "PostBodyTooLarge", "Logs must be less than or equal to 3 MB and 4096 entries.")
        if any(key in data for key in RESERVED_KEYS):
            raise Failure(400, "InvalidKey", "Invalid keys are in logs.")
        if self.checks_times and not all(-7 * 86400 <= log.time - time.time() <= 900 for log in logs):
            raise Failure(499, "PostBodyInvalid", "The post data time is out of range")
        self.add(data)
        return b"", {}

    def _cursor(self, shard, start):
        if start not in ("begin", "end"):
            at = shard.begin + sum(received < int(start) for received, _ in shard.groups)
        else:
            at = getattr(shard, start)
        return json.dumps({"cursor": b64encode(b"%d" % at).decode()}).encode(), {}

    def _pull(self, shard, query):
        start = int(b64decode(query["cursor"]))
        if not 0 < int(query["count"]) <= 1000:
            raise Failure(400, "ParameterInvalid", "count must be from 1 to 1000")
        if start > shard.end or (start < shard.begin and self.refuses_expired_cursors):
            raise Failure(400, "InvalidCursor", "this cursor is invalid")
        start, end = (
            max(start, shard.begin),
            int(b64decode(query["end_cursor"])) if "end_cursor" in query else shard.end,
        )
        groups = shard.groups[start - shard.begin : max(0, min(start + int(query["count"]), end) - shard.begin)]
        data = b"".join(b"\n" + _varint(len(group)) + group for _, group in groups)
        following = b64encode(b"%d" % (start + len(groups))).decode()
        headers = {"x-log-cursor": following, "x-log-count": len(groups), "x-log-bodyrawsize": len(data)}
        return lz4.block.compress(data, store_size=False), headers | {"x-log-compresstype": "lz4"}


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
