import gzip
import os
import struct
import time
from contextlib import suppress
from hashlib import sha512

import msgpack
import pytest
from fluent.sender import FluentSender
from hypothesis import given, settings
from hypothesis import strategies as st
from msgpack import packb

from shardmill.core.compression import zstd
from shardmill.sources.forward.events import events_in
from shardmill.sources.forward.framing import Framer, parse_request
from shardmill.sources.listening.reports import Refused
from tests.sources.listening.listeners import forward_request

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))
TIME = msgpack.ExtType(0, struct.pack(">II", 1772366400, 7))
ENTRY = packb([TIME, {"message": "å", "n": {"a": [1.5, None]}}])
EVENT = {"__time__": "1772366400", "__time_ns_part__": "7", "__tag__": "app", "message": "å", "n": {"a": [1.5, None]}}
MODES = {
    "message": (["app", *msgpack.unpackb(ENTRY)], {}, 1),
    "forward": (["app", [msgpack.unpackb(ENTRY)] * 2], {}, 2),
    "packed": (["app", ENTRY * 2], {"size": 2, "compressed": "text"}, 2),
    "gzip": (["app", gzip.compress(ENTRY) * 2], {"compressed": "gzip"}, 2),
    "zstd": (["app", zstd.compress(ENTRY * 2)], {"compressed": "zstd"}, 2),
    "metadata": (["app", [[[TIME, {"a": 1}], msgpack.unpackb(ENTRY)[1]]]], {}, 1),
}


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_gives_the_same_events_and_is_acknowledged_on_request(listen, mode):
    listener, (request, options, count) = listen("forward"), MODES[mode]
    unasked, asked = packb([*request, options] if options else request), packb([*request, {**options, "chunk": "id"}])
    assert listener.send(unasked + packb(None) + asked) == packb({"ack": "id"})
    assert listener.events == [EVENT] * 2 * count


def test_fluent_logger_is_understood(listen):
    listener = listen("forward")
    for precise in (False, True):
        with FluentSender("app", "127.0.0.1", listener.port, nanosecond_precision=precise) as sender:
            assert sender.emit_with_time("web", 1772366400.5, {"user": "åse", b"raw": b"bytes", "n": 1})
    expected = {"__time__": "1772366400", "__time_ns_part__": "500000000", "__tag__": "app.web"}
    assert listener.wait_for(2).events == [expected | {"user": "åse", "raw": "bytes", "n": 1}] * 2


def test_older_senders_put_packed_entries_into_a_string(listen):
    listener = listen("forward")
    listener.send(packb(["app", ENTRY], use_bin_type=False))
    assert listener.stop().events == [EVENT]


def test_a_bad_entry_fails_alone(listen):
    listener = listen("forward")
    bad = [packb([1, "text"]), packb(["noon", {}]), packb([1, {"a": b"\xff"}]), packb(7), ENTRY[:-3]]
    listener.send(packb([7, 1, {}]) + packb(["app", ENTRY + ENTRY.join(bad)]))
    events, failures = listener.stop().results()
    assert events == [EVENT] * 5 and len(failures) == 6 and b'"a":"\xff"' in failures[3][1]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "not of the forward protocol"),
        (b"\x92" * 2000, "not of the forward protocol"),
        (packb(["app", bytes(5000)]), "'max_size'"),
        (packb(["app", gzip.compress(bytes(5000)), {"compressed": "gzip", "chunk": "2"}]), "when decompressed"),
        (packb(["app", b"no", {"compressed": "gzip", "chunk": "2"}]), "not valid gzip"),
        (packb(["app", ENTRY])[:-1], "ended within a request"),
    ],
    ids=range(6),
)
def test_a_broken_stream_is_closed_after_what_came_before_is_acknowledged(listen, bad, cause):
    listener = listen("forward", max_size="4KB")
    assert listener.send(forward_request([{"message": "a"}], chunk="1") + bad) == packb({"ack": "1"})
    assert listener.stop().messages == ["a"] and cause in listener.warnings


@pytest.mark.parametrize("key", ["s3cret", "wrong", None])
def test_the_token_is_the_shared_key_of_the_handshake(listen, key):
    listener = listen("forward", token="s3cret")
    with listener.connect() as connection:
        answers = msgpack.Unpacker(connection.makefile("rb", buffering=0))
        nonce = next(answers)[1]["nonce"]
        ping = ["PING", "web1", "salt", sha512(f"saltweb1{nonce}{key}".encode()).hexdigest(), "", ""]
        connection.sendall((packb(ping) if key else b"") + forward_request([{"message": "a"}], chunk="1"))
        _, is_accepted, _, name, digest = next(answers)
        assert is_accepted == (key == "s3cret") == (digest == sha512(f"salt{name}{nonce}s3cret".encode()).hexdigest())
        assert next(answers, None) == ({"ack": "1"} if is_accepted else None)
    assert listener.messages == ["a"] * is_accepted


def test_a_full_spool_delays_the_acknowledgement_and_keeps_no_request_whose_sender_gave_up(listen):
    listener = listen("forward", spool_limit="1KB")
    listener.send(forward_request([{"message": "x" * 2000}], chunk="1"))
    with listener.connect() as impatient:
        impatient.sendall(forward_request([{"message": "repeated"}], chunk="2"))
    with listener.connect() as patient:
        patient.sendall(forward_request([{"message": "repeated"}], chunk="2"))
        time.sleep(0.1)
        assert len(listener.events) == 1
        next(listener.spool.iterdir()).unlink()
        assert patient.recv(100) == packb({"ack": "2"})
    assert listener.stop().messages == ["repeated"]


_REQUESTS = [packb([*request, {**options, "chunk": "1"}]) for request, options, _ in MODES.values()]


def requests_of(stream, cuts):
    framer, found, cuts = Framer(150), [], sorted(cut % (len(stream) + 1) for cut in cuts)
    for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
        requests, refused = framer.feed(stream[start:end])
        found += requests
        if refused:
            return found, True
        assert framer.held <= 150
    return found, False


@settings(max_examples=EXAMPLES)
@given(
    st.lists(st.sampled_from(_REQUESTS), min_size=1, max_size=4),
    st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=2)), max_size=3),
    st.lists(st.integers(0, 400), max_size=8),
)
def test_a_damaged_stream_is_framed_alike_however_it_is_cut_and_never_crashes_a_worker(sent, edits, cuts):
    stream = bytearray(b"".join(sent))
    for place, data in edits:
        stream[place % len(stream) : place % len(stream) + 1] = data
    requests, _ = found = requests_of(bytes(stream), cuts)
    assert found == requests_of(bytes(stream), []) and (edits or requests == sent)
    for request in requests:
        with suppress(Refused):
            parse_request(request)
        assert len(list(events_in(request))) <= len(request)
