import gzip
import io
import json
import time
import urllib.request
from types import SimpleNamespace

import pyarrow.parquet
import pytest

from shardmill.clients.s3 import Bucket
from shardmill.core.compression import zstd
from shardmill.core.settings import BadSetting
from shardmill.errors import MissingDependency, Unavailable
from shardmill.sources.s3 import discovery
from shardmill.testing import BadRecordContract, SourceContract, SourceOutageContract, TargetContract, TargetStore
from shardmill.testing.source_contract import records
from shardmill.testing.target_contract import sample
from shardmill.testing.writing import build, write
from sinks.protocol import Placement
from tests.clients.origins import json_lines

LARGE = records(0, 1500, padding=600)


class TestSource(SourceContract, BadRecordContract, SourceOutageContract):
    @pytest.fixture
    def store(self, bucket):
        return bucket


def hook(job, event, handler):
    """Watch or alter the requests of a producer's client, which no other test shares."""
    job.reader._bucket.client.meta.events.register(event, handler)


def test_objects_already_in_a_bucket_are_listed_page_by_page(bucket, intake, monkeypatch):
    for number in range(25):
        bucket.put(f"in/d{number % 3}/a b+é%{number}", json_lines(records(number, number + 1)))
    for key in ("in/folder/", "in/x.tmp", "in/skip/a", "other"):
        bucket.put(key, b"" if key.endswith("/") else json_lines(records(99, 100)))
    monkeypatch.setattr(discovery, "LISTING_SECONDS", 0)
    job, pages = intake({**bucket.section, "exclude": ["*.tmp", "skip/*"]}), []
    hook(job, "provide-client-params.s3.ListObjectsV2", lambda params, **_: pages.append(params.update(MaxKeys=4)))
    assert job.run().numbers == list(range(25)) and len(pages) == 7


def test_the_driver_never_parses_the_objects_of_a_listing(bucket, intake):
    bucket.put("in/a", json_lines(records(0, 1)))
    job, bodies = intake(bucket.section), []
    job.reader._bucket.client.meta.events.register_first(
        "before-parse.s3.*", lambda response_dict, **_: bodies.append(response_dict["body"])
    )
    job.look()
    assert len(job.lane.shards) == 1
    assert bodies and not any(b"LastModified" in body for body in bodies)


def test_objects_with_equal_times_or_earlier_keys_are_not_skipped(bucket, intake):
    job = intake(bucket.section, follow=True)
    for number, key in enumerate("zyxcba"):
        bucket.put(f"in/{key}", json_lines(records(number, number + 1)))
        job.run_until(lambda number=number: job.totals["deliver"] > number)
    assert job.numbers == list(range(6))


def test_an_upload_that_finishes_after_newer_objects_were_read_is_read(bucket, intake):
    place = {"Bucket": bucket.name, "Key": "in/slow"}
    place["UploadId"] = bucket.client.create_multipart_upload(**place)["UploadId"]
    part = bucket.client.upload_part(**place, PartNumber=1, Body=json_lines(records(0, 5)))
    bucket.put("in/tardy", json_lines(records(5, 10)))
    assert intake(bucket.section).run().numbers == list(range(5, 10))
    bucket.client.complete_multipart_upload(
        **place, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
    )
    assert intake(bucket.section).run().numbers == list(range(10))


def test_a_replaced_object_is_a_new_shard_unless_its_bytes_are_the_same(bucket, intake):
    for first in (0, 0, 5):
        bucket.put("in/a", json_lines(records(first, first + 5)))
        job = intake(bucket.section).run()
    assert job.numbers == list(range(10)) and job.messages == []


def test_workers_read_a_large_object_by_ranges_and_the_producer_only_glances(bucket, intake):
    bucket.add(LARGE)
    job, lengths = intake(bucket.section, size=400_000), []
    hook(job, "after-call.s3.GetObject", lambda parsed, **_: lengths.append(parsed["ContentLength"]))
    assert job.run().numbers == list(range(1500))
    assert sum(lengths) < len(json_lines(LARGE)) / 2


@pytest.mark.parametrize("keeps_versions", [False, True])
def test_a_planned_batch_never_reads_the_object_that_took_its_place(bucket, intake, keeps_versions):
    if keeps_versions:
        bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    bucket.put("in/a", json_lines(LARGE))
    job = intake(bucket.section)
    job.attempt(job.plan(), commit=False)
    for part in (job.reading.job_folder / "out").glob("*.jsonl"):  # As if the worker had died before it published.
        part.unlink()
    bucket.put("in/a", json_lines(records(2000, 3500, padding=600)))
    job.run()
    expected = [*(range(1500) if keeps_versions else ()), *range(2000, 3500)]
    assert intake(bucket.section).run().numbers == expected
    assert job.totals["bytes_lost"] == (0 if keeps_versions else len(json_lines(LARGE)))


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_an_archive_is_known_by_its_bytes_and_resumed_midway(bucket, intake, compress):
    bucket.put("in/a", compress(json_lines(LARGE[:700])) + compress(json_lines(LARGE[700:])))
    intake(bucket.section, size=300_000).step()
    assert intake(bucket.section, size=300_000).run().numbers == list(range(1500))
    assert intake(bucket.section).plan() is None


def test_a_cut_off_archive_gives_its_whole_records_and_is_reported(bucket, intake):
    bucket.put("in/a", gzip.compress(json_lines(records(0, 5000)))[:-4000])
    bucket.put("in/b", json_lines(records(9000, 9001)))
    job = intake(bucket.section).run()
    assert job.numbers == [*range(len(job.numbers) - 1), 9000] and len(job.numbers) > 1000 and job.dead_letters == []
    assert job.messages == [f"s3://{bucket.name}/in/a: the archive is cut off"]


def test_csv_as_people_save_it_is_read(bucket, intake):
    bucket.put("in/a", '\ufeffn;text\r\n0;"two\r\nlines"\r\n1;é'.encode("utf-16-le"))
    bucket.put("in/header-only", "n;text\r\n".encode("utf-16"))
    job = intake({**bucket.section, "format": "csv", "encoding": "utf-16"}).run()
    assert job.events == [{"n": "0", "text": "two\r\nlines"}, {"n": "1", "text": "é"}]


def test_a_backfill_opens_no_object_that_was_stored_long_before_its_span(bucket, intake):
    bucket.add(records(0, 5))
    section, later = {**bucket.section, "time": {"field": "at"}}, time.time() + 3 * 86400
    assert intake(section, window=(later, later + 60)).run().totals["scanned"] == 0
    assert intake(section).run().numbers == list(range(5))


def test_a_job_does_not_read_the_objects_that_it_writes(bucket, intake):
    bucket.add(records(0, 5))
    for _ in range(2):
        job = intake(bucket.section, target={"type": "s3", **bucket.login, "prefix": "in/out"}).run()
    assert job.totals["ingest"] == 5 and len(bucket.objects()) == 2


def test_a_missing_bucket_an_empty_prefix_and_an_empty_key_are_named(bucket, intake, tmp_path, monkeypatch):
    job = intake(bucket.section)
    with pytest.raises(BadSetting, match="there is no object under"):
        job.source.check(job.reading)
    missing, target = intake({**bucket.section, "bucket": "absent"}), {"type": "s3", **bucket.login, "bucket": "absent"}
    missing.look()
    assert missing.planner.backlog.outage.startswith("Missing store: s3://absent/in/: ")
    with pytest.raises(Unavailable, match=r"^Missing store: "):
        build(target).check(Placement(tmp_path, ".shardmill-test"))
    with pytest.raises(Unavailable, match=r"^Missing store: "):
        write(target, tmp_path, sample(1))
    monkeypatch.setenv("EMPTY_KEY", "")
    with pytest.raises(MissingDependency, match="is empty"):
        write({**target, "secret_access_key": "${EMPTY_KEY}"}, tmp_path, sample(1))


def test_refused_keys_are_unauthorized_until_the_store_accepts_them(bucket, intake, s3, tmp_path):
    """moto takes any key, but can be told to refuse all for a while. A real server is given a wrong one."""

    def check_logins(after):
        request = urllib.request.Request(f"{s3.endpoint}/moto-api/reset-auth", after, {"Content-Type": "text/plain"})
        if s3.is_moto:
            urllib.request.urlopen(request, timeout=10).close()

    bucket.add(records(0, 5))
    refused = {"secret_access_key": s3.key if s3.is_moto else f"{s3.key}-wrong"}
    job = intake(bucket.section | refused)
    check_logins(after=b"0")
    try:
        job.look()
        with pytest.raises(Unavailable, match=r"^Unauthorized: ") as raised:
            write({"type": "s3", **bucket.login, **refused}, tmp_path, sample(1))
    finally:
        check_logins(after=b"inf")
    assert job.planner.backlog.outage.startswith("Unauthorized: ")
    assert s3.key not in job.planner.backlog.outage + str(raised.value)
    assert (job if s3.is_moto else intake(bucket.section)).run().numbers == list(range(5))


class BucketStore(TargetStore):
    def __init__(self, bucket):
        self._bucket, self.relay = bucket, bucket.relay
        self.section = {"type": "s3", **bucket.login, "prefix": "out/service={service}"}

    def events(self):
        return [json.loads(line) for body in self._bucket.objects().values() for line in body.splitlines()]


@pytest.fixture
def store(bucket):
    return BucketStore(bucket)


class TestTarget(TargetContract):
    def test_connections_are_reused_across_batches(self, store):
        """moto closes each connection, so this can show only that the client and its pool are kept."""
        assert Bucket(build(store.section).connection, 60).client is Bucket(build(store.section).connection, 60).client


@pytest.mark.parametrize("attempts", [(1, 2), (2, 1)])
def test_a_published_object_is_never_overwritten(store, tmp_path, attempts):
    for attempt, first in zip(attempts, (0, 3), strict=True):
        write(store.section, tmp_path, sample(1, first), attempt=attempt)
    assert store.events() == sample(1)


def test_a_store_without_conditional_writes_is_asked_before_it_is_written_to(store, tmp_path):
    def refuse_conditions(params, **_):
        if "If-None-Match" in params["headers"]:
            answer = {"Error": {"Code": "NotImplemented"}, "ResponseMetadata": {"HTTPStatusCode": 501}}
            return SimpleNamespace(status_code=501), answer
        return None

    Bucket(build(store.section).connection, 60).client.meta.events.register(
        "before-call.s3.PutObject", refuse_conditions
    )
    for first in (0, 3):
        write(store.section, tmp_path, sample(1, first))
    assert store.events() == sample(1)


def test_parquet_is_partitioned_and_no_value_leaves_the_prefix(bucket, tmp_path):
    section = {"type": "s3", **bucket.login, "prefix": "/out/dt={date}/{service}", "format": "parquet"}
    write({**section, "types": {"n": "int"}}, tmp_path, [{"n": "1", "service": "../../x"}, {"n": "2"}])
    tables = {key: pyarrow.parquet.read_table(io.BytesIO(body)) for key, body in bucket.objects().items()}
    assert {key.rpartition("/")[0]: table["n"].to_pylist() for key, table in tables.items()} == {
        "out/dt=2026-03-01/%2E.%2F..%2Fx": [1],
        "out/dt=2026-03-01/unknown": [2],
    }


def put_in_parts(bucket, key, body, part_bytes):
    place = {"Bucket": bucket.name, "Key": key}
    place["UploadId"] = bucket.client.create_multipart_upload(**place)["UploadId"]
    parts = [
        {"PartNumber": number, "ETag": bucket.client.upload_part(**place, PartNumber=number, Body=part)["ETag"]}
        for number, part in enumerate((body[at : at + part_bytes] for at in range(0, len(body), part_bytes)), 1)
    ]
    bucket.client.complete_multipart_upload(**place, MultipartUpload={"Parts": parts})


@pytest.mark.parametrize(("count", "compress"), [(20, bytes), (20, gzip.compress), (1300, bytes)])
def test_an_object_that_is_uploaded_again_in_another_way_repeats_nothing(bucket, intake, count, compress):
    body = compress(json_lines(records(0, count, padding=5000)))
    for in_parts in (True, False, True):
        put_in_parts(bucket, "in/a", body, 6 << 20) if in_parts else bucket.put("in/a", body)
        job = intake(bucket.section).run()
        assert (job.numbers, job.totals["bytes_lost"]) == (list(range(count)), 0)


def test_a_second_upload_is_recognised_in_a_store_that_does_not_tell_the_size_of_parts(bucket, intake):
    def ignore_part_number(params, **_):
        params.pop("PartNumber", None)

    body = json_lines(records(0, 1300, padding=5000))
    put_in_parts(bucket, "in/a", body, 6 << 20)
    job = intake(bucket.section)
    hook(job, "provide-client-params.s3.HeadObject", ignore_part_number)
    job.run()
    bucket.put("in/a", body)
    assert intake(bucket.section).run().numbers == list(range(1300))


@pytest.mark.parametrize("start", ["beginning", "end"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_of_a_log_that_is_uploaded_as_it_grows_only_the_new_records_are_read(bucket, intake, compress, start):
    body = b""
    for first in (0, 10, 20):
        bucket.put("in/a", body := body + compress(json_lines(records(first, first + 10))))
        job = intake({**bucket.section, "start": start}).run()
    assert (job.numbers, job.totals["bytes_lost"]) == (list(range(10 if start == "end" else 0, 30)), 0)


def test_a_replacement_that_differs_in_one_byte_is_read(bucket, intake):
    body = json_lines(LARGE)
    bucket.put("in/a", body)
    intake(bucket.section).run()
    bucket.put("in/a", body.replace(b'"n": "700"', b'"n": "999"'))
    assert intake(bucket.section).run().numbers.count(999) == 3


def test_a_planned_batch_finds_its_bytes_in_the_second_upload(bucket, intake):
    put_in_parts(bucket, "in/a", json_lines(LARGE), 6 << 20)
    assert intake(bucket.section).plan()
    bucket.put("in/a", json_lines(LARGE))
    job = intake(bucket.section).run()
    assert (job.numbers, job.totals["bytes_lost"]) == (list(range(1500)), 0)
