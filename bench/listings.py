"""The producer's and Redis's memory for a bucket with millions of objects, and for files that come and go.

python -m bench.listings objects [COUNT] [--read]
python -m bench.listings files [COUNT]
"""

import argparse
import json
import time

from bench.cluster import fresh, total
from bench.fan_out import cpu_seconds, peak_megabytes
from bench.generated_bucket import GeneratedBucket, stored_at
from bench.measure import machine
from tests.support import Redis, wait_for

_FILES_AT_ONCE = 5000


def body(number: int) -> bytes:
    return json.dumps({"n": number, "at": stored_at(number), "text": "." * (number * 7919 % 500)}).encode() + b"\n"


def memory(producer: int, server: Redis) -> str:
    redis = server.client.info("memory")["used_memory"] / 2**20
    return f"The producer takes {peak_megabytes(producer):.0f} MB at most, and Redis {redis:.0f} MB"


def finished_entries(server: Redis, objects: int) -> str:
    """Only the list of finished shards grows without bound, as the shard table keeps the latest few thousand."""
    client = server.client
    listed = objects - sum(map(client.hlen, client.keys("*:shards")))
    size = sum(client.memory_usage(key, samples=0) for key in client.keys("*:finished*"))
    return f"Each of the {listed:,} objects that have left the shard table takes {size / max(1, listed):.0f} bytes"


def objects(wanted: int, *, reads: bool) -> str:
    """Unless it `reads` them, the job skips the objects with `start: end`, which records each of them all the same."""
    bucket = GeneratedBucket(body, wanted)
    count, listings = bucket.objects, bucket.listings
    source = {**bucket.source, "format": "jsonl", "time": {"field": "at"}}
    with fresh(shared=True) as (job, server):
        job.configure(source={**source, "start": "beginning" if reads else "end"})
        job.start("worker", "--concurrency", "2")
        producer, began = job.start("produce", "job.yaml", "--follow"), time.monotonic()
        while listings.value <= wanted // 1000 or total(server) < wanted * reads:
            assert producer.popen.poll() is None, producer.messages
            time.sleep(1)
        time.sleep(6)
        taken, cpu, before = time.monotonic() - began, cpu_seconds(producer.pid), listings.value
        time.sleep(20)
        requests, began = (listings.value - before) / 4, time.monotonic()
        count.value += 1
        wait_for(lambda: total(server) > wanted * reads)
        return (
            f"{wanted:,} objects are {'read' if reads else 'listed'} in {taken:.0f} s, with {cpu:.0f} s of the "
            f"producer's CPU. {memory(producer.pid, server)}. A poll makes {requests:.1f} requests, and a new object "
            f"is delivered in {time.monotonic() - began:.1f} s. {finished_entries(server, wanted + 1)}"
        )


def files(wanted: int) -> str:
    with fresh(shared=True) as (job, server):
        job.configure(source={"path": "in"}, batch={"max_wait": "250ms"})
        job.start("worker", "--concurrency", "2")
        producer, began = job.start("produce", "job.yaml", "--follow"), time.monotonic()
        for first in range(0, wanted, _FILES_AT_ONCE):
            (job.folder / "new").mkdir()
            for number in range(first, first + _FILES_AT_ONCE):
                (job.folder / f"new/f{number}x").write_bytes(body(number))
            folder = (job.folder / "new").rename(job.folder / f"in/d{first}x")
            wait_for(lambda first=first: total(server) >= first + _FILES_AT_ONCE, what=lambda: producer.messages)
            for path in folder.iterdir():
                path.unlink()
            folder.rmdir()
        return (
            f"{total(server):,} files, {_FILES_AT_ONCE:,} at a time, are read in {time.monotonic() - began:.0f} s. "
            f"{memory(producer.pid, server)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["objects", "files"])
    parser.add_argument("count", type=int, nargs="?")
    parser.add_argument("--read", action="store_true", help="read and deliver the objects too")
    options = parser.parse_args()
    print(machine())
    print(
        objects(options.count or 5_000_000, reads=options.read)
        if options.kind == "objects"
        else files(options.count or 1_000_000)
    )


if __name__ == "__main__":
    main()
