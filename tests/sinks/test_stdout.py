import fcntl
import json
import os
import pty
import resource
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest

from shardmill.batch import LIVE
from shardmill.errors import MissingDependency
from shardmill.testing import TargetContract, TargetStore
from shardmill.testing.target_contract import large_sample, sample
from shardmill.testing.writing import build, write
from sinks.protocol import Delivery, Placement
from sinks.stdout.printer import Printer
from tests.support import figures, numbered, text, wait_for

SECTION = {"type": "stdout"}
SCREEN = {"default": SECTION}


def placement(folder):
    return Placement(folder, ".shardmill-test")


class Output(TargetStore):
    """A file. In an outage the output is a pipe whose reader leaves, and afterwards the file again, as in a new run."""

    section = SECTION

    def __init__(self, folder, file):
        self._folder, self._file, self._run = folder, file, ExitStack()
        self._print_to(file)

    def events(self):
        return list(map(json.loads, (self._folder / "output").read_bytes().splitlines()))

    def outage(self):
        return self._reader_leaving_after(0)

    def failing_midway(self):
        return self._reader_leaving_after(600)

    def close(self):
        self._run.close()

    @contextmanager
    def _reader_leaving_after(self, lines):
        with subprocess.Popen(["head", "-n", str(lines)], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader:
            if not lines:
                reader.wait()
            self._print_to(reader.stdin)
            yield
        self._print_to(self._file)

    def _print_to(self, file):
        self._run.close()
        self._run.enter_context(Printer(placement(self._folder), LIVE, file.fileno()))


@pytest.fixture
def store(tmp_path):
    with (tmp_path / "output").open("wb") as file, closing(Output(tmp_path, file)) as output:
        yield output


class TestStdout(TargetContract):
    pass


def messages_of(output):
    return [json.loads(line)["message"] for line in output.splitlines()]


def test_a_worker_that_cannot_reach_the_command_declines_the_batch(tmp_path):
    with pytest.raises(MissingDependency, match="shares its machine and user"):
        write(SECTION, tmp_path, sample(1))


def test_each_lane_prints_to_its_own_command_and_any_command_serves_a_lane_that_has_none(tmp_path):
    with ExitStack() as stack:
        for name, lane in [("live", LIVE), ("standby", LIVE), ("backfill", "backfill-1")]:
            file = stack.enter_context((tmp_path / name).open("wb"))
            stack.enter_context(Printer(placement(tmp_path), lane, file.fileno()))
        for lane in ("backfill-1", LIVE, "orphan"):
            with closing(build(SECTION).begin(Delivery(placement(tmp_path), "t", lane, 1, 0, lane=lane))) as draft:
                draft.add([{"message": lane}])
                draft.publish()
    printed = [messages_of((tmp_path / name).read_text()) for name in ("live", "standby", "backfill")]
    assert printed == [[LIVE, "orphan"], [], ["backfill-1"]]


def test_a_slow_reader_makes_the_worker_wait_also_on_a_pipe_that_does_not_block(tmp_path):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    reading, first_number = os.pipe()
    writing = fcntl.fcntl(first_number, fcntl.F_DUPFD_CLOEXEC, 1024)  # This number is too high for `select`.
    os.close(first_number)
    os.set_blocking(writing, False)
    with open(reading, "rb") as reader, open(writing, "wb"), Printer(placement(tmp_path), LIVE, writing):
        worker = threading.Thread(target=write, args=(SECTION, tmp_path, large_sample()))
        worker.start()
        first = reader.readline()
        worker.join(0.2)
        assert worker.is_alive()
        lines = [first, *(reader.readline() for _ in large_sample()[1:])]
        worker.join()
    assert list(map(json.loads, lines)) == large_sample()


def test_a_terminal_gets_no_control_characters(tmp_path):
    main, terminal = pty.openpty()
    with open(main, "rb") as screen, open(terminal, "wb"), Printer(placement(tmp_path), LIVE, terminal):
        write(SECTION, tmp_path, [{"message": "\x1b[2J \x9b2J \u202e"}])
        line = screen.readline()
    assert line.isascii() and b"\x1b" not in line and messages_of(line) == ["\x1b[2J \x9b2J \u202e"]


def test_a_pipeline_gets_only_the_events_in_their_order_and_the_summary_goes_to_standard_error(job):
    lines = numbered(0, 20_000)
    job.configure(source={"type": "stdin"}, targets=SCREEN, batch={"max_bytes": "32KB"})
    done = job.command("run", "job.yaml", "--workers", "3", "--json", input=text(lines))
    assert messages_of(done.stdout) == lines
    assert figures(json.loads(done.stderr.splitlines()[-1])) == (20_000, 20_000, 0, 0)


def head(job, **options):
    running = job.start("run", "job.yaml", "--workers", "1", stdout=subprocess.PIPE, **options)
    first = running.popen.stdout.readline()
    running.popen.stdout.close()
    assert running.wait() == 0 and not [line for line in running.messages.splitlines() if "% of" not in line]
    return messages_of(first)


def test_head_ends_a_job_on_files_quietly_and_the_next_run_prints_what_was_cut_off(job):
    lines = numbered(0, 50_000)
    job.configure(targets=SCREEN).write("in/a.log", text(lines))
    assert head(job) == lines[:1]
    done = job.command("run", "job.yaml")
    assert messages_of(done.stdout) == lines and "50,000 events" in done.stderr


def test_head_ends_a_job_on_endless_input_and_leaves_nothing_for_the_next_pipeline(job):
    job.configure(source={"type": "stdin"}, targets=SCREEN)
    with subprocess.Popen(["yes", "y" * 1000], stdout=subprocess.PIPE) as endless:
        assert head(job, stdin=endless.stdout) == ["y" * 1000]
        endless.kill()
    assert messages_of(job.command("run", "job.yaml", input="next\n").stdout) == ["next"]


def test_a_full_disk_ends_the_run_with_an_error_and_the_batch_stays_open(job):
    job.configure(targets=SCREEN).write("in/a.log", "a\n")
    with open("/dev/full", "wb") as full:
        running = job.start("run", "job.yaml", "--workers", "1", stdout=full)
    assert running.wait() == 1 and "standard output: No space left on device" in running.messages
    running = job.follow()
    wait_for(lambda: running.output)
    assert running.stop() == 0 and messages_of(running.output) == ["a"]


def test_on_a_cluster_the_producer_prints_and_not_the_worker(job, server):
    job.use(server).configure(targets=SCREEN).write("in/a.log", text(numbered(0, 5)))
    worker = job.start("worker", "--concurrency", "1")
    assert messages_of(job.command("produce", "job.yaml").stdout) == numbered(0, 5)
    assert "line" not in worker.output + worker.messages
