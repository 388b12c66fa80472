"""Every Redis key that shardmill uses."""

from functools import cached_property

import msgspec

FORMAT = 2
"""Version 2 adds fields, and has another `Shard.mark` for files. A version 1 ledger is upgraded as it is used.

Raise it for a release if a worker of the one before would do any of its batches differently. Each format has its own
queues and its own list of workers, so such a worker then gets none of them.
"""
SERVED_FORMATS = range(1, FORMAT + 1)
"""A worker also does the batches of earlier producers, so that workers can be upgraded first."""


def for_format(name: str, format: int = FORMAT) -> str:
    """The name that a queue or the list of workers has in a format."""
    return name if format == 1 else f"{name}-v{format}"


BROKER_PREFIX = "shardmill:celery:"
JOBS = "shardmill:jobs"
"""Set of job names."""
RETIRED = "shardmill:retired"
"""Set of the ids of the ledgers that `reset` and `delete` have removed."""
PROBE = "shardmill:probe"
"""`shardmill health` sets it for a moment, to see whether Redis takes writes."""
WORKERS = "shardmill:workers"
"""For each format: sorted set of "<processes> <worker name>", scored by when the entry expires."""


class Keys:
    """The keys of one job, and within it of one host: a state folder, with the producers that run from it."""

    def __init__(self, job: str, host: str) -> None:
        self.job = f"shardmill:job:{job}:"
        self.meta = f"{self.job}meta"
        """Hash: format, id, paused. While the job is being removed it has `removing`, and no id."""
        self.hosts = f"{self.job}hosts"
        self.totals = f"{self.job}totals"
        """Hash of counters."""
        self.minute = f"{self.job}minute:"
        """Plus Unix time in minutes: hash of counters and peaks, kept for 30 days."""
        self.metrics = f"{self.job}metrics:"
        """Plus a name: the roll-ups, latencies, shard figures and groups of exceptions; see lua/prelude.lua."""
        self.alerts = f"{self.job}alerts:"
        """Plus a name: rules, states, silences, notices and history; see alerts.py."""
        self.exceptions = f"{self.job}exceptions"
        """List of the newest exceptions."""
        self.tap = f"{self.job}tap"
        """Channel for `shardmill tap`. A key of the same name exists for a moment after each sampled batch."""
        self.workers, self.jobs, self.retired = for_format(WORKERS), JOBS, RETIRED

        self.host = f"{self.job}host:{host}"
        """Hash: `version` of the shard table, the versions at which a shard was last `added` and `forgotten`, `outbox`
        bytes, the number of batches `planned`, the newest `spec` of any lane, the checksum of the
        `time_settings` of the last run, and of the parked batches
        `parked_size`, `parked_bytes` and `parked_written_to`."""
        self.shards = f"{self.host}:shards"
        """Hash of shard id to `Shard`."""
        self.changes = f"{self.host}:changes"
        """Sorted set of shard ids, scored by the version that last changed them."""
        self.times = f"{self.host}:times:"
        """Plus a shard's id: string of the event times in its ranges; see sources/time_index.py."""
        self.finished = f"{self.host}:finished"
        """Hash of the pages that list the shards which have left `shards` because they were read; see finished.py."""
        self.finished_pages = f"{self.host}:finished-pages"
        """Sorted set of the keys of that hash, all with the same score so that they are in order."""
        self.lanes = f"{self.host}:lanes"
        self.lane = f"{self.host}:lane:"
        """Plus a lane's name: hash of owner, renewed, expires, sequence, spec, claim, begun, and its report."""
        self.counts = f"{self.host}:counts:"
        """Plus a lane's name: hash of counters."""
        self.specs = f"{self.host}:specs"
        """Hash of version to packed `Spec`."""
        self.open = f"{self.host}:open"
        """Set of the ids of open batches, except those that are parked."""
        self.parked = f"{self.host}:parked"
        """List of held batches that wait for their turn to be tried again, each as "<id> <size> <bytes in Redis>"."""
        self.parked_starts = f"{self.host}:parked-starts"
        """Hash of shard id to the lowest offset in any batch that has been parked since that list was last empty."""
        self.results = f"{self.host}:results"
        """Hash of batch id to the results of its pieces, from its commit until a producer has applied them."""
        self.batch = f"{self.host}:batch:"
        """Plus an id: hash of an open batch's plan, payload and progress; see lua/prelude.lua."""
        self.outbox = f"{self.host}:outbox"
        """Hash of batch id to the `DeadLetterBatch` of dead letters that its producer has yet to store."""
        self.replayed = f"{self.host}:replayed"
        """Sorted set of the keys of the chunks of dead letters that were replayed last, scored by time."""
        self.replacement = f"{self.host}:replacement"
        """The packed `ReplacementPlan` of an unfinished `backfill --replace`; see replacement.py."""
        self.replacement_reads = f"{self.host}:replacement-reads"
        """Hash of the id of each of its batches to the extents that the batch has read."""
        self.untraced = f"{self.host}:untraced"
        """Hash of shard id to a position before which events may lack their provenance in some target."""
        self.wake = f"{self.host}:wake"
        """Channel on which the host's producers hear that a batch has moved."""

    @cached_property
    def for_scripts(self) -> bytes:
        return msgspec.json.encode({name: key for name, key in vars(self).items() if isinstance(key, str)})
