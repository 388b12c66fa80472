"""Adds a batch of a rollup's rows so that the store holds only the latest revision of each window."""

import fcntl
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import msgspec

from shardmill.core.provenance import UNKNOWN, Provenance
from shardmill.core.range_map import RangeMap
from shardmill.core.revisions import Revised
from shardmill.errors import Unavailable
from shardmill.logstore.arrow import pa
from shardmill.logstore.compaction import open_lock
from shardmill.logstore.layout import TIME
from shardmill.logstore.manifest import WITH_REVISIONS, Manifest, Part, StagedPart
from shardmill.logstore.parquet import read_rows, seconds_in, write_part
from shardmill.logstore.removing import Removing, Written, decode_provenance, removal_from, written_by

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS versions (
        writer TEXT, start INTEGER, end INTEGER, version INTEGER, PRIMARY KEY (writer, end)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS recent_provenance ON provenance (writer, latest, earliest)",
)
"""`versions` has, for ranges of time that do not overlap, the latest computation of the windows that start in them."""


@contextmanager
def revising(
    writer: str, revised: Sequence[Revised], manifest: Manifest, staged: Sequence[StagedPart]
) -> Iterator[Callable[[], None]]:
    """Give a function that, within a transaction, removes what the batch supersedes and adds what is not superseded."""
    with open_lock(manifest) as lock, ExitStack() as cleanup:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A replayed row may be the first that this store hears of its revision.
        claims = [*revised, *_windows_of(staged)]
        stored, bounds = _stored_versions(manifest, writer, claims)
        latest = stored.copy()
        for each in claims:
            latest.raise_to(*each)

        def is_superseded(events: Provenance) -> list[bool]:
            times = events.times if events.origin != UNKNOWN else []
            answers = {time: events.origin.first < latest[int(time)] for time in set(times)}
            return list(map(answers.__getitem__, times))

        old = [each for claim in claims for each in stored.filled(claim.start, claim.end)]
        written = written_by(manifest, writer, (min(old)[0], max(old)[1])) if old else ()
        removals = list(filter(None, (removal_from(each, is_superseded) for each in written)))
        removing = cleanup.enter_context(closing(Removing(manifest, removals, mergeable=True)))
        removing.stage()
        current = list(filter(None, (_without(each, is_superseded, cleanup) for each in staged)))

        def apply() -> None:
            if not removing.apply():
                raise Unavailable("retention has just removed a part that the batch revises")
            manifest.append_parts(current)
            _store_versions(manifest, writer, latest, bounds)

        yield apply


def _windows_of(staged: Sequence[StagedPart]) -> set[Revised]:
    entries = (entry for part in staged if part.provenance for entry in decode_provenance(part.provenance.packed))
    starts = ((int(time), each.origin.first) for each in entries if each.origin != UNKNOWN for time in set(each.times))
    return {Revised(start, start + 1, version) for start, version in starts}


def _stored_versions(manifest: Manifest, writer: str, near: Sequence[Revised]) -> tuple[RangeMap, tuple[int, int]]:
    """Return the versions from the first of these windows to the last, and bounds that cut no stored range."""
    versions = RangeMap()
    first, last = min((each.start for each in near), default=0), max((each.end for each in near), default=0)
    if manifest.has_table("versions"):
        query = "SELECT start, end, version FROM versions WHERE writer = ? AND end > ? ORDER BY end"
        with closing(manifest.execute(query, (writer, first))) as rows:
            for start, end, version in rows:
                if start >= last:
                    break
                versions.set(start, end, version)
                first, last = min(first, start), max(last, end)
    return versions, (first, last)


def _store_versions(manifest: Manifest, writer: str, versions: RangeMap, bounds: tuple[int, int]) -> None:
    manifest.require_format(WITH_REVISIONS)
    for statement in _SCHEMA[: 1 + manifest.has_table("provenance")]:
        manifest.execute(statement)
    manifest.execute("DELETE FROM versions WHERE writer = ? AND end > ? AND end <= ?", (writer, *bounds))
    for each in versions.ranges(*bounds):
        if each[2]:
            manifest.execute("INSERT INTO versions VALUES (?, ?, ?, ?)", (writer, *each))


def _without(staged: StagedPart, choose: Callable[[Provenance], list[bool]], cleanup: ExitStack) -> StagedPart | None:
    """Return a staged part without the chosen rows, or None if none is left."""
    assert staged.provenance
    removal = removal_from(Written(0, 0, 0, decode_provenance(staged.provenance.packed)), choose)
    if not removal or removal.kept is None:
        return None if removal else staged
    table = pa.concat_tables(read_rows(Part(0, str(staged.path), 0, staged.contents)))
    table = table.filter(pa.array(list(map(bool, removal.kept))))
    path = staged.path.with_name(uuid.uuid4().hex)
    cleanup.callback(path.unlink, missing_ok=True)
    return staged._replace(
        path=path,
        contents=write_part(path, [table], staged.contents.columns),
        provenance=staged.provenance._replace(packed=msgspec.msgpack.encode(removal.provenance)),
        seconds=seconds_in(table[TIME]),
    )
