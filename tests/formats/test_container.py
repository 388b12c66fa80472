import gzip
import json
import os
import time
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import REPLAY
from shardmill.formats import container_cuts
from shardmill.formats.cutting import in_memory
from shardmill.formats.kubelet_paths import pod_fields
from shardmill.sources.byte_source import ByteSource, MultilineSettings
from shardmill.sources.byte_stream import next_extent
from shardmill.sources.protocol import Damaged
from shardmill.testing.source_contract import NOON
from tests.formats.pieces import read_all
from tests.support import figures

LINES = ByteSource(format="container")
TRACES = ByteSource(format="container", multiline=MultilineSettings(start="^START"))
FOLDER = "pods/shop_cart-5d9f_0b1c-22/app"
SECTION = {"type": "files", "path": "pods/*/*/*.log", "format": "container"}
EVERY_FILE = {**SECTION, "path": "pods"}
MULTILINE = {"multiline": {"start": "^START"}}


def stamp(second):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(NOON + second))


def cri(text, stream="stdout", tag="F", second=0):
    text = text.encode() if isinstance(text, str) else text
    return f"{stamp(second)}.123456789Z {stream} {tag} ".encode() + text + b"\n"


def docker(text, stream="stdout", tag="F", second=0):
    line = {"log": text + "\n" * (tag == "F"), "stream": stream, "time": f"{stamp(second)}.5Z"}
    return json.dumps(line, separators=(",", ":")).encode() + b"\n"


@st.composite
def logs(draw, multiline):
    """Lines in which two streams interleave at random, and each stream's messages."""
    write, queues, expected = draw(st.sampled_from([cri, docker])), {}, {}
    words = st.text('aé "\\', min_size=1, max_size=4) | st.sampled_from([" stderr F x", "stdout"])
    for stream in ("stdout", "stderr"):
        records = st.lists(st.lists(words, min_size=1, max_size=3 if multiline else 1), max_size=5)
        expected[stream] = ["START" + "\n".join(lines) for lines in draw(records)]
        queues[stream] = []
        for line in (line for message in expected[stream] for line in message.split("\n")):
            line = line.encode() if write is cri else line
            while draw(st.integers(0, 2)) == 0:
                at = draw(st.integers(0, len(line)))
                queues[stream].append(write(line[:at], stream, "P"))
                line = line[at:]
            queues[stream].append(write(line, stream))
    order = draw(st.permutations([stream for stream, queue in queues.items() for _ in queue]))
    return [queues[stream].pop(0) for stream in order], expected


def by_stream(events):
    return {stream: [each["message"] for each in events if each["stream"] == stream] for stream in ("stdout", "stderr")}


@pytest.mark.parametrize("source", [LINES, TRACES], ids=["lines", "multiline"])
@settings(max_examples=120)
@given(st.data(), st.integers(1, 600), st.integers(1, 300), st.lists(st.integers(0, 2000)), st.integers(8, 200))
def test_any_cutting_gives_the_events_of_one_pass_also_while_the_log_grows(source, data, wanted, size, lengths, block):
    lines, expected = data.draw(logs(source.multiline))
    events, bad = read_all(source, b"".join(lines))
    assert (by_stream(events), bad) == (expected, [])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(container_cuts, "_FIRST_BLOCK_BYTES", block)
        assert read_all(source, b"".join(lines), wanted, size, lengths) == (events, [])


def test_a_bad_line_fails_alone_and_a_record_with_bad_bytes_fails_whole():
    parts = [cri("a", tag="P"), b"not a log line\n", cri(b"\xff", "stderr", "P"), cri("b"), cri("c", "stderr")]
    events, bad = read_all(LINES, b"".join(parts))
    assert ([event["message"] for event in events], bad) == (["ab"], [parts[1], parts[2] + parts[4]])


def test_the_forms_that_runtimes_and_editors_write_give_the_same_fields():
    data = (
        b"\xef\xbb\xbf2026-03-01T13:00:00+01:00 stdout F:x one\r\n\n"
        b"2026-03-01T12:00:00.1Z stdout F\n"
        b'{"log":"tty\\r\\n","stream":"stdout","attrs":{"tag":"web"},"time":"2026-03-01T12:00:00.25Z"}\n'
        b"2026-03-01T12:00:00.1Z stderr P never finished"
    )
    noon = {"stream": "stdout", "__time__": "2026-03-01T12:00:00Z"}
    assert read_all(LINES, data)[0] == [
        {"message": "one", **noon, "__time__": "2026-03-01T13:00:00+01:00"},
        {"message": "", **noon},
        {"message": "tty", **noon, "attrs": {"tag": "web"}},
        {"message": "never finished", **noon, "stream": "stderr"},
    ]


def test_a_log_whose_line_endings_have_become_carriage_returns_is_reported():
    with pytest.raises(Damaged, match="carriage return alone"):
        read_all(LINES, (cri("a") + cri("b")).replace(b"\n", b"\r"))


def taken(source, *lines, idle=0):
    extent = next_extent(source, None, in_memory(b"".join(lines)), 0, 8 << 20, finished=False, idle=idle)
    return b"".join(lines)[: extent.end if extent else 0].count(b"\n")


def test_the_last_record_of_a_quiet_stream_holds_a_growing_log_back_only_for_a_while():
    error, part = cri("START", "stderr"), cri("50%", "stderr", "P")
    assert taken(TRACES, error, cri("START", second=1), cri("START", second=1)) == 0
    assert taken(TRACES, error, cri("START", second=1), cri("START", second=3)) == 2
    assert taken(TRACES, error, cri("START"), idle=2) == 2
    assert taken(LINES, part, cri("a", second=30)) == taken(LINES, part, idle=1e6) == taken(TRACES, part, idle=3) == 0
    assert taken(LINES, part, cri("a", second=61)) == taken(LINES, part, cri("a"), idle=60) == 2
    assert taken(LINES, part, *[cri("a" * 20_000)] * 60) == 61


def test_the_producer_reads_little_of_a_large_piece():
    data, sizes = (cri("START " + "a" * 100) + cri(" at b")) * 50_000, []

    def read(offset, length):
        sizes.append(len(found := data[offset : offset + length]))
        return found

    assert next_extent(TRACES, None, read, 0, 8 << 20, finished=True).end > (8 << 20) - 300
    assert sum(sizes) < 2 << 20


@pytest.mark.parametrize(
    "path",
    [
        "/var/log/pods/shop_cart-5d9f_0b1c-22/my-app/0.log",
        "/host/pods/shop_cart-5d9f_0b1c-22/my-app/12.log.20260301-120000.gz",
        f"/var/log/containers/cart-5d9f_shop_my-app-{'3f' * 32}.log",
    ],
)
def test_a_kubelet_path_names_the_pod(path):
    assert pod_fields(path) == {"namespace": "shop", "pod": "cart-5d9f", "container": "my-app"}


class Node:
    """Writes and rotates a log under the names that the kubelet or Docker gives."""

    def __init__(self, root, runtime="kubelet"):
        self.path, self._runtime, self._rotations = root / FOLDER / "0.log", runtime, count()
        self.path.parent.mkdir(parents=True)
        self.path.touch()

    def write(self, *lines):
        with self.path.open("ab") as file:
            file.writelines(lines)

    def rotate(self):
        older = sorted(self.path.parent.glob("0.log.*"), reverse=True)
        if self._runtime == "kubelet":
            for path in (path for path in older if path.suffix != ".gz"):
                self._compress(path)
            self.path.rename(f"{self.path}.20260301-1200{next(self._rotations):02d}")
        else:
            for path in older:
                path.rename(f"{self.path}.{int(path.name.split('.')[2]) + 1}.gz")
            self._compress(self.path.rename(f"{self.path}.1"))
        self.path.touch()

    def _compress(self, path):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


def messages(job):
    return sorted(event["message"] for event in job.events)


@pytest.mark.parametrize("runtime", ["kubelet", "docker"])
@pytest.mark.parametrize("section", [SECTION, EVERY_FILE], ids=["current", "all"])
def test_records_are_joined_across_any_number_of_rotations(runtime, section, tmp_path, intake):
    node, write, section = Node(tmp_path, runtime), cri if runtime == "kubelet" else docker, section | MULTILINE
    node.write(write("START 0"))
    intake(section).run()
    node.write(write("START 1"), write("START 2", "stderr"), write("START 3a", tag="P"))
    for lines in (
        [write("b", tag="P")],
        [write("START 4", "stderr"), write("c"), write(" at d"), write("START 5"), write("START 6", "stderr")],
        [write("START 7"), write(" at e", "stderr"), write("START 8")],
        [write("START 9")],
    ):
        node.rotate()
        node.write(*lines)
    expected = [f"START {each}" for each in ("0", "1", "2", "3abc\n at d", "4", "5", "6\n at e", "7", "8", "9")]
    assert messages(intake(section, size=100).run()) == expected
    node.rotate()
    assert messages(intake(section).run()) == expected


def test_a_followed_line_waits_in_the_rotated_file_for_its_rest_also_over_a_restart(tmp_path, intake):
    node, job = Node(tmp_path), intake(SECTION, follow=True)
    node.write(cri("one"), cri("tw", tag="P"))
    job.run_until(lambda: job.events)
    node.rotate()
    until = time.monotonic() + 1.7
    job.run_until(lambda: time.monotonic() > until).close()
    job = intake(SECTION, follow=True)
    job.step()
    node.write(cri("three", "stderr"), cri("o"), cri("four"))
    job.run_until(lambda: len(job.events) >= 4)
    assert messages(job) == ["four", "one", "three", "two"]


def test_a_finite_run_leaves_a_line_that_the_runtime_is_still_writing(tmp_path, intake):
    node = Node(tmp_path)
    node.write(cri("one"), cri("t", tag="P"))
    node.rotate()
    with node.path.open("ab", buffering=0) as runtime:
        runtime.write(cri("w", tag="P"))
        assert messages(intake(EVERY_FILE).run()) == ["one"]
        runtime.write(cri("o"))
        assert messages(intake(EVERY_FILE).run()) == ["one", "two"]


def test_a_backfill_the_job_and_a_replay_deliver_each_joined_record_once(tmp_path, intake):
    node = Node(tmp_path)
    for number in range(60):
        node.write(cri("n=", tag="P", second=number), cri("noise", "stderr", second=number))
        if number % 20 == 10:
            node.rotate()
        node.write(cri(str(number), second=number + 1))
    rules = 'e_drop(e_search("stream==stderr"))\ne_kv("message")\n'
    backfill = intake(EVERY_FILE, rules=rules, window=(NOON + 10, NOON + 30), size=500)
    assert backfill.run().numbers == list(range(10, 30))
    failing = rules + 'e_set("x", op_div_true(1, op_sub(ct_int(v("n")), 50)))'
    assert len(intake(EVERY_FILE, rules=failing, size=700).run().dead_letters) == 1
    job = intake(EVERY_FILE, rules=rules, lane=REPLAY).run()
    assert job.numbers == list(range(60))
    assert {(event["pod"], int(event["__time__"]) - int(event["n"])) for event in job.events} == {("cart-5d9f", NOON)}


def test_the_archive_that_the_kubelet_is_making_is_not_read_as_well(tmp_path, intake):
    node = Node(tmp_path)
    node.write(cri("one"))
    node.rotate()
    node.path.with_name("0.log.20260301-120000.tmp").write_bytes(gzip.compress(cri("one")))
    assert messages(intake(EVERY_FILE).run()) == ["one"]


def test_a_run_reads_through_the_links_of_a_node_and_a_backfill_needs_no_settings(job):
    node, link = Node(job.folder), job.folder / f"in/cart-5d9f_shop_app-{'3f' * 32}.log"
    os.symlink(node.path, link)
    node.write(cri("early"), cri("late", "stderr", "P", second=60))
    job.configure(source={"format": "container"}).json("backfill", "--from", stamp(0), "--to", stamp(1))
    node.write(cri("lat", tag="P", second=61))
    node.rotate()
    node.write(cri("er", second=62))
    assert figures(job.run()) == (2, 2, 0, 0)
    pod = {"namespace": "shop", "pod": "cart-5d9f", "container": "app"}
    assert sorted(job.events(), key=str) == [
        {"message": message, "stream": stream, "__time__": str(NOON + second), **pod}
        for message, stream, second in [("early", "stdout", 0), ("late", "stderr", 60), ("later", "stdout", 61)]
    ]
