import gzip
import os
import zlib
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardmill.core.compression import zstd
from shardmill.sources.listening import memory, segments
from tests.support import wait_for


def test_text_is_read_as_people_save_it(listen):
    listener = listen("http")
    for body in (b"a\nb\n", b"\xef\xbb\xbfa\r\n\r\n \r\nb", b"a\rb\r", b"", iter([b"a\n", b"b"])):
        assert listener.post(body, "/any/path?x=1").status == 200
    assert listener.messages == ["a", "b"] * 4


def test_another_encoding_is_converted(listen):
    listener = listen("http", encoding="utf-16")
    listener.post("å\r\n日\n".encode("utf-16"))
    assert listener.messages == ["å", "日"]


@pytest.mark.parametrize("format", ["jsonl", "json"])
def test_objects_are_found_in_lines_arrays_and_indented_documents(listen, format):
    listener = listen("http", format=format)
    for body in (
        '{"n":1}\r\n\r\n{"n":[2]}',
        '\ufeff[\n {\n "n": 1\n },\n {"n": [\n2]}\n]\n',
        '{\n"n":1}{"n":[2]}',
        "[]",
    ):
        assert listener.post(body.encode()).status == 200
    assert listener.events == [{"n": 1}, {"n": [2]}] * 3


def test_a_bad_line_fails_alone_and_a_bad_document_whole(listen):
    lines, documents = listen("http", format="jsonl"), listen("http", format="json", records="data.items")
    lines.post(b'{"n":1}\n{"n":\n7\n{"n":2}')
    assert lines.results()[0] == [{"n": 1}, {"n": 2}] and [each for _, each in lines.results()[1]] == [
        b'{"n":\n',
        b"7\n",
    ]
    for body in (b'{"data": {"items": [{"n":1}, 7]}}', b'{"data": 1}', b'[{"n":1},\n{"n":', b"[" * 100_000):
        documents.post(body)
    events, failures = documents.results()
    causes = ["not a JSON object", "no records at 'data.items'", "not valid JSON", "nested too deeply"]
    assert events == [{"n": 1}] and all(cause in reason for cause, (reason, _) in zip(causes, failures, strict=True))


@pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd.compress)]
)
def test_a_compressed_body_is_taken_unless_it_is_damaged_or_grows_too_large(listen, name, compress):
    listener = listen("http", max_size="100KB")
    bodies = [compress(b"a\n"), compress(b"b\n" * 500)[:-6], b"not compressed", compress(bytes(102_401))]
    assert [listener.post(body, Content_Encoding=name).status for body in bodies] == [200, 400, 400, 413]
    assert listener.messages == ["a"]


def test_what_is_refused_gets_a_status_and_a_reason_and_is_not_stored(listen):
    listener = listen("http", max_size="1KB")
    assert "'max_size'" in listener.post(b"x" * 1025).text
    assert listener.post(iter([b"x" * 600] * 2)).status == 413
    assert listener.post(b"x", Content_Encoding="br").status == 415
    assert listener.post(None, method="GET").status == 405
    assert listener.post(b"x", Origin="https://example.com").status == 403
    with listener.connect() as connection:
        connection.sendall(b"\x16\x03\x01 not http\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    listener.send(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\ncut")
    listener.send(b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n")
    assert listener.post(b"x" * 1024).status == 200
    assert listener.stop().messages == ["x" * 1024] and "refused 127.0.0.1: " in listener.warnings


def test_the_token_is_a_bearer_token_or_a_password(listen, tls, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    listener = listen("http", token="${TOKEN}", tls=tls.plain)
    logins = ["Bearer s3cret", f"Basic {b64encode(b'any:s3cret').decode()}", "Bearer s3cre", "Basic é", ""]
    statuses = [listener.post(b"a", tls=tls.anonymous, Authorization=login).status for login in logins]
    assert statuses == [200, 200, 401, 401, 401] and listener.stop().messages == ["a", "a"]
    assert "s3cre" not in listener.warnings


def test_a_sender_that_asks_first_is_told_to_go_on_and_one_that_stalls_is_cut_off(listen):
    listener = listen("http", idle_timeout="100ms")
    with listener.connect() as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
        assert connection.recv(25).startswith(b"HTTP/1.1 100 ") and listener.post(b"other").status == 200
        assert connection.recv(25).startswith(b"HTTP/1.1 408 ")
    assert listener.messages == ["other"]


def test_a_full_spool_answers_503_until_it_has_room(listen):
    listener = listen("http", spool_limit="1KB")
    assert listener.post(None, "/health", method="GET").status == listener.post(b"x" * 2000).status == 200
    refused = listener.post(b"refused")
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1") and "full" in refused.text
    assert listener.post(None, "/health", method="GET").status == 503
    next(listener.spool.iterdir()).unlink()
    wait_for(lambda: listener.post(b"taken").status == 200)
    assert listener.messages == ["taken"]


def test_an_answer_waits_for_a_sync_that_many_requests_share(listen, monkeypatch):
    listener, synced = listen("http"), []

    def sync(segment):
        os.fsync(segment._file)
        synced.append((listener.spool / segment.id).read_bytes() if segment.size > 30 else b"")
        wait_for(lambda: len(synced) != 2 or listener.server.spool.queued_bytes == 40 * 4)

    def post(number):
        assert listener.post(b"<%02d>" % number).status == 200 and b"<%02d>" % number in synced[-1]

    monkeypatch.setattr(segments.SegmentWriter, "sync", sync)
    with ThreadPoolExecutor(40) as senders:
        list(senders.map(post, range(40)))
    assert len(synced) <= 3


def test_large_requests_take_turns_and_one_that_stalls_delays_no_other(listen, monkeypatch):
    monkeypatch.setattr(memory, "_SHARED_BYTES", 200_000)
    listener = listen("http")
    with listener.connect() as stalled, ThreadPoolExecutor(8) as senders:
        stalled.sendall(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 900000\r\n\r\n" + bytes(100_000))
        wait_for(lambda: listener.server.memory._total == 100_000)
        assert {each.status for each in senders.map(listener.post, [b"x" * 900_000] * 8)} == {200}
    assert len(listener.events) == 8
