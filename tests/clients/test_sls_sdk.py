"""Holds our client equal to the vendor's SDK, which runs in an environment of its own against the same local server."""

import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from shardmill.clients.sls import logstore
from shardmill.core.settings import convert
from shardmill.sources.sls.pulling import pull_range
from shardmill.testing.writing import write
from tests.clients.sls_server import SlsServer, start_sdk

DATE = "Sun, 01 Mar 2026 12:00:00 GMT"
FIELDS = {"message": 'a "quoted" 日志 🎉\n', "empty": "", "long": "x" * 300}
SCRIPT = """
import json
from aliyun.log import LogItem, PutLogsRequest, auth

date, fields = sys.argv[1:]
auth.AuthV1._getGMT = staticmethod(lambda: date)
logs = [LogItem(1772366400 + number, list(json.loads(fields).items()), 5 + number) for number in range(3)]
client.put_logs(PutLogsRequest("p", "l", "主题", "10.0.0.1", logs, logtags=[("__path__", "/a b"), ("k", "")]))
client.list_shards("p", "l")
begin, end, _ = (client.get_cursor("p", "l", 0, start).get_cursor() for start in ("begin", "end", 1772366400))
print(json.dumps(client.pull_logs("p", "l", 0, begin, 1, end).get_flatten_logs_json(time_as_str=True)))
"""


def comparable(request):
    """Without the headers that the HTTP libraries add. A request without a body may or may not state its length."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    for name in ("user-agent", "connection", *([] if request.body else ["content-length"])):
        headers.pop(name, None)
    if "type=log" not in request.path:
        del headers["accept-encoding"]
    return request.method, urlsplit(request.path)[2:], headers, request.body


@pytest.mark.parametrize("token", ["", "CAIS+temporary/token=="])
def test_requests_signatures_and_events_equal_those_of_the_sdk(tmp_path, monkeypatch, token):
    with closing(SlsServer()) as server:
        server.token = token or None
        with start_sdk(server, SCRIPT, DATE, json.dumps(FIELDS)) as sdk:
            their_events = json.load(sdk.stdout)
        their_requests, server.requests, server.shards[0].groups = server.requests, [], []

        monkeypatch.setattr(logstore, "formatdate", lambda usegmt: DATE)
        section = server.section() | {"security_token": token}
        shared = {"__topic__": "主题", "__source__": "10.0.0.1", "__tag__:__path__": "/a b", "__tag__:k": ""}
        times = [{"__time__": str(1772366400 + number), "__time_ns_part__": str(5 + number)} for number in range(3)]
        events = [time | shared | FIELDS for time in times]
        assert write(section, tmp_path, events) == []
        del section["type"]
        client = logstore.Logstore(convert(section, logstore.SlsSettings), 30)
        assert client.shards() == [0]
        begin, end, _ = (client.cursor(0, start) for start in ("begin", "end", 1772366400))
        (block,) = pull_range(client, 0, begin, end, 1, 1)

    assert list(map(comparable, server.requests)) == list(map(comparable, their_requests))
    assert len(their_requests) == 6 and all(request.headers["authorization"] for request in their_requests)
    for event in their_events:  # The SDK wraps this one value in a tuple.
        (event["__time_ns_part__"],) = event["__time_ns_part__"]
    assert list(map(json.loads, block.messages.values)) == their_events == events
