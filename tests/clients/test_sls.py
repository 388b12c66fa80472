import json
import time
from contextlib import contextmanager
from itertools import count

import pytest
from hypothesis import given, strategies
from hypothesis import settings as hypothesis_settings

from shardmill.batch import LIVE
from shardmill.clients.sls.logstore import Logstore
from shardmill.errors import InvalidInput, MissingDependency, Unavailable
from shardmill.sources.sls.pulling import pull_range
from shardmill.sources.sls.reader import LogstoreReader
from shardmill.testing import Relay, SourceContract, SourceOutageContract, SourceStore, TargetContract, TargetStore
from shardmill.testing.source_contract import NOON, records
from shardmill.testing.target_contract import sample
from shardmill.testing.writing import CLOCK, build, check, write
from tests.clients.sls_server import KEY_ID, SECRET, Failure, Shard, SlsServer, group_of
from tests.support import figures


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(LogstoreReader, "poll_seconds", 0.02)


@pytest.fixture
def sls(cleanup):
    return cleanup(SlsServer())


def add(sls, first, end, per_group=1, shard=None, padding=0):
    """Each log is received when its time says."""
    for start in range(first, end, per_group):
        logs = [(int(each["at"]), each) for each in records(start, min(end, start + per_group), padding)]
        sls.add(group_of(logs), shard, received=logs[-1][0])


def failing(times, status, code, message="try later", method=None):
    """A judge that fails the requests whose numbers are in `times`."""
    numbers = count()

    def judge(request):
        if method in (None, request.method) and next(numbers) in times:
            raise Failure(status, code, message)

    return judge


class Origin(SourceStore):
    secrets = (SECRET, KEY_ID)

    def __init__(self, server, relay):
        self.server, self.relay, self.section = server, relay, server.section(relay.port)

    def add(self, events):
        for event in events:
            self.server.add(group_of([(int(event["at"]), event)]))

    def remove_all(self):
        self.server.shards[0].expire()


class Destination(TargetStore):
    exactly_once = keeps_types = False

    def __init__(self, server, relay):
        self.server, self.relay, self.section = server, relay, server.section(relay.port)

    def events(self):
        return [
            {pair.key: pair.value for pair in log.contents} | {f"__tag__:{tag.key}": tag.value for tag in group.tags}
            for group in self.server.groups()
            for log in group.logs
        ]

    @contextmanager
    def failing_midway(self):
        self.server.judge = failing({1}, 401, "Unauthorized")
        yield


class TestSource(SourceContract, SourceOutageContract):
    @pytest.fixture
    def store(self, sls, cleanup):
        return Origin(sls, cleanup(Relay(sls.port)))


class TestTarget(TargetContract):
    @pytest.fixture
    def store(self, sls, cleanup):
        return Destination(sls, cleanup(Relay(sls.port)))


def test_an_event_has_the_time_topic_source_and_tags_of_its_log(sls, intake):
    sls.add(group_of([(NOON, {"content": "a\nb"}), (0, {"n": ""})], "t", "10.0.0.1", {"__receive_time__": "7"}))
    shared = {"__topic__": "t", "__source__": "10.0.0.1", "__tag__:__receive_time__": "7"}
    expected = [{"__time__": str(NOON), **shared, "content": "a\nb"}, {"__time__": "0", **shared, "n": ""}]
    assert intake(sls.section()).run().events == expected


def test_a_log_with_bad_bytes_fails_alone_and_keeps_them(sls, intake):
    sls.add(group_of([(NOON, {"n": "0"}), (NOON, {"n": b"\xff\xfe"}), (NOON, {"n": "1", "text": "日志"})]))
    job = intake(sls.section()).run()
    (letter,) = job.dead_letters
    assert job.numbers == [0, 1] and job.events[1]["text"] == "日志"
    assert letter.stage == "decode" and letter.record.endswith(b'"n":"\xff\xfe"}\n')


def test_every_log_is_read_once_through_a_split_and_a_merge(sls, intake):
    add(sls, 0, 10)
    section = sls.section() | {"start": "end"}
    job = intake(section, follow=True, size=2000)
    job.step()
    add(sls, 10, 50, 3)
    sls.reshard([0], [1, 2])
    add(sls, 50, 90, 3)
    job.run_until(lambda: job.totals["deliver"] == 80).close()
    add(sls, 90, 120, 3)
    sls.reshard([1, 2], [3])
    add(sls, 120, 150, 3)
    del sls.shards[0]  # The service deletes a read-only shard when its logs have expired.
    job = intake(section, size=2000).run()
    assert job.numbers == list(range(10, 150)) and job.totals["bytes_lost"] == 0 and job.messages == []


def test_workers_pull_a_backlog_and_the_producer_only_a_sample(sls, intake):
    add(sls, 0, 3000, 20, padding=1000)
    job, batches = intake(sls.section(), size=600_000), []
    while batch := job.plan():
        batches.append(job.lane.batch(batch))
    pieces = [piece for batch in batches for piece in batch.pieces]
    assert sum(piece.size for piece in pieces if not piece.reference) < 600_000 and len(batches) >= 5
    assert all(piece.reference for piece in pieces[1:-1])
    assert job.run().numbers == list(range(3000))


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize("expired", [70, 150])
def test_log_groups_that_expire_before_a_worker_pulls_them_are_lost_and_the_rest_is_read(sls, intake, refuses, expired):
    add(sls, 0, 3000, 20, padding=1000)
    job = intake(sls.section(), size=600_000)
    job.step()
    read = len(job.numbers)
    assert job.plan() and job.plan()
    sls.refuses_expired_cursors = refuses
    sls.shards[0].expire(expired)
    job.run()
    assert job.numbers == [*range(read), *range(20 * expired, 3000)] and job.totals["bytes_lost"] > 0
    lost = [int(message.split()[1]) for message in job.messages]
    assert sum(lost) == expired - read // 20


@pytest.mark.parametrize("is_made_again", [False, True])
def test_the_unread_logs_of_a_shard_that_is_gone_are_reported_as_lost(sls, intake, is_made_again):
    add(sls, 0, 100)
    stopped = intake(sls.section(), size=1500)
    stopped.step()
    read = stopped.numbers
    sls.shards = {0: Shard(time.time_ns() + 3600 * 10**9)} if is_made_again else {1: Shard()}
    add(sls, 100, 110)
    job = intake(sls.section()).run()
    assert job.numbers == [*read, *range(100, 110)]
    assert job.messages == [f"p/l/0: {100 - len(read)} of its messages vanished before they were read"]


def test_a_backfill_seeks_to_its_range_and_finds_logs_that_came_late(sls, intake):
    add(sls, 0, 4000, 10)
    sls.add(group_of([(NOON + 3005, {"n": "9999"})]), received=NOON + 90_000)
    job = intake(sls.section(), window=(NOON + 3000, NOON + 3010)).run()
    assert job.numbers == [*range(3000, 3010), 9999] and job.totals["scanned"] < 2000
    assert intake(sls.section()).run().numbers == [*range(4000), 9999]


def test_a_backfill_by_receive_time_reads_only_its_range(sls, intake):
    for number in range(100):
        sls.add(group_of([(5, {"n": str(number)})], tags={"__receive_time__": str(NOON + number)}), None, NOON + number)
    section = sls.section() | {"time": {"field": "__tag__:__receive_time__"}}
    job = intake(section, window=(NOON + 40, NOON + 50)).run()
    assert job.numbers == list(range(40, 50)) and job.totals["scanned"] <= 12


def test_the_time_index_skips_no_log_of_a_group_that_spans_several_slices(sls, intake):
    for first in range(0, 900, 300):
        logs = [(NOON + 3600 * number, {"n": str(number), "text": "." * 1000}) for number in range(first, first + 300)]
        sls.add(group_of(logs), received=NOON + 3600 * 900)
    intake(sls.section(), window=(NOON - 9, NOON), size=8 << 20).run()
    job = intake(sls.section(), window=(NOON + 3600 * 590, NOON + 3600 * 600), lane="second").run()
    assert job.numbers == list(range(590, 600))


def test_log_groups_that_are_far_larger_than_expected_are_pulled_in_smaller_numbers(sls):
    add(sls, 0, 16, padding=1 << 20)
    logstore, shard = Logstore(build(sls.section()).connection, 30), sls.shards[0]
    counts = [len(block.messages.values) for block in pull_range(logstore, 0, shard.begin, shard.end, 2 << 20, 100)]
    assert sum(counts) == 16 and max(counts) <= 2


def test_reads_over_the_quota_are_repeated(sls, intake):
    add(sls, 0, 10)
    sls.judge = failing({0, 3, 5}, 403, "ShardReadQuotaExceed")
    job = intake(sls.section()).run()
    assert job.numbers == list(range(10)) and job.messages == []
    assert job.lane.shards and all(shard.cursors[LIVE] == sls.shards[0].end for shard in job.lane.shards.values())


def test_the_target_groups_events_by_topic_source_and_tags_and_sends_values_as_text(sls, tmp_path):
    events = [
        {"__time__": "2026-03-01T13:00:00.5Z", "__topic__": "a", "n": 1.50, "nested": {"k": [True]}, "none": None},
        {"__time__": NOON, "__topic__": "b", "__source__": "host", "__tag__:t": "v", "n": "2"},
        {"__topic__": "a", "n": "3"},
    ]
    assert write(sls.section(), tmp_path, events) == []
    first, second = sls.groups()
    assert [(log.time, log.time_ns) for log in first.logs] == [(NOON + 3600, 500_000_000), (CLOCK, 0)]
    assert [(pair.key, pair.value) for pair in first.logs[0].contents] == [("n", "1.5"), ("nested", '{"k":[true]}')]
    assert (first.topic, second.topic, second.source, second.tags[0].key) == ("a", "b", "host", "t")


NAMES = strategies.text(max_size=8).filter(lambda name: not name.startswith("__"))
EVENTS = strategies.builds(
    lambda at, topic, tags, fields: {"__time__": str(at), "__topic__": topic, "__source__": ""} | tags | fields,
    strategies.integers(NOON, 2**32 - 1),
    strategies.sampled_from(["", "主题"]),
    strategies.dictionaries(NAMES.map("__tag__:".__add__), strategies.text(), max_size=1),
    strategies.dictionaries(NAMES, strategies.text(), min_size=1, max_size=4),
)


@hypothesis_settings(max_examples=40)
@given(strategies.lists(EVENTS, min_size=1, max_size=5))
def test_any_text_that_is_written_is_read_back_unchanged(sls, tmp_path, events):
    (shard := sls.shards[0]).expire()
    assert write(sls.section(), tmp_path, events) == []
    blocks = pull_range(Logstore(build(sls.section()).connection, 30), 0, shard.begin, shard.end, 100, 100)
    read = [json.loads(value) for block in blocks for value in block.messages.values]
    assert sorted(sorted(event.items()) for event in read) == sorted(sorted(event.items()) for event in events)


def test_requests_keep_within_the_limits_and_only_bad_events_become_dead_letters(sls, tmp_path):
    bad = [{"__time__": "soon", "n": "a"}, {"__topic__": "t"}, {"__partition_time__": "1"}, {"n": "x" * (4 << 20)}]
    refused = write(sls.section(), tmp_path, sample(5000) + bad + sample(10, 5000))
    assert [event for event, _ in refused] == bad
    causes = ["is not a time", "needs a field", "InvalidKey", "PostBodyTooLarge"]
    assert all(cause in reason for cause, (_, reason) in zip(causes, refused, strict=True))
    assert sorted(int(log.contents[0].value) for group in sls.groups() for log in group.logs) == list(range(5010))


def test_logs_that_are_too_old_are_found_without_a_request_for_each(sls, tmp_path):
    sls.checks_times, now = True, int(time.time())
    events = [{"__time__": str(now - 86400 * (8 if number % 2 else 1)), "n": str(number)} for number in range(500)]
    refused = write(sls.section(), tmp_path, events)
    assert [event for event, _ in refused] == events[1::2] and "out of range" in refused[0][1]
    assert len(sls.requests) == 2 and len(sls.groups()[0].logs) == 250


def test_a_write_over_the_quota_goes_on_where_it_was(sls, tmp_path):
    sls.judge = failing({0, 2, 3}, 403, "WriteQuotaExceed")
    with pytest.raises(Unavailable, match=r"^Throttled: p/l at .*WriteQuotaExceed"):
        write(sls.section(), tmp_path, sample(9000))
    assert write(sls.section(), tmp_path, sample(9000), attempt=2) == []
    assert [len(group.logs) for group in sls.groups()] == [4096, 4096, 808]


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"access_key_secret": "hush-wrong"}, "Unauthorized"),
        ({"security_token": "hush-expired"}, "Unauthorized"),
        ({"project": "other"}, "Missing store"),
        ({"logstore": "other"}, "Missing store"),
    ],
)
def test_a_wrong_login_or_name_holds_the_batch_fails_the_check_and_shows_no_secret(sls, tmp_path, settings, kind):
    for call in (lambda section: write(section, tmp_path, sample(1)), lambda section: check(section, tmp_path)):
        with pytest.raises(Unavailable, match=f"^{kind}: ") as raised:
            call(sls.section() | settings)
        assert "hush" not in str(raised.value)


def test_a_login_that_may_only_write_passes_the_check(sls, tmp_path):
    sls.judge = failing({0}, 401, "Unauthorized", "denied by sts or ram, action: log:ListShards", "GET")
    check(sls.section(), tmp_path)
    assert [request.method for request in sls.requests] == ["GET"]


def test_the_login_comes_from_the_usual_variables_and_a_renewed_token_is_picked_up(sls, tmp_path, monkeypatch):
    section = {name: value for name, value in sls.section().items() if not name.startswith("access")}
    for name in ("ACCESS_KEY_ID", "ACCESS_KEY_ID_FILE", "SECURITY_TOKEN"):
        monkeypatch.delenv(f"ALIBABA_CLOUD_{name}", raising=False)
    with pytest.raises(MissingDependency, match="ALIBABA_CLOUD_ACCESS_KEY_ID is not set"):
        write(section, tmp_path, sample(1))
    monkeypatch.setenv("ALIBABA_CLOUD_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("ALIBABA_CLOUD_ACCESS_KEY_SECRET", SECRET)
    monkeypatch.setenv("ALIBABA_CLOUD_SECURITY_TOKEN_FILE", str(tmp_path / "token"))
    for sls.token in ("first", "second"):
        (tmp_path / "token").write_text(f"{sls.token}\n")
        write(section, tmp_path, sample(1))
    assert len(sls.groups()) == 2


@pytest.mark.parametrize(
    "settings", [{"endpoint": "ftp://x"}, {"project": "a.b/c"}, {"logstore": "../x"}, {"access_key_secret": ""}]
)
def test_wrong_settings_are_refused(sls, settings):
    with pytest.raises(InvalidInput):
        build(sls.section() | settings)


def test_a_job_moves_logs_between_logstores_and_keeps_its_secret_out_of_redis(job, sls, cleanup, server):
    other = cleanup(SlsServer())
    sls.reshard([0], [1, 2])
    for start in range(0, 4000, 100):
        logs = [(NOON + number, {"content": f"n={number} {'.' * 300}"}) for number in range(start, start + 100)]
        sls.add(group_of(logs, "nginx", "10.0.0.1", {"__path__": "/a.log"}))
    hidden = {"access_key_secret": "${SECRET}"}
    rules = 'e_kv("content")\ne_drop_fields("content")\ne_if(e_search("n == 7"), e_drop())'
    job.use(server).env["SECRET"] = SECRET
    job.configure(rules, source=sls.section() | hidden, targets={"default": other.section() | hidden})
    assert figures(job.run()) == (4000, 3999, 1, 0)
    assert {(group.topic, group.source, group.tags[0].value) for group in other.groups()} == {
        ("nginx", "10.0.0.1", "/a.log")
    }
    written = sorted((log.time - NOON, log.contents[0].value) for group in other.groups() for log in group.logs)
    assert written == [(number, str(number)) for number in range(4000) if number != 7]
    assert SECRET.encode() not in b"".join(path.read_bytes() for path in server.folder.rglob("*.aof"))
    status = job.status()
    assert SECRET not in json.dumps(status) and status["backlog_bytes"] == 0
