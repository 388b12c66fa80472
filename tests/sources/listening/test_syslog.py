import logging.handlers
import os
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import Layout
from shardmill.sources import SOURCES
from shardmill.sources.listening.reports import Refused
from shardmill.sources.syslog.framing import Framer
from tests.support import Process, numbered, text, wait_for

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))


def counted(message):
    return b"%d %b" % (len(message), message)


def test_both_framings_and_both_rfcs_give_fields_even_on_one_connection(listen):
    listener = listen("syslog")
    modern = b'<165>1 2026-03-01T12:00:00Z web1 shop 42 ID7 [a@1 k="v"] two\nlines\n'
    listener.send(b"<38>Mar  2 10:00:04 web1 sshd[812]: closed\r\n" + counted(modern) + b"\n<13>no ending")
    old, new, last = listener.stop().events
    assert (old["host"], old["program"], old["severity"], old["message"]) == ("web1", "sshd", "info", "closed")
    assert (new["msgid"], new["structured_data"], new["message"]) == ("ID7", '{"a@1":{"k":"v"}}', "two\nlines")
    assert last == {"priority": "13", "facility": "user", "severity": "notice", "message": "no ending"}


def test_logger_is_understood_in_each_of_its_modes(listen):
    listener = listen("syslog", origin=True)
    modes = [f"{way} {rfc}" for way in ("--udp", "--tcp", "--tcp --octet-count") for rfc in ("--rfc3164", "--rfc5424")]
    for mode in modes:
        options = ["--server", "127.0.0.1", "--port", str(listener.port), "--tag", "shop", "--priority", "local3.err"]
        subprocess.run(["logger", *options, *mode.split(), f"blåbær {mode}"], check=True)
    events = listener.wait_for(6).events
    assert sorted(event["message"] for event in events) == sorted(f"blåbær {mode}" for mode in modes)
    assert {(each["program"], each["facility"], each["__source__"]) for each in events} == {
        ("shop", "local3", "127.0.0.1")
    }


def test_rsyslog_forwards_over_udp_and_both_framings(listen, tmp_path):
    listener = listen("syslog")
    (tmp_path / "app.log").write_text(text(numbered(0, 100)))
    forward = f'action(type="omfwd" target="127.0.0.1" port="{listener.port}"'
    (tmp_path / "rsyslog.conf").write_text(
        f'global(workDirectory="{tmp_path}")\nmodule(load="imfile")\n'
        f'input(type="imfile" file="{tmp_path}/app.log" tag="app:" ruleset="out")\n'
        f'ruleset(name="out") {{ {forward} protocol="udp")\n{forward} protocol="tcp")\n'
        f'{forward} protocol="tcp" TCP_Framing="octet-counted" template="RSYSLOG_SyslogProtocol23Format") }}\n'
    )
    program = shutil.which("rsyslogd", path=f"{os.environ['PATH']}:/usr/sbin")
    rsyslog = Process([program, "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"], tmp_path, None)
    try:
        listener.wait_for(300)
    finally:
        rsyslog.kill_all()
    assert sorted(listener.messages) == sorted(numbered(0, 100) * 3)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_pythons_handler_ends_its_messages_with_a_nul(listen, kind):
    listener = listen("syslog")
    handler = logging.handlers.SysLogHandler(("127.0.0.1", listener.port), socktype=kind)
    for message in ("one", "two"):
        handler.emit(logging.makeLogRecord({"msg": message, "levelname": "ERROR"}))
    assert listener.wait_for(2).messages == ["one", "two"]
    handler.close()


def test_each_malformed_message_fails_alone_and_says_why(listen):
    listener = listen("syslog", max_size="1KB")
    bad = [b"hello\n", b"<13>\xff\n", b"<13>" + b"x" * 99_000 + b"\n", counted(b"<13>" + b"y\n" * 99_000)]
    listener.send(b"<13>good\n".join([*bad, b"50 <13>cut off"]))
    listener.send_datagrams([b"<13>" + b"z" * 2000, b"", b"<13>good"])
    events, failures = listener.stop().results()
    assert [event["message"] for event in events] == ["good"] * 5
    causes = ["neither a syslog priority", "utf-8", "longer than 1.0 KB", "longer", "of 50 bytes", "longer"]
    assert all(cause in reason for cause, (reason, _) in zip(causes, failures, strict=True))
    assert failures[0][1] == b"hello\n" and failures[4][1].endswith(b"<13>cut off\n")


def test_messages_with_the_same_fields_and_with_different_ones_decode_alike():
    form = SOURCES.build({"type": "syslog", "port": 514}).record_format(Layout(messages=True))
    alike, other = b"<38>a: one\n<38>b: two\n", b"<38>three\n"
    columns, events = form.decode(alike), form.decode(alike + other)
    assert [list(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)] == [
        list(event.items()) for event in events[:2]
    ]
    assert "program" not in events[2]


def test_a_token_must_come_before_each_message_and_is_not_stored(listen):
    listener = listen("syslog", token="s3cret")
    listener.send(b"s3cret <13>one\n" + counted(b"s3cret <13>two") + b"<13>no\ns3cret <13>after the refusal\n")
    listener.send_datagrams([b"s3cre <13>no", b"s3cret <13>three"])
    assert listener.stop().messages == ["one", "two", "three"] and "token" in listener.warnings
    assert not any(b"s3cret" in path.read_bytes() for path in listener.spool.iterdir())


@pytest.mark.parametrize(("allow", "expected"), [("127.0.0.0/8", ["tcp", "udp"]), (["192.0.2.7", "::1"], [])])
def test_only_allowed_networks_may_send(listen, allow, expected):
    listener = listen("syslog", allow=allow)
    listener.send(b"<13>tcp\n")
    listener.send_datagrams([b"<13>udp"])
    assert listener.stop().messages == expected and ("'allow'" in listener.warnings) != bool(expected)


def test_with_client_certificates_nobody_else_can_send(listen, tls):
    listener = listen("syslog", tls=tls.mutual)
    for name, context in (("anonymous", tls.anonymous), ("known", tls.known)):
        with suppress(ssl.SSLError), context.wrap_socket(listener.connect(), server_hostname="127.0.0.1") as connection:
            connection.sendall(counted(b"<13>" + name.encode()) * 3000)
    listener.send(b"<13>in the clear\n")
    listener.send_datagrams([b"<13>udp"])
    assert listener.stop().messages == ["known"] * 3000 and "TLS failed" in listener.warnings


def test_a_full_spool_holds_tcp_back_and_counts_what_udp_loses(listen):
    listener = listen("syslog", spool_limit="1KB")
    with listener.connect() as connection:
        connection.sendall(b"<13>" + b"x" * 2000 + b"\n")
        listener.wait_for(1)
        connection.sendall(b"<13>held\n")
        listener.send_datagrams([b"<13>dropped"] * 7)
        wait_for(lambda: listener.lost == 7)
        assert len(listener.events) == 1 and "full" in listener.statuses[-1]["outage"]
        next(listener.spool.iterdir()).unlink()
        assert listener.wait_for(1).messages == ["held"]


def test_datagrams_that_the_kernel_drops_are_counted(listen):
    listener = listen("syslog", format="text")
    listener._loop.call_soon_threadsafe(time.sleep, 0.3)
    listener.send_datagrams([b"x" * 60_000] * 600)
    assert len(listener.stop().events) + listener.lost == 600 and listener.lost


def test_a_silent_connection_is_closed_only_within_a_message_or_for_another(listen):
    listener = listen("syslog", idle_timeout="100ms", max_connections=2)
    with listener.connect() as quiet, listener.connect() as stalled:
        stalled.sendall(b"<13>no ending")
        assert stalled.recv(1) == b""
        quiet.sendall(b"<13>still open\n")
        listener.wait_for(2)
        with listener.connect():
            listener.send(b"<13>third\n")
            assert quiet.recv(1) == b""
    assert listener.stop().messages == ["no ending", "still open", "third"]


def frames_of(stream, cuts, **options):
    framer, found = Framer(**options), []
    cuts = sorted(cut % (len(stream) + 1) for cut in cuts)
    try:
        for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            framer.feed(stream[start:end])
            assert framer.held <= options["max_size"] + 11
        framer.finish(is_complete=True)
    except Refused:
        found.append("refused")
    messages = (each for body in framer.take() for each in (body if isinstance(body, list) else body.split(b"\n")))
    return [message for message in messages if message.strip()] + found


_CUTS = st.lists(st.integers(0, 5000), max_size=12)


@settings(max_examples=EXAMPLES)
@given(st.lists(st.tuples(st.sampled_from([b"\n", b"\0", None]), st.binary(max_size=30))), _CUTS)
def test_frames_come_out_as_they_were_sent_however_the_stream_is_cut(frames, cuts):
    sent = [b"<1>" + (data.translate(None, b"\n\0") if ending else data) for ending, data in frames]
    stream = b"".join(
        each + ending if ending else counted(each) for (ending, _), each in zip(frames, sent, strict=True)
    )
    assert frames_of(stream, cuts, max_size=40) == sent


_PARTS = [
    b"\n",
    b"\r\n",
    b"\0",
    b" ",
    b"<1>",
    b"3 ",
    b"9 <",
    b"0",
    b"7",
    b"1200 <",
    b"9" * 10,
    b"T ",
    b"8 T ",
    b"x" * 600,
]


@settings(max_examples=EXAMPLES)
@given(st.lists(st.sampled_from(_PARTS), max_size=25), _CUTS, st.sampled_from([b"", b"T"]), st.sampled_from([20, 1500]))
def test_any_bytes_give_the_same_messages_however_they_are_cut(parts, cuts, token, max_size):
    stream, options = b"".join(parts), {"token": token, "max_size": max_size}
    assert frames_of(stream, cuts, **options) == frames_of(stream, [], **options)
